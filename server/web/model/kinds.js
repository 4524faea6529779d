/** The kinds of attention that a model has, and what the API calls the parts of each. */
import { isTrainedTranslator } from "./examples.js";

/** @import { Model } from "../api/types.js" */
/** @import { Input } from "./input.js" */

/**
 * @typedef {object} Kind
 * @property {"self" | "decoder" | "cross"} id
 * @property {string} title
 * @property {string} result  Its name in `return`.
 * @property {"" | "decoder."} stack  What its stack's activation names begin with.
 * @property {"attn" | "cross"} part
 * @property {string} select  The request field that selects from it.
 * @property {string} masks  The request field that masks it.
 * @property {"source" | "target"} queries
 * @property {"source" | "target"} keys
 * @property {"context" | "source" | "target"} columns  The keys, after any memory.
 * @property {string} queryTitle
 * @property {string} keyTitle
 * @property {number} layers
 * @property {number} heads
 * @property {boolean} causal  Unless told otherwise.
 */

/**
 * @param {Model} model
 * @returns {Kind[]}
 */
export function attentionKinds({ architecture, blocks, decoder_blocks: decoderBlocks }) {
  /** @type {Kind} */
  const self = {
    id: "self",
    title: "Self-attention",
    result: "attention",
    stack: "",
    part: "attn",
    select: "select",
    masks: "masks",
    queries: "source",
    keys: "source",
    columns: "context",
    queryTitle: "Query",
    keyTitle: "Key",
    layers: blocks.length,
    heads: blocks[0].heads,
    causal: architecture === "decoder",
  };
  if (!decoderBlocks) return [self];

  /** @type {Kind} */
  const decoder = {
    id: "decoder",
    title: "Decoder",
    result: "decoder_attention",
    stack: "decoder.",
    part: "attn",
    select: "target_select",
    masks: "target_masks",
    queries: "target",
    keys: "target",
    columns: "target",
    queryTitle: "Query (target token read)",
    keyTitle: "Key (target)",
    layers: decoderBlocks.length,
    heads: decoderBlocks[0].heads,
    causal: true,
  };
  return [
    { ...self, title: "Encoder", queryTitle: "Query (source)", keyTitle: "Key (source)" },
    decoder,
    {
      ...decoder,
      id: "cross",
      title: "Cross",
      result: "cross_attention",
      part: "cross",
      masks: "cross_masks",
      keys: "source",
      columns: "source",
      keyTitle: "Key (source)",
      causal: false,
    },
  ];
}

/**
 * The kind of that name or, if the model has none, the one that it opens on.
 * @param {Model} model
 * @param {string} name
 */
export function kindOf(model, name) {
  const kinds = attentionKinds(model);
  return kinds.find(({ id }) => id === name) ?? kinds[isTrainedTranslator(model) ? 2 : 0];
}

/** @param {{model: Model, kind: Kind, layer: number}} place */
export const blockOf = ({ model, kind, layer }) =>
  ((kind.stack && model.decoder_blocks) || model.blocks)[layer];

/**
 * An attention of the stack that predicts and generates.
 * @param {Model} model
 */
export const lastKind = (model) => /** @type {Kind} */ (attentionKinds(model).at(-1));

/** @param {Model} model  One whose outputs are not tokens. */
export const outputNames = ({ head, labels }) => (head === "span" ? ["start", "end"] : labels);

/**
 * Whether a position's logits are for the token after it.
 * @param {Model} model
 */
export const predictsNext = (model) =>
  model.head === "vocabulary" && model.architecture !== "encoder";

/** @param {Model} model */
export const hasGradients = (model) => model.precision !== "int8";

/**
 * The work of one pass, as parameters outside the embeddings times tokens.
 * @param {Model} model
 * @param {Input} input
 */
export const passCost = ({ sizes }, { source, target }) =>
  (sizes.parameters - sizes.vocab_size * sizes.d_embed) *
  Math.max(source.tokens.length, target.tokens.length);

/**
 * Such as "decoder.layers.3.cross.scores".
 * @param {Kind} kind
 * @param {number | "*"} layer
 * @param {string} point
 */
export const attentionSite = (kind, layer, point) =>
  `${kind.stack}layers.${layer}.${kind.part}.${point}`;
