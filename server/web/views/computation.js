/** Computation: one layer, step by step, with its real numbers. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { predictionBars } from "../charts/bars.js";
import { curves } from "../charts/curves.js";
import { heatmap } from "../charts/heatmap.js";
import { signedScale, weightScale } from "../charts/scales.js";
import {
  columnsOf,
  followedPosition,
  forwardRequest,
  labelsOf,
  placesOf,
  tokenLabel,
} from "../model/input.js";
import { range } from "../model/matrix.js";
import { clampIndex } from "../state.js";
import { card, chips, guardedButton, note, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { formatPercent, formatShape, formatValue } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import {
  causalControl,
  describeCausal,
  describePlace,
  headControls,
  isCausal,
  kindControl,
  loadInput,
} from "./context.js";
import { hasLearnedPositions, STEPS } from "./steps.js";

/** @import { ApiRequest, Prediction } from "../api/types.js" */
/** @import { Quantity } from "../charts/scales.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { State } from "../state.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Context } from "./context.js" */
/** @import { Panel, Step } from "./steps.js" */

/** @typedef {{request?: ApiRequest, content: Child[]}} Shown */

const QUANTITIES = { parameter: "parameter", computed: "computed", weight: "attention" };
const PLOTTED_POSITIONS = 64;
/** With more waves than pixels, the picture would show moiré instead. */
const MOST_WAVES = 96;
const LISTED_VALUES = 5;

/**
 * @param {Quantity} quantity
 * @param {string} [text]
 */
const badge = (quantity, text = QUANTITIES[quantity]) =>
  html("span", { class: `badge ${quantity}` }, text);

/**
 * @param {string} title
 * @param {Quantity} quantity
 * @param {Matrix} matrix
 */
const caption = (title, quantity, { rows, columns }) => [
  title,
  html("span", { class: "shape" }, formatShape([rows, columns])),
  badge(quantity),
];

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Step} step
 * @param {Panel} panel
 * @param {number} position
 */
function drawPanel(context, input, step, panel, position) {
  const { state, kind, update } = context;
  const { name, title, matrix, quantity = "computed" } = panel;
  const side = kind[panel.rows ?? "queries"];
  const rowLabels = labelsOf(input[side]);
  const isFollowed = side === kind.queries;
  const keys = panel.columns === "tokens" ? input[kind.keys] : columnsOf(input, kind);
  const picture = heatmap({
    id: `panel-${name}`,
    description: [`${describePlace(context, step.scope)}, ${title}`, describeCausal(context)]
      .filter(Boolean)
      .join("; "),
    matrix,
    scale:
      quantity === "weight"
        ? weightScale(state.linear)
        : {
            ...signedScale(quantity, panel.usual ?? matrix),
            ...(panel.usual && { isClipped: true }),
          },
    rowLabels,
    ...(panel.columns && {
      columnLabels: labelsOf(keys),
      columnPositions: placesOf(keys),
      rowTitle: kind.queryTitle,
      columnTitle: kind.keyTitle,
    }),
    ...(isFollowed && { markedRow: position, onPick: ({ row }) => update({ position: row }) }),
  });
  const row = isFollowed ? position : 0;
  const first = [...matrix.row(row).subarray(0, LISTED_VALUES)];
  const values = first.map((value) =>
    formatValue(quantity === "weight" ? Math.max(value, 0) : value),
  );
  const listing = `[${values.join(", ")}${matrix.columns > LISTED_VALUES ? ", …" : ""}]`;
  const numbers = html("p", { class: "numbers" }, html("b", {}, rowLabels[row]), " ", listing);
  const element = figure(caption(title, quantity, matrix), picture, numbers);
  element.classList.toggle("tall", Boolean(panel.columns));
  return element;
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Step} step
 * @param {number} position
 * @returns {Promise<Shown>}
 */
async function showActivations(context, input, step, position) {
  const sites = Object.entries(step.sites ?? {});
  const request = forwardRequest({
    ...input.fields,
    return: [],
    activations: sites.map(([, site]) => site),
    ...(!step.scope && { [context.kind.select]: { heads: [context.head] } }),
  });
  const { activations } = await call(request, context.signal);
  const tensors = Object.fromEntries(sites.map(([name, site]) => [name, activations[site]]));
  const panels = (step.panels?.(tensors) ?? []).map(
    (panel) => panel && drawPanel(context, input, step, panel, position),
  );
  const worked = step.worked && html("p", { class: "worked" }, step.worked(tensors, position));
  return { request, content: [worked, html("div", { class: "panels" }, panels)] };
}

/**
 * @param {string} id
 * @param {string} title
 * @param {"computed" | "parameter"} quantity
 * @param {Matrix} matrix
 * @param {string} [description]
 */
function drawPositions(id, title, quantity, matrix, description = title) {
  const rowLabels = range(matrix.rows).map(String);
  const scale = signedScale(quantity, matrix);
  const picture = heatmap({
    id,
    description,
    matrix,
    scale,
    rowLabels,
    rowPositions: false,
    rowTitle: "Position",
  });
  const evenAt = (/** @type {number} */ share) => 2 * Math.floor((share * matrix.columns) / 2);
  const columns = [...new Set([0.125, 0.25, 0.375, 0.5].map(evenAt))];
  return html(
    "div",
    { class: "stack" },
    figure(caption(title, quantity, matrix), picture),
    figure("Single dimensions", curves(description, matrix, columns, "position")),
  );
}

/**
 * @param {Context} context
 * @returns {Promise<Shown>}
 */
async function showPositions(context) {
  const { model, kind, signal } = context;
  const length = Math.min(PLOTTED_POSITIONS, model.limits.max_tokens ?? Infinity);
  const width = Math.min(model.sizes.d_model, MOST_WAVES);
  const body = { length, d_model: width, encoding: "base64" };
  const request = { path: "v1/positional-encoding", body };
  const tokens = new Array(length).fill(0);
  const site = `${kind.stack}pos_embed`;
  const input = kind.stack ? { tokens: [0], target_tokens: tokens } : { tokens };
  const ownRequest = forwardRequest({ model: model.id, ...input, return: [], activations: [site] });
  const [waves, own] = await Promise.all([
    call(request, signal),
    site in model.activations && call(ownRequest, signal),
  ]);
  const isLearned = hasLearnedPositions(model);
  const title = isLearned ? "Learned positions" : "This model's waves";
  const panels = [
    drawPositions(
      "panel-waves",
      `Sinusoids for D = ${width}`,
      "computed",
      tensorMatrix(waves.output),
    ),
    own &&
      drawPositions(
        "panel-own",
        title,
        isLearned ? "parameter" : "computed",
        tensorMatrix(own.activations[site]),
        `${describePlace(context, "stack")}, ${title}`,
      ),
  ];
  return { request, content: [html("div", { class: "panels" }, panels)] };
}

/** @param {Prediction[][][][]} lens  By layer, row, position and rank. */
function lensTable(lens) {
  /** @param {Prediction} prediction */
  const cell = ({ id, label, prob }) =>
    html("td", {}, tokenLabel(label, id), " ", html("small", {}, formatPercent(prob)));
  const rows = lens.map(([[best]], layer) =>
    html("tr", {}, html("th", { scope: "row" }, `Layer ${layer}`), best.slice(0, 3).map(cell)),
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
  const select = input.target === input.source ? "select" : "target_select";
  const request = forwardRequest({
    ...input.fields,
    return: ["predictions", "logit_lens"].filter((name) => model.results.includes(name)),
    top_k: 10,
    ...(model.head !== "sequence" && { [select]: { positions: [position] } }),
  });
  const { predictions, logit_lens: lens } = await call(request, signal);
  const best = predictionBars("predictions", predictions.flat(2));
  const panels = [
    html("div", { class: "stack" }, html("h3", {}, "Most probable"), best),
    lens &&
      model.head !== "sequence" &&
      html("div", { class: "stack" }, html("h3", {}, "If it stopped early"), lensTable(lens)),
  ];
  return { request, content: [html("div", { class: "panels" }, panels)] };
}

/** @param {State} state */
const stepIndex = ({ step }) =>
  Math.max(
    STEPS.findIndex(({ id }) => id === step),
    0,
  );

/**
 * @param {Context} context
 * @param {number} current
 */
function stepList({ update }, current) {
  const items = STEPS.map(({ id, title }, i) => {
    const attributes = { id: `step-${id}`, "aria-current": i === current && "step" };
    return html(
      "li",
      {},
      html("button", { ...attributes, onclick: () => update({ step: id }) }, title),
    );
  });
  return html("nav", { class: "steps", "aria-label": "Steps" }, html("ol", {}, items));
}

/**
 * @param {Context} context
 * @param {number} current
 */
function pager({ update }, current) {
  /** @type {(id: string, text: string, by: number) => HTMLElement} */
  const button = (id, text, by) =>
    guardedButton(id, text, current + by in STEPS, () =>
      update((now) => ({ step: STEPS[clampIndex(stepIndex(now) + by, STEPS.length)].id })),
    );
  return [button("back", "← Back", -1), button("next", "Next →", 1)];
}

/** @param {Context} context */
export async function computation(context) {
  const { state, kind, update } = context;
  const current = stepIndex(state);
  const { id, title, describe } = STEPS[current];
  const step = describe(context);
  const typed = await loadInput(context);
  const causal = isCausal(context);
  const masks = causal !== kind.causal && { [kind.masks]: { causal } };
  const input = { ...typed, fields: { ...typed.fields, ...masks } };
  const followed = input[id === "predictions" ? "target" : kind.queries];
  const position = followedPosition(context.model, followed, state.position);
  const { request, content } = await (id === "positions"
    ? showPositions(context)
    : id === "predictions"
      ? showPredictions(context, input, position)
      : showActivations(context, input, step, position));

  const parameters = (step.parameters ?? []).map(([name, shape]) =>
    badge("parameter", `${name}: ${formatShape(shape)}`),
  );
  const formulas = step.formula.split(/ {4}/).map((formula) => html("span", {}, formula));
  const detail = card(
    {
      id: "step",
      title: `${current + 1}. ${title}`,
      about: step.about,
      actions: actions(request && curlButton(request), pager(context, current)),
    },
    html(
      "p",
      { class: "formula" },
      formulas,
      parameters,
      parameters.length > 0 && html("small", { class: "note" }, "and any biases"),
    ),
    id !== "positions" &&
      chips(
        "follow",
        "Follow a token",
        labelsOf(followed),
        (i) => i === position,
        (i) => update({ position: i }),
      ),
    content,
  );
  const key = html(
    "p",
    { class: "quantities" },
    badge("parameter", "parameter: learned, the same for any input"),
    badge("computed", "computed from the input"),
    badge("weight", "attention weight"),
  );
  context.show(
    toolbar(kindControl(context), headControls(context), causalControl(context), key),
    html("div", { class: "computation" }, stepList(context, current), detail),
  );
}
