/** Merges tokens into words, and leaves special tokens out. */
import { tokenLabel } from "./input.js";
import { BLOCKED, Matrix } from "./matrix.js";

/** @import { Sequence } from "./input.js" */

/**
 * @typedef {object} Group
 * @property {string} label
 * @property {number} start
 * @property {number} end
 * @property {number[]} positions  Its rows or columns in the API's tensors.
 * @property {number} place  Where the first stands in the text: negative in memory.
 */

/** A longer memory becomes one column, or it would crowd out the text. */
export const MOST_REMEMBERED = 16;

/**
 * One group for each row or column to be drawn.
 * @param {Sequence} sequence
 * @param {{words: boolean, hideSpecial: boolean}} options
 */
export function groupTokens({ text, tokens, remembered }, { words, hideSpecial }) {
  const canHide = hideSpecial && tokens.some(({ isSpecial }) => !isSpecial);
  /** @type {Group[]} */
  const groups = [];
  tokens.forEach(({ label, start, end, isSpecial, continuesWord }, position) => {
    const last = groups.at(-1);
    if (last && position < remembered && remembered > MOST_REMEMBERED) {
      last.positions.push(position);
      last.label = `${label} ×${remembered}`;
    } else if (words && continuesWord && last && text) {
      last.positions.push(position);
      last.end = end;
    } else if (!(canHide && isSpecial)) {
      groups.push({ label, start, end, positions: [position], place: position - remembered });
    }
  });
  if (!words || !text) return groups;
  // A word reads as it was typed: "Zoë", though its token is "zoe".
  return groups.map((group) => {
    const word = text.slice(group.start, group.end).trim();
    return word ? { ...group, label: tokenLabel(word, 0) } : group;
  });
}

/**
 * Sums a group's keys and averages its queries, as the API's `reduce.words` does. Rows are not
 * scaled up to replace hidden tokens: each number is still a weight that the model used.
 * @param {Matrix} weights
 * @param {Pick<Group, "positions">[]} queries
 * @param {Pick<Group, "positions">[]} keys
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
