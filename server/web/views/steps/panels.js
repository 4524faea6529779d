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
import { drawWorked } from "./worked.js";

/** @import { PackedTensor } from "../../api/types.js" */
/** @import { Quantity } from "../../charts/scales.js" */
/** @import { Input } from "../../model/input.js" */
/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Context } from "../context.js" */
/** @import { Value } from "./block.js" */
/** @import { Shown, Step } from "./list.js" */

/**
 * @typedef {object} Panel
 * @property {string} name  Also its chart's id.
 * @property {string} [symbol]  What the formulas call it.
 * @property {string} title
 * @property {Matrix} matrix
 * @property {Quantity} [quantity]  "computed" unless given.
 * @property {"keys"} [rows]  Queries unless given.
 * @property {"keys" | "tokens"} [columns]  Dimensions unless given. "tokens" leaves out a memory.
 * @property {[number, number]} [span]  The columns to point out and to list, if not the first.
 * @property {Matrix} [usual]  The values that set its colour scale, if not all.
 *
 * @typedef {Record<string, PackedTensor>} Tensors
 */

const QUANTITIES = { parameter: "parameter", computed: "computed", weight: "attention" };
const LISTED_VALUES = 5;

/**
 * @param {Tensors} tensors
 * @param {string} name
 * @param {string} symbol
 * @param {string} title
 * @param {Partial<Panel>} [more]
 * @returns {Panel}
 */
export const panel = (tensors, name, symbol, title, more) => ({
  name,
  symbol,
  title,
  matrix: tensorMatrix(tensors[name]),
  ...more,
});

/**
 * The part of a step that fetches these values, by their symbols, and shows them.
 * @param {...Value} values
 */
export const showing = (...values) => ({
  sites: Object.fromEntries(values.map(({ symbol, site }) => [symbol, site])),
  panels: (/** @type {Tensors} */ tensors) =>
    values.map(({ symbol, title }) => panel(tensors, symbol, symbol, title)),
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
  const { name, symbol, title, matrix, span, quantity = "computed" } = shown;
  const side = kind[shown.rows ?? "queries"];
  const rowLabels = labelsOf(input[side]);
  const isFollowed = side === kind.queries;
  const keys = shown.columns === "tokens" ? input[kind.keys] : input[kind.columns];
  const picture = heatmap({
    id: `panel-${name}`,
    description: captionOf(
      `${describePlace(context, step.scope)}, ${title}${symbol ? ` ${symbol}` : ""}`,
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
    span,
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
  const [from, to] = span ?? [0, matrix.columns];
  const first = [...matrix.row(row).subarray(from, to).subarray(0, LISTED_VALUES)];
  const values = first.map((value) =>
    formatValue(quantity === "weight" ? Math.max(value, 0) : value),
  );
  const parts = [from > 0 && "…", ...values, from + values.length < matrix.columns && "…"];
  const listing = `[${parts.filter(Boolean).join(", ")}]`;
  const numbers = html("p", { class: "numbers" }, html("b", {}, rowLabels[row]), " ", listing);
  const element = figure(
    [symbol && html("var", {}, symbol), ...caption(title, quantity, matrix)],
    picture,
    numbers,
  );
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
  const fields = {
    ...input.fields,
    return: [],
    activations: [...new Set(sites.map(([, site]) => site))],
    ...(!step.scope && { [context.kind.select]: { heads: [context.head] } }),
  };
  const request = forwardRequest(fields);
  const [plain, probed] = await Promise.all([
    call(request, context.signal),
    step.probe && call(forwardRequest({ ...fields, ...step.probe }), context.signal),
  ]);
  const tensors = Object.fromEntries(
    sites.flatMap(([name, site]) => [
      [name, plain.activations[site]],
      [`probed_${name}`, probed?.activations[site]],
    ]),
  );
  const panels = (step.panels?.(tensors) ?? []).map(
    (each) => each && drawPanel(context, input, step, each, position),
  );
  const worked = step.worked?.(tensors, position, labelsOf(input[context.kind.keys])) ?? [];
  return { request, content: [...drawWorked(worked), html("div", { class: "panels" }, panels)] };
}
