/**
 * One number of a step, worked out. Wherever it can, an equation has the page's arithmetic on its
 * left and the server's own result on its right, so that a wrong formula shows.
 */
import { BLOCKED, range } from "../../model/matrix.js";
import { html } from "../../ui/dom.js";
import { formatValue } from "../../ui/format.js";

/** @typedef {{label: string, left: string, result: number, remark?: string}} Worked */

const SHOWN_TERMS = 2;
/** Beyond this, the exponential of a score would be too long to read. */
const LARGEST_EXPONENT = 10;

/** @param {number} x */
export const operand = (x) => (x < 0 ? `(${formatValue(x)})` : formatValue(x));

/** @param {Float32Array} values */
export const largestAt = (values) =>
  values.reduce((best, x, i) => (x > values[best] ? i : best), 0);

/**
 * "a × b + c × d + e": a dot product's first terms, and then all the others as one number.
 * @param {ArrayLike<number>} left
 * @param {ArrayLike<number>} right
 */
export function dotTerms(left, right) {
  const all = range(left.length);
  const shown = all.slice(0, SHOWN_TERMS).map((i) => `${operand(left[i])} × ${operand(right[i])}`);
  const others = all.slice(SHOWN_TERMS);
  if (others.length === 0) return { left: shown.join(" + ") };
  const rest = others.reduce((sum, i) => sum + left[i] * right[i], 0);
  const remark = others.length > 1 ? `The third term sums the other ${others.length}.` : undefined;
  return { left: [...shown, operand(rest)].join(" + "), remark };
}

/**
 * One value's share in a softmax over all.
 * @param {Float32Array} scores
 * @param {number} index
 */
export function softmaxShare(scores, index) {
  const largest = scores[largestAt(scores)];
  const shift = Math.abs(largest) > LARGEST_EXPONENT ? Math.round(largest) : 0;
  const total = scores.reduce((sum, x) => sum + (x === BLOCKED ? 0 : Math.exp(x - shift)), 0);
  const less = shift === 0 ? "" : shift > 0 ? ` − ${shift}` : ` + ${-shift}`;
  return {
    left: `exp(${formatValue(scores[index])}${less}) / ${formatValue(total)}`,
    remark: shift === 0 ? undefined : "Shifting every score alike changes no share.",
    share: Math.exp(scores[index] - shift) / total,
  };
}

/** @param {(Worked | false)[]} lines */
export const drawWorked = (lines) =>
  lines.flatMap((line) => {
    if (!line) return [];
    const equation = html("code", {}, `${line.left} = ${formatValue(line.result)}`);
    return html("p", { class: "worked" }, `${line.label}: `, equation, " ", line.remark);
  });
