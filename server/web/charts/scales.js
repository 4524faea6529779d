/**
 * Colour scales. Lightness changes at a constant rate in Oklab, so equal steps look equal and the
 * order survives greyscale printing. Zero is always the colour nearest to the page's.
 */
import { range } from "../model/matrix.js";
import { isDark } from "../ui/theme.js";

/**
 * @typedef {"weight" | "computed" | "parameter"} Quantity
 * @typedef {[number, number, number]} Rgb
 *
 * @typedef {object} Scale
 * @property {string} title
 * @property {Rgb[]} colours  From the lowest value to the highest.
 * @property {(value: number) => number} place  Where a value lies among them, from 0 to 1.
 * @property {number[]} ticks
 * @property {boolean} isClipped  Some values lie beyond the ends.
 */

const STEPS = 255;
/** The hues of negative and positive values. */
const HUES = { computed: [265, 40], parameter: [325, 135] };

/**
 * @param {number} lightness
 * @param {number} chroma
 * @param {number} hue  In degrees.
 * @returns {Rgb}
 */
function fromOklch(lightness, chroma, hue) {
  const a = chroma * Math.cos((hue * Math.PI) / 180);
  const b = chroma * Math.sin((hue * Math.PI) / 180);
  const l = (lightness + 0.3963377774 * a + 0.2158037573 * b) ** 3;
  const m = (lightness - 0.1055613458 * a - 0.0638541728 * b) ** 3;
  const s = (lightness - 0.0894841775 * a - 1.291485548 * b) ** 3;
  /** @param {number} linear */
  const encode = (linear) => {
    const x = Math.max(0, Math.min(linear, 1));
    return Math.round(255 * (x <= 0.0031308 ? 12.92 * x : 1.055 * x ** (1 / 2.4) - 0.055));
  };
  return [
    encode(4.0767416621 * l - 3.3077115913 * m + 0.2309699292 * s),
    encode(-1.2684380046 * l + 2.6097574011 * m - 0.3413193965 * s),
    encode(-0.0041960863 * l - 0.7034186147 * m + 1.707614701 * s),
  ];
}

/** @param {(t: number) => Rgb} colourAt */
const ramp = (colourAt) => range(STEPS).map((i) => colourAt(i / (STEPS - 1)));

/**
 * From 0 to 1. Most weights are small, so a square root is the usual choice.
 * @param {boolean} isLinear
 * @returns {Scale}
 */
export function weightScale(isLinear) {
  const colours = isDark()
    ? ramp((t) => fromOklch(0.25 + 0.69 * t, 0.03 + 0.12 * Math.sqrt(t), 275 - 165 * t))
    : ramp((t) => fromOklch(0.98 - 0.68 * t, 0.006 + 0.115 * t ** 0.7, 165 + 105 * t));
  return {
    title: "Attention weight",
    colours,
    place: isLinear ? (value) => value : (value) => Math.sqrt(Math.max(value, 0)),
    ticks: isLinear ? [0, 0.25, 0.5, 0.75, 1] : [0, 0.05, 0.25, 0.5, 1],
    isClipped: false,
  };
}

/**
 * From 0 to the largest of some weights, for where all of them are small.
 * @param {number} largest
 * @returns {Scale}
 */
export const fittedWeightScale = (largest) => ({
  ...weightScale(true),
  place: (value) => value / largest,
  ticks: [0, largest / 2, largest],
});

/**
 * Centred on zero. Trained models have a few huge activations, which would leave the rest blank,
 * so a large matrix's scale ends at the 99th percentile of a sample.
 * @param {"computed" | "parameter"} quantity
 * @param {{values: Float32Array}} matrix
 * @returns {Scale}
 */
export function signedScale(quantity, { values }) {
  const stride = 2 * Math.floor(values.length / 20_000) + 1;
  const sample = new Float32Array(Math.ceil(values.length / stride)).map(
    (_, i) => values[i * stride],
  );
  const sizes = sample.filter(Number.isFinite).map(Math.abs).sort();
  const isClipped = sizes.length > 1000;
  const limit = sizes[Math.floor((sizes.length - 1) * (isClipped ? 0.99 : 1))] || 1;
  const [zero, span] = isDark() ? [0.25, 0.52] : [0.975, -0.47];
  const colours = ramp((t) => {
    const size = Math.abs(2 * t - 1);
    return fromOklch(zero + span * size, 0.15 * size, HUES[quantity][t < 0.5 ? 0 : 1]);
  });
  return {
    title: quantity === "computed" ? "Computed value" : "Parameter",
    colours,
    place: (value) => (value / limit + 1) / 2,
    ticks: [-limit, 0, limit],
    isClipped,
  };
}

/**
 * Centred on zero, and never clipped: the largest shares are what matters.
 * @param {Float32Array} values
 * @returns {Scale}
 */
export function shareScale(values) {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const scale = signedScale("computed", { values: Float32Array.of(largest) });
  return { ...scale, title: "Share of the logit" };
}

/**
 * @param {Scale} scale
 * @param {number} value
 */
export function colourOf({ colours, place }, value) {
  return colours[Math.round(Math.max(0, Math.min(place(value), 1)) * (STEPS - 1))];
}

/** @param {Rgb} colour */
export const css = (colour) => `rgb(${colour.join(",")})`;

/**
 * Black or white, whichever reads on the colour.
 * @param {Rgb} colour
 */
export const inkOn = ([r, g, b]) => (0.299 * r + 0.587 * g + 0.114 * b > 140 ? "#10151c" : "#fff");
