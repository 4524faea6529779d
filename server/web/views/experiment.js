/** Experiment: change the masks or switch heads off, and compare with the untouched model. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { bars, beforeAndAfter } from "../charts/bars.js";
import { headGrid } from "../charts/headgrid.js";
import { heatmap } from "../charts/heatmap.js";
import { weightScale } from "../charts/scales.js";
import {
  activeChanges,
  changeFields,
  describeChanges,
  placesChanged,
  toggling,
} from "../model/changes.js";
import { forwardRequest, labelsOf, placesOf, tokenLabel } from "../model/input.js";
import { attentionSite, predictsNext } from "../model/kinds.js";
import { markBlocked, range, rowDistances } from "../model/matrix.js";
import { card, chips, guardedButton, menu, note, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { reveal, showWarnings } from "../ui/feedback.js";
import { captionOf, formatPercent, formatValue } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import {
  causalControl,
  describePlace,
  following,
  headControls,
  kindControl,
  loadInput,
} from "./context.js";
import { selfTest } from "./selftest.js";

/** @import { Prediction } from "../api/types.js" */
/** @import { Change } from "../model/changes.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { Context } from "./context.js" */

/**
 * @typedef {object} Effects
 * @property {number[]} moved  How far each token's output moved.
 * @property {Prediction[]} [before]  At the followed token.
 * @property {Prediction[]} [after]
 */

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Change[]} changes
 * @param {Matrix} weights
 */
function workbench(context, input, changes, weights) {
  const { state, model, kind, update } = context;
  /** @type {(what: string, ...at: number[]) => boolean} */
  const isMade = (what, ...at) =>
    placesChanged(changes, kind, what).some((other) => other.join() === at.join());
  /** @type {(what: string, ...at: number[]) => unknown} */
  const flip = (what, ...at) => update(toggling(model, { kind, what, at }));

  const padding = chips(
    "padding",
    "Mark as padding",
    labelsOf(input[kind.keys]),
    (key) => isMade("padding", key),
    (key) => flip("padding", key),
  );
  const picture = heatmap({
    id: "experiment-map",
    description: captionOf(describePlace(context), ...describeChanges(changes, model)),
    matrix: weights,
    scale: weightScale(state.linear),
    rowLabels: labelsOf(input[kind.queries]),
    columnLabels: labelsOf(input[kind.columns]),
    columnPositions: placesOf(input[kind.columns]),
    rowTitle: kind.queryTitle,
    columnTitle: kind.keyTitle,
    crossed: placesChanged(changes, kind, "blocked"),
    onPick: ({ row, column }) => flip("blocked", row, column),
  });
  const switches = headGrid(kind.layers, kind.heads, (layer, head) =>
    html("button", {
      id: `off-${layer}-${head}`,
      class: "head-switch",
      title: `Layer ${layer}, head ${head}`,
      "aria-label": `Switch off layer ${layer}, head ${head}`,
      "aria-pressed": String(isMade("off", layer, head)),
      onclick: () => flip("off", layer, head),
    }),
  );
  const label = html("span", { class: "label" }, "Switch heads off (layers down, heads across)");
  return [
    padding,
    figure("Click a cell to block it", picture),
    html("div", { class: "field switches" }, label, switches),
  ];
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {any[]} replies  Of the untouched model, and of the changed one.
 * @returns {Effects}
 */
function readEffects(context, input, replies) {
  const { position } = following(context, input, "target");
  const [before, after] = replies.map(({ predictions }) =>
    context.model.head === "sequence" ? predictions?.[0] : predictions?.[0][position],
  );
  const moved = rowDistances(tensorMatrix(replies[0].output), tensorMatrix(replies[1].output));
  return { moved, before, after };
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Effects} effects
 */
function comparison(context, input, { moved, before, after }) {
  const { model } = context;
  const labels = labelsOf(input.target);
  const items = labels.map((label, i) => ({ label, value: moved[i] }));
  const outputs = [
    html("h3", {}, "How far each token's output moved"),
    bars("moved", items, Math.max(...moved), formatValue),
    note("The Euclidean distance between its last vector before and after."),
  ];
  if (!before || !after) return outputs;

  const { position, follow } = following(context, input, "target");
  /** @type {[number, string][]} */
  const places = range(labels.length).map((i) => [i, `${i}: ${labels[i]}`]);
  const title = predictsNext(model) ? "Predictions after" : "Predictions at";
  return [
    model.head !== "sequence" && menu("position", title, places, position, follow),
    beforeAndAfter(before, after),
    ...outputs,
  ];
}

/**
 * The effects in a line that stays in sight, for a screen with no room for them beside the changes.
 * @param {Effects} effects
 */
function gist({ moved, before, after }) {
  /** @param {Prediction[]} predictions */
  const best = ([{ id, label, prob }]) => `“${tokenLabel(label, id)}” ${formatPercent(prob)}`;
  const text =
    before && after
      ? `${best(before)} → ${best(after)}`
      : `Outputs moved by up to ${formatValue(Math.max(...moved))}`;
  const more = html("button", { class: "link", onclick: () => reveal("effects") }, "See all");
  return html("p", { id: "gist" }, text, more);
}

/** @param {Context} context */
export async function experiment(context) {
  const { model, kind, layer, head, signal, update } = context;
  context.showControls(
    toolbar(kindControl(context), headControls(context), causalControl(context)),
  );
  const input = await loadInput(context);
  const changes = activeChanges(context.state, model, input);
  const sites = ["pattern", "scores"].map((point) => attentionSite(kind, layer, point));
  const untouched = {
    ...input.fields,
    return: ["output", "predictions"].filter((name) => model.results.includes(name)),
    activations: sites,
    [kind.select]: { heads: [head] },
  };
  const request = forwardRequest({ ...untouched, ...changeFields(changes, model, input) });
  const before = await call(forwardRequest(untouched), signal);
  const [after, test] = await Promise.all([call(request, signal), selfTest(context, input)]);
  const [pattern, scores] = sites.map((site) => tensorMatrix(after.activations[site]));
  const effects = readEffects(context, input, [before, after]);

  const isChanged = changes.length > 0;
  const reset = guardedButton("reset", "Reset", isChanged, () => update({ changes: [] }));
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
    about: isChanged
      ? `The changes: ${describeChanges(changes, model).join("; ")}.`
      : "Nothing is changed yet, so before and after agree.",
  };
  const weights = markBlocked(pattern, scores);
  context.show(
    html(
      "div",
      { class: "experiment" },
      card(cause, workbench(context, input, changes, weights), isChanged && gist(effects)),
      card(effect, comparison(context, input, effects)),
    ),
    test,
  );
  /** @type {string[]} */
  const warnings = after.warnings ?? [];
  showWarnings(warnings.filter((text) => !before.warnings?.includes(text)));
}
