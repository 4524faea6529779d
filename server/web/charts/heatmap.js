/** A matrix as coloured cells, with labelled axes, a legend and the exact value under the cursor. */
import { BLOCKED, pool } from "../model/matrix.js";
import { setAttributes, svg } from "../ui/dom.js";
import { formatShort, formatValue } from "../ui/format.js";
import { hideTooltip, showTooltip } from "../ui/tooltip.js";
import { addCursor } from "./cursor.js";
import { axisLabels, chart, frame, placed, thinned, widest } from "./frame.js";
import { hatching, LEGEND, legend } from "./legend.js";
import { rasterize } from "./raster.js";
import { colourOf, css, inkOn } from "./scales.js";

/** @import { Matrix } from "../model/matrix.js" */
/** @import { Cell } from "./cursor.js" */
/** @import { Follower } from "./follower.js" */
/** @import { Positions } from "./frame.js" */
/** @import { Scale } from "./scales.js" */

/**
 * @typedef {object} Heatmap
 * @property {string} id
 * @property {string} description
 * @property {Matrix} matrix
 * @property {Scale} scale
 * @property {string[]} rowLabels
 * @property {string[]} [columnLabels]  Without them, the columns are numbered dimensions.
 * @property {Positions} [rowPositions]
 * @property {Positions} [columnPositions]
 * @property {string} [rowTitle]
 * @property {string} [columnTitle]
 * @property {number} [markedRow]
 * @property {Cell} [chosen]  It gets a frame.
 * @property {[number, number]} [span]  Columns to draw a box around: from, and up to.
 * @property {Follower} [follower]  Moves the mark from row to row.
 * @property {number[][]} [crossed]  The [row, column] of each cell that the user blocked.
 * @property {Marks} [marks]  With them, the axes always give positions.
 * @property {(cell: Cell) => string} [nameCell]  For the tooltip, if not "row → column".
 * @property {(cell: Cell) => void} [onPick]
 *
 * @typedef {object} Marks  Drawn over the cells.
 * @property {number[]} [rows]  A line runs before each of these.
 * @property {number[]} [columns]
 * @property {{rows: [number, number], columns: [number, number]}[]} boxes  From, and up to.
 * @property {string} key  Says what they mean.
 * @property {(cell: Cell) => string} describe  For the tooltip.
 *
 * @typedef {{left: number, top: number, cellWidth: number, cellHeight: number}} Grid
 */

const LARGEST_CELL = 46;
const SMALLEST_NUMBERED_CELL = 32;
const LABELLED_ROW = 16;
const MOST_HEIGHT = { square: 640, wide: 340 };
/** More cells than this are drawn as one image. */
const MOST_RECTANGLES = 2500;
const SMALLEST_CROSS = 7;
const TITLE = 20;
const GAP = 7;

/**
 * @param {Heatmap} options
 * @param {number} width
 * @returns {Grid}
 */
function layOut({ matrix, rowLabels, columnLabels, rowTitle, columnTitle }, width) {
  const left = (rowTitle ? TITLE : 0) + widest(rowLabels) + GAP + 1;
  const top = (columnTitle ? TITLE : 0) + (columnLabels ? widest(columnLabels) : 12) + GAP;
  const fitted = Math.min((width - left - 2) / matrix.columns, LARGEST_CELL);
  const snap = (/** @type {number} */ size) => (size > 8 ? Math.floor(size) : size);
  if (columnLabels) {
    const side = snap(Math.min(fitted, Math.max(MOST_HEIGHT.square / matrix.rows, 0.25)));
    // A few queries with many keys would be a sliver if their cells were square.
    const tallest = Math.min(side * matrix.columns, MOST_HEIGHT.wide) / matrix.rows;
    const cellHeight = Math.max(side, snap(Math.min(tallest, LABELLED_ROW)));
    return { left, top, cellWidth: side, cellHeight };
  }
  const tallest = fitted >= SMALLEST_NUMBERED_CELL ? 26 : LABELLED_ROW;
  const cellHeight = snap(Math.min(tallest, MOST_HEIGHT.wide / matrix.rows));
  return { left, top, cellWidth: snap(fitted), cellHeight };
}

/**
 * The options with their labels as the axes spell them.
 * @param {Heatmap} options
 * @param {{cellWidth: number, cellHeight: number}} cell
 * @returns {Heatmap}
 */
function spell(options, { cellWidth, cellHeight }) {
  const { rowLabels, columnLabels, rowPositions, columnPositions, marks } = options;
  return {
    ...options,
    rowLabels: axisLabels(rowLabels, marks ? 0 : cellHeight, rowPositions),
    columnLabels: columnLabels && axisLabels(columnLabels, marks ? 0 : cellWidth, columnPositions),
  };
}

/**
 * @param {Heatmap} options
 * @param {Grid} grid
 */
function drawCells({ matrix, scale }, { cellWidth, cellHeight }) {
  const { rows, columns, values } = matrix;
  if (values.length > MOST_RECTANGLES || cellWidth < 1) {
    const size = { width: columns * cellWidth, height: rows * cellHeight };
    const href = rasterize(pool(matrix, size.height, size.width), scale).toDataURL();
    return [svg("image", { class: "sharp", href, preserveAspectRatio: "none", ...size })];
  }
  const hasNumbers = cellWidth >= SMALLEST_NUMBERED_CELL && cellHeight >= 14;
  return [...values].flatMap((value, i) => {
    if (value === BLOCKED) return [];
    const [x, y] = [(i % columns) * cellWidth, Math.floor(i / columns) * cellHeight];
    const colour = colourOf(scale, value);
    const cell = svg("rect", { x, y, width: cellWidth, height: cellHeight, fill: css(colour) });
    if (!hasNumbers) return cell;
    const centre = { x: x + cellWidth / 2, y: y + cellHeight / 2, fill: inkOn(colour) };
    return [cell, svg("text", { class: "number", ...centre }, formatShort(value))];
  });
}

/**
 * @param {Heatmap} options
 * @param {Grid} grid
 */
function drawAxes(options, { left, top, cellWidth, cellHeight }) {
  const { matrix, rowLabels, columnLabels, rowTitle, columnTitle, markedRow } = options;
  const rows = thinned(rowLabels, cellHeight).map(({ label, index }) => {
    const at = { x: -GAP, y: (index + 0.5) * cellHeight, "text-anchor": "end" };
    return svg("text", { class: `row-label${index === markedRow ? " marked" : ""}`, ...at }, label);
  });
  const isUpright = columnLabels && widest(columnLabels) < cellWidth - 4;
  const columns = thinned(columnLabels ?? [], cellWidth).map(({ label, index }) => {
    const x = (index + 0.5) * cellWidth;
    // On its side, a lone 6 reads as a 9, and a hyphen as a 1.
    const isLone = label.length === 1 && widest([label]) < cellWidth;
    const at =
      isUpright || isLone
        ? { x, y: -GAP - 3, "text-anchor": "middle" }
        : { transform: `translate(${x} ${-GAP}) rotate(-90)` };
    return svg("text", { class: "column-label", ...at }, label);
  });
  const [width, height] = [matrix.columns * cellWidth, matrix.rows * cellHeight];
  const title = { class: "axis-title", "text-anchor": "middle" };
  const tick = { class: "tick", y: -GAP - 2 };
  const sideways = `translate(${7 - left} ${height / 2}) rotate(-90)`;
  return [
    ...rows,
    ...columns,
    !columnLabels && svg("text", tick, "dimension 0"),
    !columnLabels &&
      svg("text", { ...tick, x: width, "text-anchor": "end" }, String(matrix.columns - 1)),
    rowTitle && svg("text", { ...title, transform: sideways }, rowTitle),
    columnTitle && svg("text", { ...title, x: width / 2, y: 7 - top }, columnTitle),
  ];
}

/**
 * @param {Omit<Marks, "key" | "describe">} marks
 * @param {Matrix} matrix
 * @param {Grid} grid
 */
function drawMarks({ rows = [], columns = [], boxes }, matrix, { cellWidth, cellHeight }) {
  const lines = [
    ...rows.map((i) => `M0 ${i * cellHeight}h${matrix.columns * cellWidth}`),
    ...columns.map((j) => `M${j * cellWidth} 0v${matrix.rows * cellHeight}`),
  ];
  const frames = boxes.map(({ rows: [top, bottom], columns: [left, right] }) => {
    const size = { width: (right - left) * cellWidth, height: (bottom - top) * cellHeight };
    const corner = { x: left * cellWidth, y: top * cellHeight };
    return left >= 0 && svg("rect", { class: "box", ...corner, ...size });
  });
  return [svg("path", { class: "divider", d: lines.join("") }), ...frames];
}

/**
 * A cross that fills most of a cell, and can still be seen where cells are tiny.
 * @param {number} x  Of the cell's centre.
 * @param {number} y
 * @param {number} side
 */
function cross(x, y, side) {
  const size = Math.max(0.6 * side, SMALLEST_CROSS);
  const d = `M${x - size / 2} ${y - size / 2}l${size} ${size}m0 ${-size}l${-size} ${size}`;
  return svg("path", { class: "cross", d });
}

/**
 * @param {Heatmap} options
 * @param {Cell} cell
 * @returns {[string, string]}
 */
function describeCell(options, { row, column }) {
  const { matrix, rowLabels, columnLabels, rowPositions, columnPositions } = options;
  const from = placed(rowLabels[row], row, rowPositions);
  const value = matrix.at(row, column);
  const usual = columnLabels
    ? `${from} → ${placed(columnLabels[column], column, columnPositions)}`
    : `${from}, dimension ${column}`;
  const subject = options.nameCell?.({ row, column }) ?? usual;
  const isCrossed = options.crossed?.some(([i, j]) => i === row && j === column);
  const remark = isCrossed ? "your change" : options.marks?.describe({ row, column });
  return [
    remark ? `${subject} (${remark})` : subject,
    value === BLOCKED ? "blocked" : formatValue(value),
  ];
}

/**
 * @param {Heatmap} options
 * @param {number} available
 */
function draw(options, available) {
  const {
    id,
    description,
    matrix,
    scale,
    markedRow,
    chosen,
    marks,
    span,
    follower,
    crossed = [],
    onPick,
  } = options;
  // Crowded labels are longer, so a first layout finds out whether they will be crowded.
  const roomy = spell(options, { cellWidth: Infinity, cellHeight: Infinity });
  const spelled = spell(options, layOut(roomy, available));
  const grid = layOut(spelled, available);
  const { left, top, cellWidth, cellHeight } = grid;
  const [width, height] = [matrix.columns * cellWidth, matrix.rows * cellHeight];
  const hatch = matrix.values.includes(BLOCKED) && hatching();
  const cursor = svg("rect", { class: "cursor", visibility: "hidden" });
  const mark =
    (markedRow !== undefined || follower) &&
    svg("rect", { class: "mark", y: (markedRow ?? 0) * cellHeight, height: cellHeight, width });
  follower?.watch((row) => mark && setAttributes(mark, { y: row * cellHeight }));
  const side = Math.min(cellWidth, cellHeight);
  const legendLeft = Math.max(0, Math.min(left, available - LEGEND.width));
  const bottom = top + height + 12 + LEGEND.height;

  const picture = chart(
    Math.max(left + width + 2, legendLeft + LEGEND.width, marks ? widest([marks.key]) : 0),
    bottom + (marks || crossed.length > 0 ? TITLE : 0),
    description,
    hatch && hatch.pattern,
    svg(
      "g",
      { transform: `translate(${left} ${top})` },
      svg("rect", { class: "plot outline", width, height, fill: hatch ? hatch.fill : "none" }),
      svg("g", { class: onPick ? "cells pickable" : "cells" }, drawCells(options, grid)),
      drawAxes(spelled, grid),
      marks && drawMarks(marks, matrix, grid),
      span && drawMarks({ boxes: [{ rows: [0, matrix.rows], columns: span }] }, matrix, grid),
      crossed.map(([i, j]) => cross((j + 0.5) * cellWidth, (i + 0.5) * cellHeight, side)),
      mark,
      chosen &&
        svg("rect", {
          class: "chosen",
          x: chosen.column * cellWidth,
          y: chosen.row * cellHeight,
          width: cellWidth,
          height: cellHeight,
        }),
      cursor,
    ),
    legend(scale, legendLeft, top + height + 12, hatch && hatch.fill),
    marks && svg("text", { class: "tick", y: bottom + TITLE / 2 }, marks.key),
    crossed.length > 0 && [
      cross(legendLeft + 5, bottom + TITLE / 2, 0),
      svg("text", { class: "tick", x: legendLeft + 16, y: bottom + TITLE / 2 }, "blocked by you"),
    ],
  );
  return addCursor(picture, {
    id,
    rows: matrix.rows,
    columns: matrix.columns,
    cellAt: (x, y) => ({
      row: Math.floor((y - top) / cellHeight),
      column: Math.floor((x - left) / cellWidth),
    }),
    onPick,
    homeRow: () => follower?.index ?? markedRow ?? chosen?.row,
    onMove(cell, isChosen) {
      follower?.move(cell && cell.row, isChosen);
      setAttributes(cursor, { visibility: cell ? "visible" : "hidden" });
      if (!cell) return hideTooltip();
      const [x, y] = [cell.column * cellWidth, cell.row * cellHeight];
      setAttributes(cursor, { x, y, width: cellWidth, height: cellHeight });
      showTooltip(cursor.getBoundingClientRect(), ...describeCell(options, cell));
    },
  });
}

/** @param {Heatmap} options */
export const heatmap = (options) => frame((width) => draw(options, width));
