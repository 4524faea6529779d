/** The steps from a stack's tokens to its result, through one layer, in the order of the pass. */
import { mask, merge, projections, scaledScores, softmax, weightedSum } from "./attention.js";
import { layerOutputs, stackInput, stackOutput, sublayersOf } from "./block.js";
import { embedding, positionalEncoding } from "./input.js";
import { earlierLayers, feedForward, laterLayers, norm, residual } from "./layer.js";
import { encoderOutput, predictions } from "./predictions.js";

/** @import { ApiRequest, Body } from "../../api/types.js" */
/** @import { Input } from "../../model/input.js" */
/** @import { Kind } from "../../model/kinds.js" */
/** @import { Child } from "../../ui/dom.js" */
/** @import { Context } from "../context.js" */
/** @import { Sublayer } from "./block.js" */
/** @import { Panel, Tensors } from "./panels.js" */
/** @import { Worked } from "./worked.js" */

/**
 * @typedef {object} Shown
 * @property {ApiRequest} [request]
 * @property {string[]} [formulas]  Those that only the reply could settle.
 * @property {Child[]} content
 *
 * @typedef {object} Step
 * @property {string[]} formulas
 * @property {string} about
 * @property {Record<string, string>} [sites]  The activations to fetch, by a short name.
 * @property {Body} [probe]  Fields for a second pass, whose tensors are named "probed_q" and so on.
 * @property {"stack" | "layer"} [scope]  What its panels belong to. One head unless given.
 * @property {[string, number[]][]} [parameters]  The matrices that it multiplies by.
 * @property {(tensors: Tensors) => (Panel | false)[]} [panels]
 * @property {(tensors: Tensors, query: number, keys: string[]) => (Worked | false)[]} [worked]
 * @property {(context: Context, input: Input, position: number) => Promise<Shown>} [show]  For a
 *   step that shows something other than panels.
 * @property {boolean} [followsNone]  It is about no one token.
 *
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} title
 * @property {(context: Context) => Step} describe
 *
 * @typedef {{title: string, kind?: Kind, entries: Entry[]}} Section  An attention's has its kind.
 */

/** @type {(id: string, title: string, describe: Entry["describe"]) => Entry} */
const entry = (id, title, describe) => ({ id, title, describe });

/** @param {(Entry | false | null)[]} entries */
const present = (entries) => entries.flatMap((each) => each || []);

const WHY_NORM = {
  input: "The sublayer reads this copy; the stream itself goes on as it was.",
  output: "This model does so to a sublayer's result, before that joins the stream.",
  final: "This last one follows all the layers.",
};

/**
 * @param {Sublayer} sublayer
 * @returns {Section}
 */
function sublayerSection(sublayer) {
  const { title, kind, reads, input, projected, output, sum, normsSum } = sublayer;
  const prefix = kind ? "" : "ffn-";
  const inside = kind
    ? [
        entry("qkv", "Q, K and V", (context) => projections(context, sublayer)),
        entry("scores", "Scores", scaledScores),
        entry("mask", "Mask", mask),
        entry("softmax", "Softmax", softmax),
        entry("sum", "Weighted sum", weightedSum),
        entry("merge", "Merge the heads", (context) => merge(context, sublayer)),
      ]
    : [entry("ffn", "Widen and narrow", (context) => feedForward(context, sublayer))];
  const entries = present([
    input !== reads &&
      entry(`${prefix}norm`, "Norm", (context) => norm(context, [reads], input, WHY_NORM.input)),
    ...inside,
    projected !== output &&
      entry(`${prefix}output-norm`, "Norm of the output", (context) =>
        norm(context, [projected], output, WHY_NORM.output),
      ),
    sum &&
      entry(`${prefix}residual`, normsSum ? "Residual and norm" : "Residual", (context) =>
        residual(context, sublayer, sum),
      ),
  ]);
  return { title, kind, entries };
}

/**
 * @param {Context} place
 * @returns {Section[]}
 */
export function listSections(place) {
  const { model, kind, layer } = place;
  const last = layerOutputs(place, kind.layers - 1);
  const [result] = stackOutput(place);
  const isEncoder = model.architecture === "encoder-decoder" && kind.id === "self";
  const before = present([
    entry("embedding", "Embedding", embedding),
    entry("positions", "Positional encoding", positionalEncoding),
    stackInput(place).symbol !== "X" &&
      entry("earlier", layer > 0 ? "Earlier layers" : "Two streams", earlierLayers),
  ]);
  const after = present([
    layer < kind.layers - 1 && entry("later", "Later layers", laterLayers),
    result.symbol === "H" &&
      entry("final-norm", "Final norm", (context) => ({
        ...norm(context, last, result, WHY_NORM.final),
        scope: "stack",
      })),
    isEncoder
      ? entry("predictions", "To the decoder", encoderOutput)
      : entry("predictions", "Probabilities", predictions),
  ]);
  return [
    { title: "Input", entries: before },
    ...sublayersOf(place).map(sublayerSection),
    { title: "Output", entries: after },
  ];
}
