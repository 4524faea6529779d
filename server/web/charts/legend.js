/** The key to a colour scale, drawn inside its chart so that a saved picture has it too. */
import { range } from "../model/matrix.js";
import { svg } from "../ui/dom.js";
import { chart } from "./frame.js";
import { css } from "./scales.js";

/** @import { Scale } from "./scales.js" */

export const LEGEND = { width: 240, height: 48 };
const BAR = { width: 168, top: 18, height: 8, stops: 17 };

let serial = 0;

/** Stripes for blocked cells: no weight, however small, looks like them. */
export function hatching() {
  const id = `hatch-${serial++}`;
  const tile = { width: 5, height: 5, patternUnits: "userSpaceOnUse" };
  const pattern = svg(
    "pattern",
    { id, ...tile, patternTransform: "rotate(45)" },
    svg("rect", { class: "hatch", width: 1.25, height: 5 }),
  );
  return { pattern, fill: `url(#${id})` };
}

/**
 * @param {Scale} scale
 * @param {number} x
 * @param {number} y
 * @param {string | false} blockedFill  If the chart has blocked cells.
 */
export function legend({ title, colours, ticks, place, isClipped }, x, y, blockedFill) {
  const id = `ramp-${serial++}`;
  const stops = range(BAR.stops).map((i) => {
    const offset = i / (BAR.stops - 1);
    const colour = colours[Math.round(offset * (colours.length - 1))];
    return svg("stop", { offset, "stop-color": css(colour) });
  });
  const bar = { class: "outline", y: BAR.top, height: BAR.height, rx: 2 };
  const tickY = BAR.top + BAR.height + 11;
  const labels = ticks.map((tick, i) => {
    const [anchor, beyond] =
      i === 0 ? ["start", "≤ "] : i === ticks.length - 1 ? ["end", "≥ "] : ["middle", ""];
    const text = (isClipped ? beyond : "") + String(Number(tick.toPrecision(2))).replace("-", "−");
    const at = { x: place(tick) * BAR.width, y: tickY, "text-anchor": anchor };
    return svg("text", { class: "tick", ...at }, text);
  });
  return svg(
    "g",
    { class: "legend", transform: `translate(${x} ${y})` },
    svg("linearGradient", { id }, stops),
    svg("text", { class: "axis-title", y: 7 }, title),
    svg("rect", { ...bar, width: BAR.width, fill: `url(#${id})` }),
    labels,
    blockedFill && [
      svg("rect", { ...bar, x: BAR.width + 20, width: 42, fill: blockedFill }),
      svg("text", { class: "tick", x: BAR.width + 20, y: tickY }, "blocked"),
    ],
  );
}

/**
 * A legend on its own, for pictures that are not one chart.
 * @param {Scale} scale
 * @param {boolean} hasBlocked
 */
export function keyChart(scale, hasBlocked) {
  const { pattern, fill } = hatching();
  const key = legend(scale, 0, 0, hasBlocked && fill);
  return chart(LEGEND.width, LEGEND.height, `Colours of: ${scale.title}`, pattern, key);
}
