/** Reads the API's base64 tensors. */
import { Matrix } from "../model/matrix.js";

/** @import { PackedTensor } from "./types.js" */

/** @type {WeakMap<PackedTensor, Float32Array>} */
const decoded = new WeakMap();

/** @param {number} bits  An IEEE 754 half-precision number. */
function fromHalf(bits) {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/**
 * The values in row-major order. What JSON would spell as null is -Infinity.
 * @param {PackedTensor} tensor
 */
export function tensorValues(tensor) {
  let values = decoded.get(tensor);
  if (!values) {
    const text = atob(tensor.data);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    values =
      tensor.dtype === "f16"
        ? new Float32Array(new Uint16Array(bytes.buffer)).map(fromHalf)
        : new Float32Array(bytes.buffer);
    decoded.set(tensor, values);
  }
  return values;
}

/**
 * One matrix from the last two axes.
 * @param {PackedTensor} tensor
 * @param {number} [index]  Counts through all the other axes.
 */
export function tensorMatrix(tensor, index = 0) {
  const [rows, columns] = tensor.shape.slice(-2);
  const size = rows * columns;
  return new Matrix(rows, columns, tensorValues(tensor).subarray(index * size, (index + 1) * size));
}
