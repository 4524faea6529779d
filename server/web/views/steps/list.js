/** The steps of a layer: what each computes, in words and as a formula, and what it shows. */
import { mask, projections, scaledScores, softmax, weightedSum } from "./attention.js";
import { embedding, positionalEncoding } from "./input.js";
import { feedForward, merge, residual } from "./layer.js";
import { predictions } from "./predictions.js";

/** @import { ApiRequest } from "../../api/types.js" */
/** @import { Input } from "../../model/input.js" */
/** @import { Child } from "../../ui/dom.js" */
/** @import { Context } from "../context.js" */
/** @import { Panel, Tensors } from "./panels.js" */

/**
 * @typedef {{request?: ApiRequest, content: Child[]}} Shown
 *
 * @typedef {object} Step
 * @property {string[]} formulas
 * @property {string} about
 * @property {Record<string, string>} [sites]  The activations to fetch, by a short name.
 * @property {"stack" | "layer"} [scope]  What its panels belong to. One head unless given.
 * @property {[string, number[]][]} [parameters]  The matrices that it multiplies by.
 * @property {(tensors: Tensors) => (Panel | false)[]} [panels]
 * @property {(tensors: Tensors, query: number) => string} [worked]  One number, worked out.
 * @property {(context: Context, input: Input, position: number) => Promise<Shown>} [show]  For a
 *   step that shows something other than panels.
 * @property {"target" | null} [follows]  Whose tokens can be followed, if not the queries'.
 */

export const STEPS = [
  { id: "embedding", title: "Embedding", describe: embedding },
  { id: "positions", title: "Positional encoding", describe: positionalEncoding },
  { id: "qkv", title: "Q, K and V", describe: projections },
  { id: "scores", title: "Scores", describe: scaledScores },
  { id: "mask", title: "Mask", describe: mask },
  { id: "softmax", title: "Softmax", describe: softmax },
  { id: "sum", title: "Weighted sum", describe: weightedSum },
  { id: "merge", title: "Merge the heads", describe: merge },
  { id: "residual", title: "Residual and norm", describe: residual },
  { id: "ffn", title: "Feed-forward", describe: feedForward },
  { id: "predictions", title: "Probabilities", describe: predictions },
];
