/** A stack's last step: what the model predicts and earlier layers would have, or the encoder's output. */
import { call } from "../../api/client.js";
import { tensorValues } from "../../api/tensor.js";
import { predictionBars } from "../../charts/bars.js";
import { forwardRequest, rivalLabels } from "../../model/input.js";
import { lastKind, outputNames } from "../../model/kinds.js";
import { note, statRow } from "../../ui/controls.js";
import { html } from "../../ui/dom.js";
import { formatPercent, formatValue } from "../../ui/format.js";
import { projectionOf, stackOutput } from "./block.js";
import { symbolsOf } from "./layer.js";
import { panel } from "./panels.js";
import { drawWorked, softmaxShare } from "./worked.js";

/** @import { Model, Prediction } from "../../api/types.js" */
/** @import { Input } from "../../model/input.js" */
/** @import { Context } from "../context.js" */
/** @import { Shown, Step } from "./list.js" */

/** @param {Prediction[][][][]} lens  By layer, row, position and rank. */
function lensTable(lens) {
  /** @param {Prediction[]} best */
  const cells = (best) =>
    rivalLabels(best).map((label, i) =>
      html("td", {}, label, " ", html("small", {}, formatPercent(best[i].prob))),
    );
  const rows = lens.map(([[best]], layer) =>
    html("tr", {}, html("th", { scope: "row" }, `Layer ${layer}`), cells(best.slice(0, 3))),
  );
  return html("table", { class: "lens" }, html("tbody", {}, rows));
}

/**
 * A span's or a regression's logits are its result, and become no probabilities.
 * @param {Model} model
 * @param {Float32Array} logits
 */
const logitRow = (model, logits) =>
  statRow(
    [...logits].map((logit, i) => {
      const name = outputNames(model)?.[i] ?? String(i);
      return { name, title: name, about: "A logit", value: formatValue(logit) };
    }),
  );

/**
 * How the likeliest output's logit becomes its probability. Only the numbers tell whether a
 * classifier's classes compete, in a softmax, or each has a sigmoid of its own.
 * @param {Float32Array} logits
 * @param {Prediction} best
 */
function workOut(logits, best) {
  const soft = softmaxShare(logits, best.id);
  const alone = 1 / (1 + Math.exp(-logits[best.id]));
  const isSigmoid = Math.abs(soft.share - best.prob) > Math.abs(alone - best.prob) + 1e-4;
  const share = isSigmoid ? { left: `1 / (1 + exp(${formatValue(-logits[best.id])}))` } : soft;
  return {
    formula: `probabilities = ${isSigmoid ? "sigmoid" : "softmax"}(logits)`,
    line: { label: `For “${rivalLabels([best])}”`, ...share, result: best.prob },
  };
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {number} position
 * @returns {Promise<Shown>}
 */
async function showPredictions({ model, signal }, input, position) {
  if (!model.head) return { content: [note("This checkpoint has no head.")] };
  const { select } = lastKind(model);
  const fields = {
    ...input.fields,
    ...(model.head !== "sequence" && { [select]: { positions: [position] } }),
  };
  const ofLogits = forwardRequest({ ...fields, return: ["logits"] });
  if (!model.results.includes("predictions")) {
    const { logits } = await call(ofLogits, signal);
    return { request: ofLogits, content: [logitRow(model, tensorValues(logits))] };
  }
  const results = ["predictions", "logit_lens"].filter((name) => model.results.includes(name));
  const request = forwardRequest({ ...fields, return: results, top_k: 10 });
  const [{ predictions: likeliest, logit_lens: lens }, { logits }] = await Promise.all([
    call(request, signal),
    call(ofLogits, signal),
  ]);
  const { formula, line } = workOut(tensorValues(logits), likeliest.flat(2)[0]);
  const best = predictionBars("predictions", likeliest.flat(2));
  const panels = [
    html("div", { class: "stack" }, html("h3", {}, "Most probable"), best),
    lens &&
      model.head !== "sequence" &&
      html("div", { class: "stack" }, html("h3", {}, "If it stopped early"), lensTable(lens)),
  ];
  return {
    request,
    formulas: [formula],
    content: [...drawWorked([line]), html("div", { class: "panels" }, panels)],
  };
}

/** @type {(context: Context) => Step} */
export function predictions(context) {
  const { head, architecture, sizes, mechanisms } = context.model;
  const step = { show: showPredictions, followsNone: !head || head === "sequence" };
  const read =
    symbolsOf(stackOutput(context)) + (projectionOf(context) === "tokens" ? " · Wout" : "");
  if (!head)
    return { ...step, formulas: [`output = ${read}`], about: "That is the model's result." };
  const subject = {
    vocabulary: `each token that might ${architecture === "encoder" ? "stand at this position" : "come next"}`,
    sequence: "each class, from one token's row or the mean of all",
    token: "each class",
    span: "each position as the answer's start, and as its end",
  }[head];
  const cap = mechanisms.logit_soft_cap;
  return {
    ...step,
    formulas: [`logits = ${cap ? `${cap} × tanh(head(${read}) / ${cap})` : `head(${read})`}`],
    about: `The model's head gives a score to ${subject}. It ends in a matrix, and may scale or transform its input first.`,
    parameters: [["Head", [sizes.d_output, sizes.outputs]]],
  };
}

/** @type {(context: Context) => Step} */
export function encoderOutput(context) {
  const [{ symbol, site }] = stackOutput(context);
  return {
    formulas: [`C = ${symbol}`],
    about:
      "The encoder predicts nothing. Every layer of the decoder makes its cross-attention's keys and values from this output. Choose Decoder above to go on.",
    scope: "stack",
    sites: { source: site },
    panels: (tensors) => [panel(tensors, "source", "C", "The encoder's output")],
  };
}
