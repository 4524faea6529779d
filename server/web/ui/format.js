/** How numbers read on the page. */

/**
 * Four decimals, or three digits and an exponent where those would all be zero.
 * @param {number} value
 */
export function formatValue(value) {
  if (value === -Infinity) return "−∞";
  if (value === 0) return "0";
  const text = Math.abs(value) < 1e-3 ? value.toExponential(2) : value.toFixed(4);
  return text.replaceAll("-", "−");
}

/**
 * Short enough for a cell or a tick.
 * @param {number} value
 */
export function formatShort(value) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const text = value.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : 2);
  return text.replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

/** @param {number} probability */
export const formatPercent = (probability) => `${(100 * probability).toFixed(1)}%`;

/** @param {number[]} shape */
export const formatShape = (shape) => shape.join(" × ");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
