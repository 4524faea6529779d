/** What the API calls a layer's activations, and what the formulas call its parts. */
import { attentionSite } from "../../model/kinds.js";

/** @import { Context } from "../context.js" */

/**
 * @param {Context} context
 * @param {...string} points
 */
export const inAttention = ({ kind, layer }, ...points) =>
  Object.fromEntries(points.map((point) => [point, attentionSite(kind, layer, point)]));

/**
 * @param {Context} context
 * @param {string} point
 */
export const inLayer = ({ kind, layer }, point) => `${kind.stack}layers.${layer}.${point}`;

/** @param {Context} context */
export const sublayerInput = (context) =>
  inLayer(context, context.kind.id === "cross" ? "resid_mid" : "resid_pre");

/** @param {Context} context */
export const normName = ({ model }) =>
  model.mechanisms.norm_kind === "rms" ? "RMSNorm" : "LayerNorm";

/**
 * What a sublayer reads. Of two reversible streams, attention reads one and the feed-forward the
 * other.
 * @param {Context} context
 * @param {"X₁" | "X₂"} stream
 */
export function normalized(context, stream) {
  const { norm, reversible } = context.model.mechanisms;
  const x = reversible ? stream : "X";
  return norm === "pre" ? `${normName(context)}(${x})` : x;
}
