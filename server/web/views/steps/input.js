/** The steps before the first layer: embeddings and positions. */
import { call } from "../../api/client.js";
import { tensorMatrix } from "../../api/tensor.js";
import { curves } from "../../charts/curves.js";
import { heatmap } from "../../charts/heatmap.js";
import { signedScale } from "../../charts/scales.js";
import { forwardRequest } from "../../model/input.js";
import { blockOf } from "../../model/kinds.js";
import { range } from "../../model/matrix.js";
import { html } from "../../ui/dom.js";
import { figure } from "../../ui/takeaway.js";
import { describePlace } from "../context.js";
import { normName, projectionOf, stackInput } from "./block.js";
import { workedSum } from "./layer.js";
import { caption, panel } from "./panels.js";

/** @import { Model } from "../../api/types.js" */
/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Context } from "../context.js" */
/** @import { Shown, Step } from "./list.js" */

const PLOTTED_POSITIONS = 64;
/** With more waves than pixels, the picture would show moiré instead. */
const MOST_WAVES = 96;

/** @param {Model} model */
const hasLearnedPositions = ({ mechanisms }) => ["learned", "axial"].includes(mechanisms.positions);

/** @type {(context: Context) => Step} */
export function embedding(context) {
  const { model, kind } = context;
  const [addsPositions, hasNorm] = ["pos_embed", "embed_norm"].map(
    (point) => kind.stack + point in model.activations,
  );
  const input = stackInput(context);
  const projection = projectionOf(context);
  const hasTypes = Boolean(model.sizes.token_types);
  const terms = [projection === "tokens" ? "E · Win" : "E", hasTypes && "T", addsPositions && "P"];
  const sum = terms.filter(Boolean).join(" + ");
  const normed = hasNorm ? `${normName(context)}(${sum})` : sum;
  return {
    formulas: [
      `E = table[token]${model.mechanisms.scale_embeddings ? ` × √${model.sizes.d_model}` : ""}`,
      `${input.symbol} = ${projection === "sum" ? `${hasNorm ? normed : `(${sum})`} · Win` : normed}`,
    ],
    about:
      "Each token picks its row of a learned table. " +
      (addsPositions
        ? "Attention cannot see order, so a vector P for the position is added."
        : "This model adds no position here.") +
      (hasTypes
        ? " T is a learned vector that marks the first text of a pair, or a lone one."
        : ""),
    scope: "stack",
    parameters: projection ? [["Win", [model.sizes.d_embed, model.sizes.d_model]]] : [],
    sites: {
      embed: `${kind.stack}embed`,
      input: input.site,
      ...(addsPositions && { position: `${kind.stack}pos_embed` }),
    },
    panels: (tensors) => [
      panel(tensors, "embed", "E", "Embeddings", { quantity: "parameter" }),
      addsPositions &&
        panel(tensors, "position", "P", "Positions", {
          quantity: hasLearnedPositions(model) ? "parameter" : "computed",
        }),
      panel(tensors, "input", input.symbol, input.title),
    ],
    worked(tensors, query) {
      if (hasTypes || projection) return [];
      const parts = [tensors.embed, tensors.position].flatMap((each) =>
        each ? tensorMatrix(each) : [],
      );
      const result = tensorMatrix(tensors.input).at(query, 0);
      return workedSum(context, parts, query, result, hasNorm);
    },
  };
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

/** @type {(context: Context) => Step} */
export function positionalEncoding(context) {
  const { model } = context;
  const base = blockOf(context).rotary_base;
  const { positions: kind, relative_bias: hasBias } = model.mechanisms;
  const own = {
    sinusoidal:
      "This model's own waves are shown too: some models put all the sines before all the cosines.",
    learned: "This model learned its positions, which are shown beside the fixed waves.",
    rotary: base
      ? `This model adds nothing: this layer rotates Q and K by angles of such frequencies, from a base of ${base.toLocaleString("en")}.`
      : "This model adds nothing: its other layers rotate Q and K, and this one has no positions.",
    axial: "This model learned its positions as a grid: a row's vector beside a column's.",
    xl: "This model adds nothing: such waves of the distance from query to key enter its scores.",
  }[kind];
  const none = hasBias
    ? "This model uses a learned bias on the scores instead, so the waves are only for comparison."
    : "This model adds no positions, so the waves are only for comparison.";
  return {
    formulas: ["wave[p, 2i] = sin(p / 10000^(2i/D))", "wave[p, 2i+1] = cos(p / 10000^(2i/D))"],
    about: `The original Transformer marks each position with waves, fast in the first dimensions and slow in the last. ${own ?? none}`,
    show: showPositions,
    followsNone: true,
  };
}
