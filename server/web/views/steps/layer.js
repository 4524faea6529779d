/** The steps around attention: norms, residuals, the feed-forward, and the other layers. */
import { tensorMatrix } from "../../api/tensor.js";
import { blockOf } from "../../model/kinds.js";
import { dot, sideBySide } from "../../model/matrix.js";
import { formatValue } from "../../ui/format.js";
import { layerInputs, layerOutputs, normName, siteOf, stackInput, value } from "./block.js";
import { showing } from "./panels.js";
import { operand } from "./worked.js";

/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Context } from "../context.js" */
/** @import { Sublayer, Value } from "./block.js" */
/** @import { Step } from "./list.js" */
/** @import { Tensors } from "./panels.js" */
/** @import { Worked } from "./worked.js" */

/** @param {Value[]} values */
export const symbolsOf = (values) =>
  values.length > 1 ? `[${values.map(({ symbol }) => symbol).join(", ")}]` : values[0].symbol;

/** @param {Context} context */
const aboutNorm = (context) =>
  normName(context) === "RMSNorm"
    ? "RMSNorm divides each row by its root mean square, then multiplies each dimension by a learned gain."
    : "LayerNorm takes each row's mean away and divides by its standard deviation, then gives each dimension a learned gain and any shift.";

/**
 * The API gives no gains, so the work stops before them.
 * @param {Context} context
 * @param {Float32Array} row
 * @param {number} result
 * @returns {Worked}
 */
function standardised(context, row, result) {
  const isCentred = normName(context) === "LayerNorm";
  const mean = isCentred ? row.reduce((a, b) => a + b) / row.length : 0;
  const centred = row.map((x) => x - mean);
  const spread = Math.sqrt(dot(centred, centred) / row.length) || 1;
  const top = isCentred ? `(${formatValue(row[0])} − ${operand(mean)})` : formatValue(row[0]);
  return {
    label: "At a standard size",
    left: `${top} / ${formatValue(spread)}`,
    result: centred[0] / spread,
    remark: `With what was learned, and a tiny ε under the root, that becomes ${formatValue(result)}.`,
  };
}

/** @param {Matrix[]} matrices */
const added = (matrices) => matrices.reduce((a, b) => a.map((x, i, j) => x + b.at(i, j)));

/**
 * A sum in dimension 0, and any norm of it.
 * @param {Context} context
 * @param {Matrix[]} parts
 * @param {number} query
 * @param {number} result  The server's.
 * @param {boolean} isNormed
 * @returns {(Worked | false)[]}
 */
export function workedSum(context, parts, query, result, isNormed) {
  const row = added(parts).row(query);
  const left = parts.map((part) => operand(part.at(query, 0))).join(" + ");
  return [
    parts.length > 1 && { label: "In dimension 0", left, result: isNormed ? row[0] : result },
    isNormed && standardised(context, row, result),
  ];
}

/** @type {(context: Context, from: Value[], to: Value, why: string) => Step} */
export function norm(context, from, to, why) {
  return {
    formulas: [`${to.symbol} = ${normName(context)}(${symbolsOf(from)})`],
    about: `${aboutNorm(context)} ${why}`,
    scope: "layer",
    ...showing(...from, to),
    worked(tensors, query) {
      const rows = sideBySide(from.map(({ symbol }) => tensorMatrix(tensors[symbol])));
      return [
        standardised(context, rows.row(query), tensorMatrix(tensors[to.symbol]).at(query, 0)),
      ];
    },
  };
}

/** @param {Context} context */
function aboutResidual(context) {
  if (context.model.mechanisms.reversible) {
    return "Attention reads the second stream and adds to the first; the feed-forward reads the first and adds to the second. Subtracting undoes each step, so training need not keep a layer's input.";
  }
  return blockOf(context).parallel
    ? "In this model attention and the feed-forward both read the layer's input, and their outputs are added to it together."
    : "The output is added to the stream, so a sublayer only has to make a correction.";
}

/** @type {(context: Context, sublayer: Sublayer, sum: Value) => Step} */
export function residual(context, { addends, normsSum }, sum) {
  const terms = addends.map(({ symbol }) => symbol).join(" + ");
  const { sites, panels } = showing(...addends, sum);
  /** @param {Tensors} tensors */
  const parts = (tensors) => addends.map(({ symbol }) => tensorMatrix(tensors[symbol]));
  return {
    formulas: [`${sum.symbol} = ${normsSum ? `${normName(context)}(${terms})` : terms}`],
    about: aboutResidual(context) + (normsSum ? ` ${aboutNorm(context)}` : ""),
    scope: "layer",
    sites,
    panels: (tensors) =>
      normsSum
        ? panels(tensors).toSpliced(-1, 0, {
            name: "sum",
            title: terms,
            matrix: added(parts(tensors)),
          })
        : panels(tensors),
    worked(tensors, query) {
      const result = tensorMatrix(tensors[sum.symbol]).at(query, 0);
      return workedSum(context, parts(tensors), query, result, normsSum);
    },
  };
}

/** @type {(context: Context, sublayer: Sublayer) => Step} */
export function feedForward(context, { input, projected }) {
  const { activation, gated } = context.model.mechanisms;
  const up = [context.model.sizes.d_model, blockOf(context).d_ff];
  const pre = value("U", gated ? "The gate" : "Widened", siteOf(context, "ffn.pre"));
  const post = value("G", gated ? "Gated" : `After ${activation}`, siteOf(context, "ffn.post"));
  return {
    formulas: [
      `U = ${input.symbol} · W1`,
      `G = ${activation}(U)${gated ? ` ⊙ (${input.symbol} · W3)` : ""}`,
      `${projected.symbol} = G · W2`,
    ],
    about:
      "Each token, on its own, is widened, passed through a nonlinearity and narrowed again." +
      (gated
        ? " Here that result is a gate: it multiplies a second widened copy, cell by cell."
        : ""),
    scope: "layer",
    parameters: ["W1", "W2", "W3"]
      .slice(0, gated ? 3 : 2)
      .map((name) => [name, name === "W2" ? up.toReversed() : up]),
    ...showing(input, pre, post, projected),
    worked({ U, G }, query) {
      const [before, result] = [U, G].map((tensor) => tensorMatrix(tensor).at(query, 0));
      return [
        !gated && {
          label: "In dimension 0",
          left: `${activation}(${formatValue(before)})`,
          result,
        },
      ];
    },
  };
}

/** @type {(first: number, last: number) => string} */
const layersFrom = (first, last) =>
  first === last ? `layer ${first}` : `layers ${first} to ${last}`;

/** @type {(context: Context) => Step} */
export function earlierLayers(context) {
  const [from, to] = [stackInput(context), layerInputs(context)];
  const isFirst = context.layer === 0;
  const streams = to.length > 1 ? "This model has two streams, which both start as X₀. " : "";
  return {
    formulas: isFirst
      ? to.map(({ symbol }) => `${symbol} = X₀`)
      : [`${symbolsOf(to)} = ${layersFrom(0, context.layer - 1)} of X₀`],
    about:
      streams +
      (isFirst
        ? ""
        : "Each layer reads the output of the one before it. Choose another layer above to see its steps."),
    scope: "layer",
    ...showing(from, ...to),
  };
}

/** @type {(context: Context) => Step} */
export function laterLayers(context) {
  const last = context.kind.layers - 1;
  const [from, to] = [layerOutputs(context), layerOutputs(context, last)];
  return {
    formulas: [`${symbolsOf(to)} = ${layersFrom(context.layer + 1, last)} of ${symbolsOf(from)}`],
    about: "The stream goes on through the remaining layers, each with weights of its own.",
    scope: "layer",
    ...showing(...from, ...to),
  };
}
