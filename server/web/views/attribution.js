/** Attribution: choose one logit, and see how much each token of the input adds to it. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { keyChart } from "../charts/legend.js";
import { passage } from "../charts/passage.js";
import { shareScale } from "../charts/scales.js";
import { shares } from "../charts/shares.js";
import { groupTokens } from "../model/groups.js";
import { forwardRequest, labelsOf, rivalLabels, tokenLabel } from "../model/input.js";
import { hasGradients, lastKind, outputNames, passCost, predictsNext } from "../model/kinds.js";
import { range } from "../model/matrix.js";
import { hasHashing } from "../model/sparsity.js";
import { card, chips, numberField, segmented, statRow, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { reveal, warning } from "../ui/feedback.js";
import { captionOf, formatPercent, formatValue } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import {
  describeGrouping,
  followField,
  following,
  groupingOf,
  hiddenRemark,
  loadInput,
  segmentControls,
  textControls,
} from "./context.js";

/** @import { Attributed, Prediction } from "../api/types.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Context, Grouping } from "./context.js" */

/** @typedef {{method: string, baseline_id?: number, position?: number, id?: number}} Wish */

const INTEGRATED = "integrated_gradients";
/** @type {Record<string, {title: string, about: string}>} */
const METHODS = {
  gradient_x_input: {
    title: "Gradient × input",
    about:
      "How fast the logit would change if each token's vector grew a little. It is quick, but it sees only small changes, and often misses the word that decides or gives it the wrong sign. Check it against integrated gradients before you rely on it.",
  },
  [INTEGRATED]: {
    title: "Integrated gradients",
    about:
      "The logit's change from the baseline to this input, shared out among the tokens. It takes about a hundred passes. Trust it when the error of the sum is small, and remember that another baseline gives other shares.",
  },
};
/** Up to this many parameters times tokens, a hundred passes take a few seconds on a laptop. */
const MOST_INTEGRATED = 2.5e9;
const CANDIDATES = 8;

/**
 * Why the view does not open on integrated gradients, if it does not.
 * @param {Context} context
 * @param {Input} input
 */
function whyNotIntegrate({ model }, input) {
  if (hasHashing(model)) return "Under LSH a logit jumps between buckets, so they may not settle.";
  const isSlow = passCost(model, input) > MOST_INTEGRATED;
  return isSlow ? "They are slow for this model on an input this long." : "";
}

/**
 * The request's `attribute`.
 * @param {Context} context
 * @param {Input} input
 * @returns {Wish}
 */
function readWish(context, input) {
  const { state, model } = context;
  const usual = whyNotIntegrate(context, input) ? "gradient_x_input" : INTEGRATED;
  const method = Object.hasOwn(METHODS, state.method) ? state.method : usual;
  // With no position vectors, a logit jumps near zero vectors, and the integral cannot settle.
  const start = state.baseline || ("pos_embed" in model.activations ? "zero" : "0");
  const isChosen = model.head !== "span" || state.follow in input.target.tokens;
  return {
    method,
    ...(method === INTEGRATED && start !== "zero" && { baseline_id: Number(start) || 0 }),
    ...(model.head !== "sequence" &&
      isChosen && { position: following(context, input, "target").position }),
    ...(Number.isInteger(state.output) &&
      state.output >= 0 &&
      state.output < model.sizes.outputs && { id: state.output }),
  };
}

/**
 * @param {Context} context
 * @param {Wish} wish
 */
function controls(context, { method, baseline_id: start }) {
  const { update } = context;
  /** @type {[string, string][]} */
  const methods = Object.entries(METHODS).map(([name, { title }]) => [name, title]);
  return toolbar(
    segmented("method", "Method", methods, method, (name) => update({ method: name })),
    method === INTEGRATED &&
      toggle("from-zero", "Start from zero vectors", start === undefined, (on) =>
        update({ baseline: on ? "zero" : "0" }),
      ),
    start !== undefined &&
      numberField("attribute", "Baseline token id", { value: start, min: 0, step: 1 }, (id) =>
        update({ baseline: String(id) }),
      ),
    segmentControls(context),
    textControls(context),
  );
}

/**
 * The outputs on offer, with the one being explained among them.
 * @param {Context} context
 * @param {Attributed} said
 * @param {Prediction[] | undefined} predictions
 */
function candidates({ model }, said, predictions) {
  const names = outputNames(model);
  /** @type {{id: number, label: string | null, prob?: number}[]} */
  const likely =
    predictions ?? range(model.sizes.outputs).map((id) => ({ id, label: names?.[id] ?? null }));
  const offered = likely.some(({ id }) => id === said.id) ? likely : [...likely, said];
  return rivalLabels(offered).map((label, i) => {
    const { id, prob } = /** @type {typeof likely} */ (offered)[i];
    return { id, text: prob === undefined ? label : `${label} · ${formatPercent(prob)}` };
  });
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {any} reply
 */
function question(context, input, reply) {
  const { model, update } = context;
  /** @type {Attributed} */
  const said = reply.attributed[0];
  const offered = candidates(context, said, reply.predictions?.flat(2));
  /** @type {Context["update"]} */
  const ask = (change) => update(change).then(() => reveal("answer"));
  const field = followField(input, "target");
  return card(
    { id: "question", title: "Choose a logit" },
    said.position !== undefined &&
      chips(
        "explained",
        predictsNext(model) ? "The prediction after" : "The prediction at",
        labelsOf(input.target),
        (i) => i === said.position,
        (i) => ask({ [field]: i, ...(model.head !== "span" && { output: -1 }) }),
      ),
    chips(
      "output",
      model.head === "vocabulary" ? "Token" : "Output",
      offered.map(({ text }) => text),
      (i) => offered[i].id === said.id,
      (i) => ask({ output: offered[i].id }),
    ),
  );
}

/**
 * @param {Attributed} said
 * @param {Float32Array} values
 */
function totals({ logit, baseline_logit: baseline, gap, steps }, values) {
  const sum = values.reduce((a, b) => a + b);
  /** @type {[string, string, number | undefined, string][]} */
  const facts = [
    ["logit", "Logit", logit, "The model's score for this output, before the softmax"],
    ["baseline", "Baseline's logit", baseline, "The same, with the baseline for every token"],
    ["sum", "Sum of shares", sum, "Of all tokens, hidden or not"],
    ["gap", "Error of the sum", gap, "How far the sum exceeds the change in the logit"],
    ["steps", "Steps", steps, "The points computed between the baseline and the input"],
  ];
  return statRow(
    facts.flatMap(([name, title, value, about]) =>
      value === undefined
        ? []
        : { name, title, about, value: name === "steps" ? String(value) : formatValue(value) },
    ),
  );
}

/**
 * What the page offers when the integral does not settle.
 * @param {Context} context
 * @param {Wish} wish
 */
function unsettled({ model }, wish) {
  const baseline =
    wish.baseline_id === undefined
      ? "Switch off “Start from zero vectors”"
      : "Try another baseline";
  const cure = hasHashing(model) ? "Use" : `${baseline}, or use`;
  return warning(
    `The integral did not settle, so do not rely on these shares. ${cure} gradient × input.`,
  );
}

/**
 * @param {Input} input
 * @param {Grouping} grouping
 * @param {string} description
 * @param {Float32Array} sent  A share for each token.
 */
function pictures({ source }, grouping, description, sent) {
  const groups = groupTokens(source, grouping);
  const values = Float32Array.from(groups, ({ positions }) =>
    positions.reduce((sum, i) => sum + sent[i], 0),
  );
  const scale = shareScale(values);
  const text = source.text !== null && passage(source.text, groups);
  /** @param {number | null} index */
  function follow(index) {
    if (!text) return;
    text.highlight(scale, values, index);
    if (index !== null) text.reveal(index);
  }
  follow(null);
  const bars = shares({
    id: "shares",
    description,
    values,
    labels: groups.map(({ label }) => label),
    positions: groups.map(({ positions }) => positions[0]),
    scale,
    onMove: follow,
  });
  return [
    text && html("div", { class: "passages" }, text.element),
    text && keyChart(scale, false),
    figure(
      grouping.words ? "Each word's share of the logit" : "Each token's share of the logit",
      bars,
    ),
  ];
}

/** @param {Context} context */
export async function attribution(context) {
  const { model, signal } = context;
  if (!model.head) {
    const about = "Attribution explains a logit, and this checkpoint has no head to give one.";
    return context.show(card({ id: "no-head", title: `${model.id} predicts nothing`, about }));
  }
  if (!hasGradients(model)) {
    const about =
      "Attribution needs them, and this server rounds the model to int8. Start it without --quantize, or use Circuits, whose patching needs none.";
    return context.show(card({ id: "no-gradients", title: `${model.id} has no gradients`, about }));
  }
  const input = await loadInput(context);
  const wish = readWish(context, input);
  context.showControls(controls(context, wish));
  const predicts = model.results.includes("predictions");
  const { select } = lastKind(model);
  const request = forwardRequest({
    ...input.fields,
    return: predicts ? ["attribution", "predictions"] : ["attribution"],
    attribute: wish,
    ...(predicts && { top_k: CANDIDATES }),
    ...(predicts && model.head !== "sequence" && { [select]: { positions: [wish.position] } }),
  });
  const reply = await call(request, signal);

  /** @type {Attributed} */
  const said = reply.attributed[0];
  const { title, about } = METHODS[wish.method];
  const grouping = groupingOf(context);
  const excuse = wish.method === INTEGRATED ? "" : ` ${whyNotIntegrate(context, input)}`;
  const subject = `“${tokenLabel(said.label, said.id)}”`;
  const description = captionOf(
    `${model.id}, ${title.toLowerCase()}`,
    `the logit of ${subject}${said.position === undefined ? "" : ` at position ${said.position}`}`,
    wish.baseline_id !== undefined && `from token ${wish.baseline_id}`,
    describeGrouping(grouping),
    said.settled === false && "the integral did not settle",
  );
  const values = tensorMatrix(reply.attribution).row(0);
  const answer = card(
    {
      id: "answer",
      title: `What led to ${subject}`,
      about: about + excuse.trimEnd() + hiddenRemark(grouping),
      actions: actions(
        curlButton(
          request,
          grouping.words && "is token by token",
          grouping.hideSpecial && "has the special tokens",
        ),
      ),
    },
    said.settled === false && unsettled(context, wish),
    pictures(input, grouping, description, values),
    totals(said, values),
  );
  context.show(html("div", { class: "attribution" }, question(context, input, reply), answer));
}
