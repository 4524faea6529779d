/** Activation patching: run the contrast, with one place at a time taken from the prompt's run. */
import { tensorValues } from "../../api/tensor.js";
import { forwardRequest, labelsOf } from "../../model/input.js";
import { attentionSite, hasGradients, kindOf, passCost } from "../../model/kinds.js";
import { Matrix } from "../../model/matrix.js";
import { pairFields } from "../../model/score.js";
import { card } from "../../ui/controls.js";
import { html } from "../../ui/dom.js";
import { warning } from "../../ui/feedback.js";
import { counted } from "../../ui/format.js";
import { actions, curlButton, figure } from "../../ui/takeaway.js";
import { attempt, headMap, layerMap } from "./maps.js";

/** @import { Input } from "../../model/input.js" */
/** @import { Question } from "../../model/score.js" */
/** @import { Child } from "../../ui/dom.js" */
/** @import { Context } from "../context.js" */
/** @import { Effects } from "./maps.js" */

/** @typedef {Question & {contrast: Input}} Pair */

/** Up to this many parameters times tokens times places, a sweep takes seconds on a laptop. */
const MOST_EXACT = 5e11;
const QUANTITY = "Change in the contrast's score";

export const BY_HEAD = {
  id: "head-patching",
  title: "Patching by head",
  about:
    "The contrast runs with one head's result taken from the prompt. Where the score moves towards the prompt's, that head matters, directly or through later ones.",
};
export const BY_POSITION = {
  id: "position-patching",
  title: "Patching by layer and position",
  about:
    "The same, with the stream that one layer's attention reads, at one token. This shows how the difference between the prompts travels towards the answer.",
};

/**
 * The user's choice, or else exact where that is affordable.
 * @param {Context} context
 * @param {Input} input
 */
export function patchingMethod({ state, model, kind }, input) {
  if (!hasGradients(model)) return "exact";
  if (["exact", "gradient"].includes(state.patching)) return state.patching;
  const places = kind.layers * Math.max(kind.heads, input[kind.queries].tokens.length);
  return passCost(model, input) * places > MOST_EXACT ? "gradient" : "exact";
}

/**
 * Both prompts' tokens, position over position.
 * @param {string[][]} rows
 */
function alignment(rows) {
  const longer = rows[0].length > rows[1].length ? rows[0] : rows[1];
  const columns = longer.map((_, i) => {
    const pair = rows.map((row) => html("span", {}, row[i] ?? "\u00a0"));
    return html("li", { class: rows[0][i] === rows[1][i] ? "chip" : "chip unlike" }, pair);
  });
  return html("ol", { id: "alignment", class: "chips" }, columns);
}

/**
 * A card that says why these prompts cannot be patched, or null if they can.
 * @param {Question} question
 */
export function patchingObstacle({ input, contrast }) {
  const heading = { id: "no-patching", title: "Patching needs a contrast" };
  const ids = (/** @type {Input} */ { source }) => source.tokens.map(({ id }) => id).join();
  if (!contrast || ids(contrast) === ids(input)) {
    const about = `${contrast ? "The model reads both prompts alike. " : ""}Type a contrast above: the prompt with a word or two changed, so that the other answer is right.`;
    return card({ ...heading, about });
  }
  const rows = [input, contrast].map(({ source }) => labelsOf(source));
  if (rows[0].length === rows[1].length) return null;
  const why = `The prompt has ${counted(rows[0].length, "token")} and the contrast has ${rows[1].length}. Patching copies from each position to the same one, so they need as many. Change a word where the two rows below fall out of step.`;
  return card({ ...heading, title: "The prompts do not line up" }, warning(why), alignment(rows));
}

/**
 * @param {Context} context
 * @param {Pair} pair
 * @param {typeof BY_HEAD} heading
 * @param {{at: string, over: string[]}} places
 * @param {(effects: Effects) => Child[]} draw
 */
async function sweepCard(context, { input, contrast, attribute }, heading, places, draw) {
  const method = patchingMethod(context, input);
  const sweep = { ...places, op: "copy", from_row: 0, rows: [1], method };
  const request = forwardRequest({ ...pairFields(input, contrast), attribute, sweep, return: [] });
  const isEstimate = method === "gradient";
  const content = await attempt(context, request, (reply) => {
    const [scores, unpatched] = [tensorValues(reply.sweep), tensorValues(reply.score)[1]];
    const { layers } = context.kind;
    const changes = scores.map((score) => score - unpatched);
    return draw({
      id: `${heading.id}-map`,
      subject: `patching of ${places.over}${isEstimate ? ", estimated from gradients" : ""}`,
      quantity: QUANTITY,
      matrix: new Matrix(layers, scores.length / layers, changes),
    });
  });
  const caveat = " These are estimates from one gradient, which misjudges large changes.";
  const copy = curlButton(request, "has the scores, not their changes");
  const about = heading.about + (isEstimate ? caveat : "");
  return card({ ...heading, about, actions: actions(copy) }, content);
}

/**
 * @param {Context} context
 * @param {Pair} pair
 */
export function patchHeads(context, pair) {
  const places = { at: attentionSite(context.kind, "*", "z"), over: ["heads"] };
  return sweepCard(context, pair, BY_HEAD, places, (effects) => headMap(context, pair, effects));
}

/**
 * @param {Context} given
 * @param {Pair} pair
 */
export function patchPositions(given, pair) {
  // Cross-attention reads the difference from the encoder's stream.
  const context =
    given.kind.id === "cross" ? { ...given, kind: kindOf(given.model, "self") } : given;
  const { stack, queries } = context.kind;
  const places = { at: `${stack}layers.*.resid_pre`, over: ["positions"] };
  const [own, other] = [pair.input, pair.contrast].map((input) => labelsOf(input[queries]));
  const labels = own.map((label, i) => (label === other[i] ? label : `${label} / ${other[i]}`));
  return sweepCard(context, pair, BY_POSITION, places, (effects) => [
    figure(
      QUANTITY,
      layerMap(context, pair, effects, {
        columnLabels: labels,
        columnTitle: context.kind.keyTitle.replace("Key", "Token"),
        nameCell: ({ row, column }) => `Into layer ${row}, at ${column}: ${labels[column]}`,
      }),
    ),
  ]);
}
