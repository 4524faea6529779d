/** Fetches a step's activations, and draws each as a heat map with its shape and first numbers. */
import { call } from "../../api/client.js";
import { tensorMatrix } from "../../api/tensor.js";
import { heatmap } from "../../charts/heatmap.js";
import { signedScale, weightScale } from "../../charts/scales.js";
import { activeChanges, describeChanges } from "../../model/changes.js";
import { forwardRequest, labelsOf, placesOf } from "../../model/input.js";
import { html } from "../../ui/dom.js";
import { captionOf, formatShape, formatValue } from "../../ui/format.js";
import { figure } from "../../ui/takeaway.js";
import { describePlace, following } from "../context.js";

/** @import { PackedTensor } from "../../api/types.js" */
/** @import { Quantity } from "../../charts/scales.js" */
/** @import { Input } from "../../model/input.js" */
/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Context } from "../context.js" */
/** @import { Shown, Step } from "./list.js" */

/**
 * @typedef {object} Panel
 * @property {string} name  Also its chart's id.
 * @property {string} title
 * @property {Matrix} matrix
 * @property {Quantity} [quantity]  "computed" unless given.
 * @property {"keys"} [rows]  Queries unless given.
 * @property {"keys" | "tokens"} [columns]  Dimensions unless given. "tokens" leaves out a memory.
 * @property {Matrix} [usual]  The values that set its colour scale, if not all.
 *
 * @typedef {Record<string, PackedTensor>} Tensors
 */

const QUANTITIES = { parameter: "parameter", computed: "computed", weight: "attention" };
const LISTED_VALUES = 5;

/**
 * @param {Tensors} tensors
 * @param {string} name
 * @param {string} title
 * @param {Partial<Panel>} [more]
 * @returns {Panel}
 */
export const panel = (tensors, name, title, more) => ({
  name,
  title,
  matrix: tensorMatrix(tensors[name]),
  ...more,
});

/**
 * @param {Quantity} quantity
 * @param {string} [text]
 */
export const badge = (quantity, text = QUANTITIES[quantity]) =>
  html("span", { class: `badge ${quantity}` }, text);

/**
 * @param {string} title
 * @param {Quantity} quantity
 * @param {Matrix} matrix
 */
export const caption = (title, quantity, { rows, columns }) => [
  title,
  html("span", { class: "shape" }, formatShape([rows, columns])),
  badge(quantity),
];

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Step} step
 * @param {Panel} shown
 * @param {number} position
 */
function drawPanel(context, input, step, shown, position) {
  const { state, kind } = context;
  const { name, title, matrix, quantity = "computed" } = shown;
  const side = kind[shown.rows ?? "queries"];
  const rowLabels = labelsOf(input[side]);
  const isFollowed = side === kind.queries;
  const keys = shown.columns === "tokens" ? input[kind.keys] : input[kind.columns];
  const picture = heatmap({
    id: `panel-${name}`,
    description: captionOf(
      `${describePlace(context, step.scope)}, ${title}`,
      ...describeChanges(
        activeChanges(state, context.model, input).filter(({ what }) => what === "causal"),
        context.model,
      ),
    ),
    matrix,
    scale:
      quantity === "weight"
        ? weightScale(state.linear)
        : {
            ...signedScale(quantity, shown.usual ?? matrix),
            ...(shown.usual && { isClipped: true }),
          },
    rowLabels,
    ...(shown.columns && {
      columnLabels: labelsOf(keys),
      columnPositions: placesOf(keys),
      rowTitle: kind.queryTitle,
      columnTitle: kind.keyTitle,
    }),
    ...(isFollowed && {
      markedRow: position,
      onPick: ({ row }) => following(context, input, side).follow(row),
    }),
  });
  const row = isFollowed ? position : 0;
  const first = [...matrix.row(row).subarray(0, LISTED_VALUES)];
  const values = first.map((value) =>
    formatValue(quantity === "weight" ? Math.max(value, 0) : value),
  );
  const listing = `[${values.join(", ")}${matrix.columns > LISTED_VALUES ? ", …" : ""}]`;
  const numbers = html("p", { class: "numbers" }, html("b", {}, rowLabels[row]), " ", listing);
  const element = figure(caption(title, quantity, matrix), picture, numbers);
  element.classList.toggle("tall", Boolean(shown.columns));
  return element;
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Step} step
 * @param {number} position
 * @returns {Promise<Shown>}
 */
export async function showActivations(context, input, step, position) {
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
    (each) => each && drawPanel(context, input, step, each, position),
  );
  const worked = step.worked && html("p", { class: "worked" }, step.worked(tensors, position));
  return { request, content: [worked, html("div", { class: "panels" }, panels)] };
}
