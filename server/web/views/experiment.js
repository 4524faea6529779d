/** Experiment: change the masks or switch heads off, and compare with the untouched model. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { bars, predictionBars } from "../charts/bars.js";
import { headGrid } from "../charts/headgrid.js";
import { heatmap } from "../charts/heatmap.js";
import { weightScale } from "../charts/scales.js";
import { columnsOf, followedPosition, forwardRequest, labelsOf, placesOf } from "../model/input.js";
import { attentionSite, predictsNext } from "../model/kinds.js";
import { markBlocked, range, rowDistances } from "../model/matrix.js";
import { NO_EXPERIMENT, toggling } from "../state.js";
import { card, chips, guardedButton, menu, note, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { showWarnings } from "../ui/feedback.js";
import { captionOf, counted, formatValue } from "../ui/format.js";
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
import { selfTest } from "./selftest.js";

/** @import { Body } from "../api/types.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { Context } from "./context.js" */

/** @typedef {{causal: boolean, padding: number[][], blocked: number[][], off: number[][]}} Changes */

/** A caption lists this many changes of a kind, and counts the rest. */
const MOST_LISTED = 8;

/**
 * Reads items such as "3-1", dropping those that the input has since outgrown.
 * @param {string[]} items
 * @param {...number} limits
 */
function indicesWithin(items, ...limits) {
  /** @param {number[]} parts */
  const fits = (parts) =>
    parts.length === limits.length && parts.every((n, i) => Number.isInteger(n) && n < limits[i]);
  return items.map((item) => item.split("-").map(Number)).filter(fits);
}

/**
 * @param {Context} context
 * @param {Input} input
 * @returns {Changes}
 */
function readChanges(context, input) {
  const { state, model, kind } = context;
  const [queries, keys] = [kind.queries, kind.keys].map((side) => input[side].tokens.length);
  return {
    causal: isCausal(context),
    padding: indicesWithin(state.padding, keys),
    blocked: indicesWithin(state.blocked, queries, columnsOf(input, kind).tokens.length),
    off: indicesWithin(state.off, kind.layers, model.sizes.heads),
  };
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Changes} changes
 * @returns {Body}
 */
function changeFields({ kind }, input, { causal, padding, blocked, off }) {
  const noKeys = () => columnsOf(input, kind).tokens.map(() => 0);
  /** @type {{causal?: boolean, padding?: number[], blocked?: number[][]}} */
  const masks = causal === kind.causal ? {} : { causal };
  for (const [key] of padding) (masks.padding ??= input[kind.keys].tokens.map(() => 0))[key] = 1;
  for (const [query, key] of blocked) {
    (masks.blocked ??= input[kind.queries].tokens.map(noKeys))[query][key] = 1;
  }
  const edits = off.map(([layer, head]) => ({
    at: attentionSite(kind, layer, "z"),
    op: "zero",
    heads: [head],
  }));
  return {
    ...(Object.keys(masks).length > 0 && { [kind.masks]: masks }),
    ...(edits.length > 0 && { edits }),
  };
}

/**
 * @param {Context} context
 * @param {Changes} changes
 */
function summarizeChanges(context, { padding, blocked, off }) {
  const parts = [
    describeCausal(context),
    padding.length > 0 && `${counted(padding.length, "token")} as padding`,
    blocked.length > 0 && `${counted(blocked.length, "cell")} blocked`,
    off.length > 0 && `${counted(off.length, "head")} off`,
  ];
  return parts.filter(Boolean).join(", ");
}

/**
 * The caption of the saved picture.
 * @param {Context} context
 * @param {Changes} changes
 */
function describeExperiment(context, { padding, blocked, off }) {
  /** @type {(title: string, items: string[]) => string | false} */
  const list = (title, items) =>
    items.length > 0 &&
    `${title} ${items.slice(0, MOST_LISTED).join(", ")}` +
      (items.length > MOST_LISTED ? ` and ${items.length - MOST_LISTED} more` : "");
  return captionOf(
    describePlace(context),
    describeCausal(context),
    list("padding at", padding.map(String)),
    list(
      "blocked",
      blocked.map(([query, key]) => `${query} → ${key}`),
    ),
    list(
      "switched off",
      off.map(([layer, head]) => `L${layer} H${head}`),
    ),
  );
}

/** @param {Context} context */
function headSwitches({ state, model, kind, update }) {
  const grid = headGrid(kind.layers, model.sizes.heads, (layer, head) =>
    html("button", {
      id: `off-${layer}-${head}`,
      class: "head-switch",
      title: `Layer ${layer}, head ${head}`,
      "aria-label": `Switch off layer ${layer}, head ${head}`,
      "aria-pressed": String(state.off.includes(`${layer}-${head}`)),
      onclick: () => update(toggling("off", `${layer}-${head}`)),
    }),
  );
  const label = html("span", { class: "label" }, "Switch heads off (layers down, heads across)");
  return html("div", { class: "field switches" }, label, grid);
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Changes} changes
 * @param {Matrix} weights
 */
function workbench(context, input, changes, weights) {
  const { state, kind, update } = context;
  const keyLabels = labelsOf(input[kind.keys]);
  const picture = heatmap({
    id: "experiment-map",
    description: describeExperiment(context, changes),
    matrix: weights,
    scale: weightScale(state.linear),
    rowLabels: labelsOf(input[kind.queries]),
    columnLabels: labelsOf(columnsOf(input, kind)),
    columnPositions: placesOf(columnsOf(input, kind)),
    rowTitle: kind.queryTitle,
    columnTitle: kind.keyTitle,
    onPick: ({ row, column }) => update(toggling("blocked", `${row}-${column}`)),
  });
  return [
    chips(
      "padding",
      "Mark as padding",
      keyLabels,
      (i) => state.padding.includes(String(i)),
      (i) => update(toggling("padding", String(i))),
    ),
    figure("Click a cell to block it", picture),
    headSwitches(context),
  ];
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {any} before  The untouched model's reply.
 * @param {any} after
 */
function effects({ state, model, update }, input, before, after) {
  const labels = labelsOf(input.target);
  const moved = rowDistances(tensorMatrix(before.output), tensorMatrix(after.output));
  const items = labels.map((label, i) => ({ label, value: moved[i] }));
  const outputs = [
    html("h3", {}, "How far each token's output moved"),
    bars("moved", items, Math.max(...moved), formatValue),
    note("The Euclidean distance between its last vector before and after."),
  ];
  if (!before.predictions) return outputs;

  const position = followedPosition(model, input.target, state.position);
  const isPerToken = model.head !== "sequence";
  /** @type {(title: string, reply: any) => HTMLElement} */
  const column = (title, { predictions: [row] }) =>
    html(
      "div",
      { class: "stack" },
      html("h3", {}, title),
      predictionBars(title.toLowerCase(), isPerToken ? row[position] : row),
    );
  /** @type {[number, string][]} */
  const places = range(labels.length).map((i) => [i, `${i}: ${labels[i]}`]);
  const title = predictsNext(model) ? "Predictions after" : "Predictions at";
  return [
    isPerToken && menu("position", title, places, position, (i) => update({ position: i })),
    html("div", { class: "pair" }, column("Before", before), column("After", after)),
    ...outputs,
  ];
}

/** @param {Context} context */
export async function experiment(context) {
  const { model, kind, layer, head, signal, update } = context;
  const input = await loadInput(context);
  const changes = readChanges(context, input);
  const sites = ["pattern", "scores"].map((point) => attentionSite(kind, layer, point));
  const untouched = {
    ...input.fields,
    return: ["output", "predictions"].filter((name) => model.results.includes(name)),
    activations: sites,
    [kind.select]: { heads: [head] },
  };
  const request = forwardRequest({ ...untouched, ...changeFields(context, input, changes) });
  const before = await call(forwardRequest(untouched), signal);
  const [after, test] = await Promise.all([call(request, signal), selfTest(context, input)]);
  const [pattern, scores] = sites.map((site) => tensorMatrix(after.activations[site]));

  const summary = summarizeChanges(context, changes);

  const reset = guardedButton("reset", "Reset", summary !== "", () => update(NO_EXPERIMENT));
  const cause = {
    id: "workbench",
    title: "Change something",
    about:
      "Masks apply in every layer and head. A head that is off still attends, but adds nothing." +
      (kind.id === "cross"
        ? " A row is named after the token that it reads, and writes the next."
        : ""),
    actions: actions(curlButton(request), reset),
  };
  const effect = {
    id: "effects",
    title: "See what changed",
    about: summary ? `With ${summary}.` : "Nothing is changed yet, so before and after agree.",
  };
  context.show(
    toolbar(kindControl(context), headControls(context), causalControl(context)),
    html(
      "div",
      { class: "experiment" },
      card(cause, workbench(context, input, changes, markBlocked(pattern, scores))),
      card(effect, effects(context, input, before, after)),
    ),
    test,
  );
  showWarnings(after.warnings);
}
