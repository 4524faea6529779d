/**
 * A layer as /v1/models describes it: its sublayers in order, and the values that pass between
 * them. The steps name values only through this, so each reads what the one before it wrote.
 */
import { attentionKinds, blockOf } from "../../model/kinds.js";

/** @import { Kind } from "../../model/kinds.js" */
/** @import { Place } from "../context.js" */

/**
 * @typedef {object} Value
 * @property {string} symbol  In formulas.
 * @property {string} title
 * @property {string} site  Its activation's name in the API.
 *
 * @typedef {object} Sublayer
 * @property {string} title
 * @property {Kind} [kind]  None for the feed-forward.
 * @property {Value} reads  The stream.
 * @property {Value} input  That after its norm, or `reads` itself.
 * @property {Value} projected  The last matrix's result.
 * @property {Value} output  That after its norm, or `projected` itself.
 * @property {Value[]} addends
 * @property {Value | null} sum  The stream afterwards. Null if the next sublayer adds for both.
 * @property {boolean} normsSum
 */

/** @type {(symbol: string, title: string, site: string) => Value} */
export const value = (symbol, title, site) => ({ symbol, title, site });

/** @type {(place: Place, point: string, layer?: number) => string} */
export const siteOf = (place, point, layer = place.layer) =>
  `${place.kind.stack}layers.${layer}.${point}`;

/** @param {Place} place */
export const normName = ({ model }) =>
  model.mechanisms.norm_kind === "rms" ? "RMSNorm" : "LayerNorm";

/**
 * The attentions of the chosen one's stack: its own, and then any across to the source.
 * @param {Place} place
 */
export const stackKinds = ({ model, kind }) =>
  attentionKinds(model).filter(({ stack }) => stack === kind.stack);

/**
 * Where token vectors of another width than the model's are projected: at once, and back again at
 * the end, as in OPT; or after the positions and the norm, as in ELECTRA.
 * @param {Place} place
 */
export function projectionOf({ model: { sizes } }) {
  if (sizes.d_embed === sizes.d_model) return null;
  return sizes.d_output === sizes.d_embed ? "tokens" : "sum";
}

/**
 * What enters the first layer.
 * @param {Place} place
 */
export const stackInput = (place) =>
  place.layer > 0 || place.model.mechanisms.reversible
    ? value("X₀", "The first layer's input", siteOf(place, "resid_pre", 0))
    : layerInputs(place)[0];

/**
 * What enters this layer: one stream, or a reversible model's two.
 * @param {Place} place
 */
export function layerInputs(place) {
  const own = siteOf(place, "resid_pre");
  if (!place.model.mechanisms.reversible) return [value("X", "The layer's input", own)];
  const first = place.layer > 0 ? siteOf(place, "resid_mid", place.layer - 1) : own;
  return [value("X₁", "The first stream", first), value("X₂", "The second stream", own)];
}

/**
 * What leaves a layer.
 * @param {Place} place
 * @param {number} [layer]  If not this one, then the last.
 */
export function layerOutputs(place, layer = place.layer) {
  const [symbol, whose] = layer === place.layer ? ["Y", "The layer's"] : ["L", "The last layer's"];
  const [mid, post] = ["resid_mid", "resid_post"].map((point) => siteOf(place, point, layer));
  return place.model.mechanisms.reversible
    ? [
        value(`${symbol}₁`, `${whose} first stream`, mid),
        value(`${symbol}₂`, `${whose} second stream`, post),
      ]
    : [value(symbol, `${whose} output`, post)];
}

/**
 * What leaves the stack, after any final norm.
 * @param {Place} place
 */
export function stackOutput(place) {
  const { model, kind } = place;
  const site = `${kind.stack}final_norm`;
  const last = layerOutputs(place, kind.layers - 1);
  return site in model.activations ? [value("H", "After the final norm", site)] : last;
}

/**
 * @param {Place} place
 * @param {"attn" | "cross" | "ffn"} part
 * @param {Value} reads
 */
function valuesInside(place, part, reads) {
  const norms = blockOf(place).norms[part] ?? [];
  const [symbol, whose] = part === "ffn" ? ["F", "The feed-forward's"] : ["O", "Attention's"];
  const [normed, raw, out] = ["norm", "raw", "out"].map((point) =>
    siteOf(place, `${part}.${point}`),
  );
  const output = value(symbol, `${whose} output`, out);
  return {
    reads,
    input: norms.includes("input") ? value("N", "After the norm", normed) : reads,
    projected: norms.includes("output") ? value(`${symbol}₀`, "Before its norm", raw) : output,
    output,
    normsSum: norms.includes("sum"),
  };
}

/**
 * @param {Place} place
 * @returns {Sublayer[]}
 */
export function sublayersOf(place) {
  const [own, cross] = stackKinds(place);
  const [inputs, outputs] = [layerInputs(place), layerOutputs(place)];
  const isReversible = inputs.length > 1;
  const [first, second = first] = inputs;
  /** @type {Sublayer[]} */
  const sublayers = [];

  const attention = valuesInside(place, "attn", second);
  const mid = isReversible
    ? outputs[0]
    : value("X′", "After self-attention", siteOf(place, "resid_mid"));
  const { parallel } = blockOf(place);
  let addends = [first, attention.output];
  sublayers.push({
    ...attention,
    title: "Self-attention",
    kind: own,
    addends,
    sum: parallel ? null : mid,
  });
  let stream = parallel ? first : mid;

  if (cross) {
    const across = valuesInside(place, "cross", stream);
    const sum = value("X″", "After cross-attention", siteOf(place, "resid_cross"));
    sublayers.push({
      ...across,
      title: "Cross-attention",
      kind: cross,
      addends: [stream, across.output],
      sum,
    });
    stream = sum;
  }

  const ffn = valuesInside(place, "ffn", stream);
  if (!parallel) addends = [isReversible ? second : stream];
  const sum = outputs[outputs.length - 1];
  return [...sublayers, { ...ffn, title: "Feed-forward", addends: [...addends, ffn.output], sum }];
}
