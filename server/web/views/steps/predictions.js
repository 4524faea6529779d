/** The step after the last layer: what the model predicts, and what earlier layers would have. */
import { call } from "../../api/client.js";
import { predictionBars } from "../../charts/bars.js";
import { forwardRequest, rivalLabels } from "../../model/input.js";
import { lastKind } from "../../model/kinds.js";
import { note } from "../../ui/controls.js";
import { html } from "../../ui/dom.js";
import { formatPercent } from "../../ui/format.js";

/** @import { Prediction } from "../../api/types.js" */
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
 * @param {Context} context
 * @param {Input} input
 * @param {number} position
 * @returns {Promise<Shown>}
 */
async function showPredictions({ model, signal }, input, position) {
  if (!model.results.includes("predictions")) {
    return { content: [note("This checkpoint has no head that predicts tokens or classes.")] };
  }
  const { select } = lastKind(model);
  const request = forwardRequest({
    ...input.fields,
    return: ["predictions", "logit_lens"].filter((name) => model.results.includes(name)),
    top_k: 10,
    ...(model.head !== "sequence" && { [select]: { positions: [position] } }),
  });
  const { predictions: likeliest, logit_lens: lens } = await call(request, signal);
  const best = predictionBars("predictions", likeliest.flat(2));
  const panels = [
    html("div", { class: "stack" }, html("h3", {}, "Most probable"), best),
    lens &&
      model.head !== "sequence" &&
      html("div", { class: "stack" }, html("h3", {}, "If it stopped early"), lensTable(lens)),
  ];
  return { request, content: [html("div", { class: "panels" }, panels)] };
}

/** @type {(context: Context) => Step} */
export function predictions({ model }) {
  const subject =
    model.head !== "vocabulary"
      ? "each class"
      : model.architecture === "encoder"
        ? "each token that might stand at this position"
        : "each token that might come next";
  return {
    formulas: ["probabilities = softmax(head(X))"],
    about: `After the last layer, the model's head gives a score to ${subject}.`,
    parameters: model.head ? [["Head", [model.sizes.d_output, model.sizes.outputs]]] : [],
    show: showPredictions,
    follows: "target",
  };
}
