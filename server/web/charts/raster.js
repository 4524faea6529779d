/** Paints a matrix one pixel to a cell. */
import { BLOCKED } from "../model/matrix.js";
import { html } from "../ui/dom.js";
import { colourOf } from "./scales.js";

/** @import { Matrix } from "../model/matrix.js" */
/** @import { Scale } from "./scales.js" */

/**
 * Blocked cells stay transparent, for hatching to show through.
 * @param {Matrix} matrix
 * @param {Scale} scale
 */
export function rasterize({ rows, columns, values }, scale) {
  const image = new ImageData(columns, rows);
  const pixels = image.data;
  for (let i = 0; i < values.length; i++) {
    if (values[i] === BLOCKED) continue;
    const colour = colourOf(scale, values[i]);
    for (let channel = 0; channel < 3; channel++) pixels[4 * i + channel] = colour[channel];
    pixels[4 * i + 3] = 255;
  }
  const canvas = html("canvas", { width: columns, height: rows });
  canvas.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  return canvas;
}
