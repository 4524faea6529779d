/** A cursor over a chart's cells, moved by the pointer or the arrow keys. */
import { clampIndex } from "../state.js";
import { isShortcut, setAttributes } from "../ui/dom.js";

/** @typedef {{row: number, column: number}} Cell */

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const LEAP = 10;

/** @type {Map<string, Cell>} By chart id, so that a redrawn chart finds its cursor again. */
const lastCells = new Map();

/**
 * @param {SVGSVGElement} chart
 * @param {object} options
 * @param {string} options.id
 * @param {number} options.rows
 * @param {number} options.columns
 * @param {(x: number, y: number) => Cell} options.cellAt  May be out of range.
 * @param {(cell: Cell | null, isChosen: boolean) => void} options.onMove  Chosen by a key or a
 *   click, and not just pointed at.
 * @param {() => number | undefined} [options.homeRow]  Where the focus puts the cursor.
 * @param {(cell: Cell) => void} [options.onPick]
 */
export function addCursor(chart, { id, rows, columns, cellAt, onMove, onPick, homeRow }) {
  /** @param {MouseEvent} event */
  const pointedAt = ({ clientX, clientY }) => {
    const { left, top } = chart.getBoundingClientRect();
    const cell = cellAt(clientX - left, clientY - top);
    const isInside = cell.row >= 0 && cell.row < rows && cell.column >= 0 && cell.column < columns;
    return isInside ? cell : null;
  };
  const shifted = (down = 0, right = 0) => {
    const { row, column } = lastCells.get(id) ?? { row: 0, column: 0 };
    return { row: clampIndex(row + down, rows), column: clampIndex(column + right, columns) };
  };
  /** @param {Cell | null} cell */
  const move = (cell, isChosen = false) => {
    if (cell) lastCells.set(id, cell);
    onMove(cell, isChosen);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (isShortcut(event)) return;
    const arrow = ARROWS[event.key];
    if (arrow) {
      move(shifted(...arrow.map((step) => step * (event.shiftKey ? LEAP : 1))), true);
      chart.querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
    } else if (onPick && (event.key === "Enter" || event.key === " ")) onPick(shifted());
    else if (event.key === "Escape") move(null);
    else return;
    event.preventDefault();
  };
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    const cell = pointedAt(event);
    move(cell, true);
    if (cell) onPick?.(cell);
  };
  const onfocus = () => {
    lastCells.set(id, { ...shifted(), row: homeRow?.() ?? shifted().row });
    if (chart.matches(":focus-visible")) move(shifted());
  };
  return setAttributes(chart, {
    id,
    tabindex: 0,
    role: "application",
    "aria-roledescription": "chart, read with the arrow keys",
    onkeydown,
    onclick,
    onpointermove: (event) => move(pointedAt(event)),
    onpointerleave: () => move(null),
    onfocus,
    onblur: () => move(null),
  });
}
