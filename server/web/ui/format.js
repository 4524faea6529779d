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

/**
 * One decimal, or one digit where that would make unlikely tokens all read as zero.
 * @param {number} probability
 */
export function formatPercent(probability) {
  const percent = 100 * probability;
  if (percent < 1e-4) return "<0.0001%";
  return `${percent < 0.095 ? percent.toPrecision(1) : percent.toFixed(1)}%`;
}

/**
 * A chart's description. A saved picture has each part as a line of its caption.
 * @param {...(string | false | undefined)} parts
 */
export const captionOf = (...parts) => parts.filter(Boolean).join("; ");

/** @param {number[]} shape */
export const formatShape = (shape) => shape.join(" × ");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const JSON_WIDTH = 72;

/**
 * Indented JSON, in which a short value or a row of numbers stays on one line.
 * @param {unknown} value
 * @param {string} [indent]
 * @returns {string}
 */
export function formatJson(value, indent = "") {
  if (!(value instanceof Object)) return JSON.stringify(value);
  const isList = Array.isArray(value);
  const items = Object.entries(value).map(
    ([key, item]) => (isList ? "" : `${JSON.stringify(key)}: `) + formatJson(item, `${indent}  `),
  );
  const [open, close] = isList ? "[]" : "{}";
  const line = items.join(", ");
  const isRow = isList && !value.some((item) => item instanceof Object);
  if (isRow || line.length <= JSON_WIDTH) return open + line + close;
  return `${open}\n${items.map((item) => `${indent}  ${item}`).join(",\n")}\n${indent}${close}`;
}
