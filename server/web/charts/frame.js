/** What every chart shares: a frame that draws it at the width available, and text measures. */
import { html, replaceKeepingFocus, svg } from "../ui/dom.js";

/** @import { Child } from "../ui/dom.js" */

/**
 * @typedef {number[] | false} Positions  Where each label of an axis stands in its sequence, if not
 *   at its index. False if the labels are positions already.
 */

/** Matches `.chart text` in charts.css. */
export const LINE_HEIGHT = 13;
const MOST_CHARACTERS = 14;

const ruler = html("canvas").getContext("2d");
if (ruler) ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;

/** Charts are redrawn rather than scaled, so that their text keeps its size on a phone. */
class ChartFrame extends HTMLElement {
  /** @type {(width: number) => SVGSVGElement} */
  draw = () => svg("svg");
  #width = 0;
  // Drawing changes the height, which an observer's own callback must not do.
  #observer = new ResizeObserver(() => requestAnimationFrame(() => this.#fit()));

  connectedCallback() {
    this.#fit();
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
  }

  #fit() {
    const width = this.clientWidth;
    if (width === 0 || width === this.#width) return;
    this.#width = width;
    replaceKeepingFocus(this, [this.draw(width)]);
  }
}
customElements.define("chart-frame", ChartFrame);

/** @param {(width: number) => SVGSVGElement} draw */
export const frame = (draw) => Object.assign(new ChartFrame(), { draw });

/**
 * @param {number} width
 * @param {number} height
 * @param {string} description
 * @param {...(Child | Child[])} content
 */
export function chart(width, height, description, ...content) {
  const size = { width: Math.ceil(width), height: Math.ceil(height) };
  return svg(
    "svg",
    { class: "chart", role: "img", "aria-label": description, ...size },
    ...content,
  );
}

/** @param {string} label */
function shorten(label) {
  const characters = [...label];
  if (characters.length <= MOST_CHARACTERS) return label;
  return `${characters.slice(0, MOST_CHARACTERS - 1).join("")}…`;
}

/** @param {string[]} labels */
export function widest(labels) {
  const widths = labels.map((label) => ruler?.measureText(label).width ?? 0);
  return Math.ceil(widths.reduce((a, b) => Math.max(a, b), 0));
}

/**
 * A label after its position, which tells repeated tokens apart.
 * @param {string} label
 * @param {number} index
 * @param {Positions} [positions]
 */
export const placed = (label, index, positions) =>
  positions === false
    ? label
    : `${String(positions?.[index] ?? index).replace("-", "−")}: ${label}`;

/** @param {number} pitch  Pixels from one label to the next. */
const isCrowded = (pitch) => pitch < LINE_HEIGHT - 2;

/**
 * The labels as an axis spells them. Where some will be left out, the rest give their positions.
 * @param {string[]} labels
 * @param {number} pitch
 * @param {Positions} [positions]
 */
export function axisLabels(labels, pitch, positions) {
  const short = labels.map(shorten);
  return isCrowded(pitch) ? short.map((label, i) => placed(label, i, positions)) : short;
}

/**
 * The labels that have room, with their indices.
 * @param {string[]} labels
 * @param {number} pitch
 */
export function thinned(labels, pitch) {
  const every = isCrowded(pitch) ? Math.ceil((LINE_HEIGHT + 3) / pitch) : 1;
  return labels.flatMap((label, index) => (index % every ? [] : { label, index }));
}
