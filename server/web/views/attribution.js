/** Attribution: choose one logit, and see how much each token of the input adds to it. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { keyChart } from "../charts/legend.js";
import { passage } from "../charts/passage.js";
import { shareScale } from "../charts/scales.js";
import { shares } from "../charts/shares.js";
import { groupTokens } from "../model/groups.js";
import {
  followedPosition,
  forwardRequest,
  labelsOf,
  rivalLabels,
  tokenLabel,
} from "../model/input.js";
import { lastKind, predictsNext } from "../model/kinds.js";
import { range } from "../model/matrix.js";
import { hasHashing } from "../model/sparsity.js";
import { card, chips, numberField, segmented, statRow, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { showWarnings } from "../ui/feedback.js";
import { captionOf, formatPercent, formatValue } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { hiddenRemark, loadInput, segmentControls, textControls } from "./context.js";

/** @import { Attributed, Prediction } from "../api/types.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Context } from "./context.js" */

/** @typedef {{method: string, baseline_id?: number, position?: number, id?: number}} Wish */

const INTEGRATED = "integrated_gradients";
/** @type {Record<string, {title: string, about: string}>} */
const METHODS = {
  gradient_x_input: {
    title: "Gradient × input",
    about:
      "How fast the logit would change if each token's vector grew a little. These shares need not sum to the logit.",
  },
  [INTEGRATED]: {
    title: "Integrated gradients",
    about: "The logit's change from the baseline to this input, shared out among the tokens.",
  },
};
/** In a model up to this size, a hundred passes still keep up with typing. */
const FEW_PARAMETERS = 10e6;
const CANDIDATES = 8;

/**
 * The request's `attribute`.
 * @param {Context} context
 * @param {Input} input
 * @returns {Wish}
 */
function readWish({ state, model }, { target }) {
  // Under LSH a logit jumps as tokens change buckets, and the integral cannot settle.
  const canIntegrate = model.sizes.parameters <= FEW_PARAMETERS && !hasHashing(model);
  const usual = canIntegrate ? INTEGRATED : "gradient_x_input";
  const method = Object.hasOwn(METHODS, state.method) ? state.method : usual;
  // With no position vectors, a logit jumps near zero vectors, and the integral cannot settle.
  const start = state.baseline || ("pos_embed" in model.activations ? "zero" : "0");
  const isChosen = model.head === "span" ? state.position in target.tokens : true;
  return {
    method,
    ...(method === INTEGRATED && start !== "zero" && { baseline_id: Number(start) || 0 }),
    ...(model.head !== "sequence" &&
      isChosen && { position: followedPosition(model, target, state.position) }),
    ...(Number.isInteger(state.output) &&
      state.output >= 0 &&
      state.output < model.sizes.outputs && { id: state.output }),
  };
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Wish} wish
 */
function controls(context, input, { method, baseline_id: start }) {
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
    textControls(context, input),
  );
}

/**
 * The outputs on offer, with the one being explained among them.
 * @param {Context} context
 * @param {Attributed} said
 * @param {Prediction[] | undefined} predictions
 */
function candidates({ model }, said, predictions) {
  const names = model.head === "span" ? ["start", "end"] : model.labels;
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
  return card(
    { id: "question", title: "Choose a logit" },
    said.position !== undefined &&
      chips(
        "explained",
        predictsNext(model) ? "The prediction after" : "The prediction at",
        labelsOf(input.target),
        (i) => i === said.position,
        (i) => update({ position: i, ...(model.head !== "span" && { output: -1 }) }),
      ),
    chips(
      "output",
      model.head === "vocabulary" ? "Token" : "Output",
      offered.map(({ text }) => text),
      (i) => offered[i].id === said.id,
      (i) => update({ output: offered[i].id }),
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
 * @param {Context} context
 * @param {Input} input
 * @param {string} description
 * @param {Float32Array} sent  A share for each token.
 */
function pictures({ state }, { source }, description, sent) {
  const groups = groupTokens(source, state);
  const values = Float32Array.from(groups, ({ positions }) =>
    positions.reduce((sum, i) => sum + sent[i], 0),
  );
  const scale = shareScale(values);
  const text = source.text !== null && passage(source.text, groups, scale);
  /** @param {number | null} index */
  function follow(index) {
    if (!text) return;
    text.highlight(values, index);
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
      state.words && text ? "Each word's share of the logit" : "Each token's share of the logit",
      bars,
    ),
  ];
}

/** @param {Context} context */
export async function attribution(context) {
  const { model, signal } = context;
  if (!model.results.includes("attribution")) {
    const about = "Attribution explains a logit, and this checkpoint has no head to give one.";
    return context.show(card({ id: "no-head", title: `${model.id} predicts nothing`, about }));
  }
  const input = await loadInput(context);
  const wish = readWish(context, input);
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
  const subject = `“${tokenLabel(said.label, said.id)}”`;
  const description = captionOf(
    `${model.id}, ${title.toLowerCase()}`,
    `the logit of ${subject}${said.position === undefined ? "" : ` at position ${said.position}`}`,
    wish.baseline_id !== undefined && `from token ${wish.baseline_id}`,
    said.settled === false && "the integral did not settle",
  );
  const values = tensorMatrix(reply.attribution).row(0);
  const answer = card(
    {
      id: "answer",
      title: `What led to ${subject}`,
      about: about + hiddenRemark(context, input),
      actions: actions(curlButton(request)),
    },
    pictures(context, input, description, values),
    totals(said, values),
  );
  context.show(
    controls(context, input, wish),
    html("div", { class: "attribution" }, question(context, input, reply), answer),
  );
  showWarnings(reply.warnings);
}
