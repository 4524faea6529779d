/** Attention as lines from each query to its keys. Pointing at a token shows its lines alone. */
import { range } from "../model/matrix.js";
import { svg } from "../ui/dom.js";
import { formatValue } from "../ui/format.js";
import { hideTooltip, showTooltip } from "../ui/tooltip.js";
import { addCursor } from "./cursor.js";
import { axisLabels, chart, frame, LINE_HEIGHT, placed, thinned, widest } from "./frame.js";

/** @import { Matrix } from "../model/matrix.js" */
/** @import { Cell } from "./cursor.js" */
/** @import { Follower } from "./follower.js" */
/** @import { Positions } from "./frame.js" */

/**
 * @typedef {object} Lines
 * @property {string} id
 * @property {string} description
 * @property {Matrix} matrix
 * @property {string[]} rowLabels
 * @property {string[]} columnLabels
 * @property {Positions} [rowPositions]
 * @property {Positions} [columnPositions]
 * @property {boolean} [isNumbered]  The labels give their positions even where all have room.
 * @property {string} rowTitle
 * @property {string} columnTitle
 * @property {Follower} [follower]  Of the queries.
 */

const TOP = 24;
const FOOTNOTE = 24;
const GAP = 7;
const LEAST_HEIGHT = 320;
const MOST_HEIGHT = 560;
const MOST_LINES = 800;
const FAINTEST = 0.01;

/**
 * The cells worth a line, among those that pass the test.
 * @param {Matrix} matrix
 * @param {(row: number, column: number) => boolean} isWanted
 */
function strongest({ values, columns }, isWanted) {
  const links = [];
  for (let i = 0; i < values.length; i++) {
    if (values[i] < FAINTEST) continue;
    const [row, column] = [Math.floor(i / columns), i % columns];
    if (isWanted(row, column)) links.push({ row, column, weight: values[i] });
  }
  return links.sort((a, b) => b.weight - a.weight).slice(0, MOST_LINES);
}

/**
 * @param {Lines} options
 * @param {number} width
 */
function draw(options, width) {
  const { id, description, matrix, rowLabels, columnLabels, follower } = options;
  const height = Math.min(
    Math.max(28 * matrix.rows, 28 * matrix.columns, LEAST_HEIGHT),
    MOST_HEIGHT,
  );
  const sides = [
    { labels: rowLabels, positions: options.rowPositions, anchor: "end", gap: -GAP },
    { labels: columnLabels, positions: options.columnPositions, anchor: "start", gap: GAP },
  ].map((side, s) => {
    const pitch = height / side.labels.length;
    const spelled = axisLabels(side.labels, options.isNumbered ? 0 : pitch, side.positions);
    const margin = widest(spelled) + GAP;
    return { ...side, pitch, spelled, x: s === 0 ? margin : width - margin };
  });
  const [from, to] = sides;
  const yOf = (/** @type {number} */ side, /** @type {number} */ index) =>
    TOP + (index + 0.5) * sides[side].pitch;

  /** @type {(links: ReturnType<typeof strongest>, opacity: number) => SVGElement[]} */
  const drawLinks = (links, opacity) =>
    links.map(({ row, column, weight }) => {
      const [y0, y1, middle] = [yOf(0, row), yOf(1, column), (from.x + to.x) / 2];
      return svg("path", {
        d: `M${from.x} ${y0}C${middle} ${y0} ${middle} ${y1} ${to.x} ${y1}`,
        "stroke-opacity": (opacity * (0.06 + 0.94 * weight)).toFixed(3),
        "stroke-width": (0.75 + Math.min(from.pitch / 8, 3) * weight).toFixed(2),
      });
    });
  // Crowded lines are drawn fainter, or they would merge into a solid block.
  const opacity = Math.min(from.pitch / 5, 1);
  const everyLink = strongest(matrix, () => true);
  const all = svg("g", { class: "links" }, drawLinks(everyLink, opacity));
  const chosen = svg("g", { class: "links" });
  const labels = sides.flatMap((side, s) =>
    thinned(side.spelled, side.pitch).map(({ label, index }) => {
      const at = { x: side.x + side.gap, y: yOf(s, index), "text-anchor": side.anchor };
      return svg("text", { class: "token-label", ...at }, label);
    }),
  );
  const total = matrix.values.reduce((count, weight) => count + Number(weight > 0), 0);
  const footnote =
    everyLink.length < total &&
    svg(
      "text",
      { class: "tick", x: width / 2, y: TOP + height + FOOTNOTE / 2, "text-anchor": "middle" },
      `The strongest ${everyLink.length} of ${total} links`,
    );
  const picture = chart(
    width,
    TOP + height + (footnote ? FOOTNOTE : 0),
    description,
    svg("text", { class: "axis-title", y: 7 }, options.rowTitle),
    svg("text", { class: "axis-title", x: width, y: 7, "text-anchor": "end" }, options.columnTitle),
    [all, chosen, ...labels, footnote],
  );

  /** @type {(side: number, index: number) => string} */
  const nameOf = (side, index) => placed(sides[side].labels[index], index, sides[side].positions);

  /**
   * @param {Cell | null} cell  Its column is the side: 0 for queries, 1 for keys.
   * @param {boolean} isChosen
   */
  function onMove(cell, isChosen) {
    const isOnSide = cell && cell.row < sides[cell.column].labels.length;
    all.classList.toggle("faded", Boolean(isOnSide));
    follower?.move(isOnSide && cell.column === 0 ? cell.row : null, isChosen);
    chosen.replaceChildren();
    if (!isOnSide) return hideTooltip();

    const { row: index, column: side } = cell;
    const links = strongest(matrix, (row, column) => (side ? column : row) === index);
    chosen.append(...drawLinks(links, 1));
    const best = range(Math.min(links.length, 3)).map((rank) => {
      const { row, column, weight } = links[rank];
      return `${side ? nameOf(0, row) : nameOf(1, column)} ${formatValue(weight)}`;
    });
    const { left, top } = picture.getBoundingClientRect();
    const anchor = new DOMRect(left + sides[side].x, top + yOf(side, index) - 6, 0, LINE_HEIGHT);
    const subject = `${nameOf(side, index)} ${side ? "←" : "→"}`;
    showTooltip(anchor, subject, best.join(" · ") || `all below ${FAINTEST}`);
  }
  return addCursor(picture, {
    id,
    rows: Math.max(matrix.rows, matrix.columns),
    columns: 2,
    cellAt(x, y) {
      const column = x < width / 2 ? 0 : 1;
      return { row: Math.floor((y - TOP) / sides[column].pitch), column };
    },
    onMove,
    homeRow: () => follower?.index,
  });
}

/** @param {Lines} options */
export const lines = (options) => frame((width) => draw(options, width));
