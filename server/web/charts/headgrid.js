/** A table of anything by layer and head, with numbered edges. */
import { range } from "../model/matrix.js";
import { roving } from "../ui/controls.js";
import { html } from "../ui/dom.js";

/**
 * @param {number} layers
 * @param {number} heads
 * @param {(layer: number, head: number) => HTMLElement} cellAt
 */
export function headGrid(layers, heads, cellAt) {
  const edge = (/** @type {string} */ text) => html("span", { class: "edge" }, text);
  const grid = html(
    "div",
    { class: "head-grid" },
    [edge(""), ...range(heads).map((head) => edge(String(head)))],
    range(layers).flatMap((layer) => [
      edge(String(layer)),
      ...range(heads).map((head) => cellAt(layer, head)),
    ]),
  );
  grid.style.setProperty("--columns", String(heads));
  return roving(grid, heads);
}
