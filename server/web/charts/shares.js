/** A bar for each token, to the left of zero or to the right. */
import { setAttributes, svg } from "../ui/dom.js";
import { formatValue } from "../ui/format.js";
import { hideTooltip, showTooltip } from "../ui/tooltip.js";
import { addCursor } from "./cursor.js";
import { axisLabels, chart, frame, LINE_HEIGHT, placed, thinned, widest } from "./frame.js";
import { colourOf, css } from "./scales.js";

/** @import { Scale } from "./scales.js" */

/**
 * @typedef {object} Shares
 * @property {string} id
 * @property {string} description
 * @property {Float32Array} values
 * @property {string[]} labels
 * @property {number[]} positions
 * @property {Scale} scale  The bars take the colours of its ends.
 * @property {(index: number | null) => void} onMove
 */

const TOP = 22;
const GAP = 7;
const TALLEST_ROW = 24;
const MOST_HEIGHT = 640;
const MOST_WIDTH = 760;
/** On either side of the zero line, wherever that falls. */
const SIDES = ["← lowers", "raises →"];

/**
 * @param {Shares} options
 * @param {number} width
 */
function draw({ id, description, values, labels, positions, scale, onMove }, width) {
  const pitch = Math.min(TALLEST_ROW, MOST_HEIGHT / values.length);
  const height = pitch * values.length;
  const spelled = axisLabels(labels, pitch, positions);
  const numbers = pitch >= LINE_HEIGHT ? [...values].map(formatValue) : [];
  const left = widest([...spelled, ...SIDES]) + 2 * GAP;
  const right = width - widest([...numbers, ...SIDES]) - 2 * GAP;
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  const xOf = (/** @type {number} */ value) =>
    left + ((right - left) * (value - low)) / (high - low || 1);
  const middleOf = (/** @type {number} */ row) => TOP + (row + 0.5) * pitch;

  const thickness = pitch > 4 ? 0.7 * pitch : pitch;
  const bars = [...values].map((value, row) =>
    svg("rect", {
      x: xOf(Math.min(value, 0)),
      y: middleOf(row) - thickness / 2,
      width: Math.abs(xOf(value) - xOf(0)),
      height: thickness,
      fill: css(colourOf(scale, value * Infinity || 0)),
    }),
  );
  const end = { "text-anchor": "end" };
  const cursor = svg("rect", { class: "cursor", visibility: "hidden", width, height: pitch });
  const picture = chart(
    width,
    TOP + height,
    description,
    svg("text", { class: "axis-title", x: xOf(0) - GAP, y: 7, ...end }, SIDES[0]),
    svg("text", { class: "axis-title", x: xOf(0) + GAP, y: 7 }, SIDES[1]),
    svg("g", { class: "cells" }, bars),
    svg("path", { class: "divider", d: `M${xOf(0)} ${TOP}v${height}` }),
    thinned(spelled, pitch).map(({ label, index }) =>
      svg("text", { class: "row-label", x: left - GAP, y: middleOf(index), ...end }, label),
    ),
    numbers.map((text, row) =>
      svg("text", { class: "tick share", x: width - 3, y: middleOf(row), ...end }, text),
    ),
    cursor,
  );
  return addCursor(picture, {
    id,
    rows: values.length,
    columns: 1,
    cellAt: (_, y) => ({ row: Math.floor((y - TOP) / pitch), column: 0 }),
    onMove(cell) {
      onMove(cell && cell.row);
      setAttributes(cursor, { visibility: cell ? "visible" : "hidden" });
      if (!cell) return hideTooltip();
      setAttributes(cursor, { y: TOP + cell.row * pitch });
      const subject = placed(labels[cell.row], cell.row, positions);
      showTooltip(cursor.getBoundingClientRect(), subject, formatValue(values[cell.row]));
    },
  });
}

/** @param {Shares} options */
export const shares = (options) => frame((width) => draw(options, Math.min(width, MOST_WIDTH)));
