/** Merges tokens into words, and leaves special tokens out. */
import { BLOCKED, Matrix } from "./matrix.js";

/** @import { Sequence } from "./input.js" */

/** @typedef {{label: string, start: number, end: number, positions: number[]}} Group */

/**
 * One group for each row or column to be drawn.
 * @param {Sequence} sequence
 * @param {{words: boolean, hideSpecial: boolean}} options
 */
export function groupTokens({ text, tokens }, { words, hideSpecial }) {
  const canHide = hideSpecial && tokens.some(({ isSpecial }) => !isSpecial);
  /** @type {Group[]} */
  const groups = [];
  tokens.forEach(({ label, start, end, isSpecial, continuesWord }, position) => {
    const last = groups.at(-1);
    if (words && continuesWord && last && text) {
      last.positions.push(position);
      last.end = end;
      last.label = text.slice(last.start, end).trim() || last.label;
    } else if (!(canHide && isSpecial)) {
      groups.push({ label, start, end, positions: [position] });
    }
  });
  return groups;
}

/**
 * Sums a group's keys and averages its queries, as the API's `reduce.words` does. Rows are not
 * scaled up to replace hidden tokens: each number is still a weight that the model used.
 * @param {Matrix} weights
 * @param {Group[]} queries
 * @param {Group[]} keys
 */
export function mergeWeights(weights, queries, keys) {
  return Matrix.from(queries.length, keys.length, (row, column) => {
    let sum = BLOCKED;
    for (const i of queries[row].positions) {
      for (const j of keys[column].positions) {
        const weight = weights.at(i, j);
        if (weight !== BLOCKED) sum = sum === BLOCKED ? weight : sum + weight;
      }
    }
    return sum / queries[row].positions.length;
  });
}
