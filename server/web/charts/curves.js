/** A few columns of a matrix, each plotted against the row number. */
import { range } from "../model/matrix.js";
import { svg } from "../ui/dom.js";
import { formatShort } from "../ui/format.js";
import { chart, frame } from "./frame.js";

/** @import { Matrix } from "../model/matrix.js" */

const MARGIN = { left: 40, top: 30, bottom: 26 };
const HEIGHT = 130;

/**
 * @param {string} subject  What the matrix is.
 * @param {Matrix} matrix
 * @param {number[]} columns  Four at most.
 * @param {string} rowTitle
 */
export function curves(subject, matrix, columns, rowTitle) {
  const series = columns.map((column) => range(matrix.rows).map((row) => matrix.at(row, column)));
  const limit = Math.max(...series.flat().map(Math.abs)) || 1;
  const yOf = (/** @type {number} */ value) => MARGIN.top + (HEIGHT * (1 - value / limit)) / 2;

  return frame((width) => {
    const step = (width - MARGIN.left - 2) / Math.max(matrix.rows - 1, 1);
    const rules = [-limit, 0, limit].flatMap((value) => {
      const y = yOf(value);
      const tick = { class: "tick", x: MARGIN.left - 6, y, "text-anchor": "end" };
      return [
        svg("line", { class: "outline", x1: MARGIN.left, x2: width, y1: y, y2: y }),
        svg("text", tick, formatShort(value)),
      ];
    });
    const plots = series.flatMap((values, i) => {
      const points = values.map((value, row) => `${MARGIN.left + row * step},${yOf(value)}`);
      const x = MARGIN.left + i * Math.min(90, (width - MARGIN.left) / columns.length);
      return [
        svg("polyline", { class: `series series-${i}`, points: points.join(" ") }),
        svg("line", { class: `series series-${i}`, x1: x, x2: x + 14, y1: 8, y2: 8 }),
        svg("text", { class: "tick", x: x + 18, y: 8 }, `dim ${columns[i]}`),
      ];
    });
    const below = { class: "tick", y: MARGIN.top + HEIGHT + 14 };
    return chart(
      width,
      MARGIN.top + HEIGHT + MARGIN.bottom,
      `${subject}, dimensions ${columns.join(", ")} by ${rowTitle}`,
      [...rules, ...plots],
      svg("text", { ...below, x: MARGIN.left }, `${rowTitle} 0`),
      svg("text", { ...below, x: width, "text-anchor": "end" }, String(matrix.rows - 1)),
    );
  });
}
