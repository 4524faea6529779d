/** What the cards of Circuits share: a map of effects by layer, and a request that may be refused. */
import { ApiError, call } from "../../api/client.js";
import { heatmap } from "../../charts/heatmap.js";
import { shareScale } from "../../charts/scales.js";
import { range } from "../../model/matrix.js";
import { chips } from "../../ui/controls.js";
import { html } from "../../ui/dom.js";
import { cureButtons, reveal, warning } from "../../ui/feedback.js";
import { captionOf, formatShort } from "../../ui/format.js";
import { explain } from "../../ui/problems.js";
import { figure } from "../../ui/takeaway.js";
import { describePlace } from "../context.js";

/** @import { ApiRequest } from "../../api/types.js" */
/** @import { Heatmap } from "../../charts/heatmap.js" */
/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Question } from "../../model/score.js" */
/** @import { Child } from "../../ui/dom.js" */
/** @import { Context } from "../context.js" */

/**
 * @typedef {object} Effects
 * @property {string} id
 * @property {string} subject  What is drawn, for a saved picture's caption.
 * @property {string} quantity  For the legend.
 * @property {Matrix} matrix  A row for each layer.
 */

const STRONGEST = 6;
const MOST_QUOTED = 90;

/** @param {Question} question */
export const describeScore = ({ answers }) =>
  answers.map(({ label }) => `logit(“${label}”)`).join(" − ");

/**
 * A prompt on one line of a caption.
 * @param {Question["input"]} input
 */
function quoted({ source: { text, tokens } }) {
  const line = [...(text ?? tokens.map(({ id }) => id).join(" ")).replace(/\s+/g, " ")];
  const end = line.length > MOST_QUOTED ? ["…", ...line.slice(-MOST_QUOTED)] : line;
  return `“${end.join("").replaceAll("; ", ";\u00a0")}”`;
}

/**
 * @param {Context} context
 * @param {Question} question  With its contrast only if the effects depend on that.
 * @param {Effects} effects
 * @param {Partial<Heatmap>} columns
 */
export function layerMap(context, question, { id, subject, quantity, matrix }, columns) {
  const { input, contrast, position } = question;
  const isAtEnd = context.model.architecture === "decoder" || context.model.head === "sequence";
  return heatmap({
    id,
    description: captionOf(
      `${describePlace(context, "stack")}, ${subject}`,
      `the score is ${describeScore(question)}${isAtEnd ? "" : ` at position ${position}`}`,
      `prompt: ${quoted(input)}`,
      contrast ? `contrast: ${quoted(contrast)}` : false,
    ),
    matrix,
    scale: { ...shareScale(matrix.values), title: quantity },
    rowLabels: range(matrix.rows).map(String),
    rowPositions: false,
    rowTitle: "Layer",
    ...columns,
  });
}

/**
 * A map with a column for each head, and any after those for the feed-forward; then the strongest.
 * @param {Context} context
 * @param {Question} question
 * @param {Effects} effects
 */
export function headMap(context, question, effects) {
  const { kind, layer, head, update } = context;
  const { id, quantity, matrix } = effects;
  /** @param {{row: number, column: number}} cell */
  const choose = ({ row, column }) =>
    column < kind.heads && update({ layer: row, head: column }).then(() => reveal("chosen-head"));
  const picture = layerMap(context, question, effects, {
    columnLabels: range(matrix.columns).map((j) => (j < kind.heads ? String(j) : "FF")),
    columnPositions: false,
    columnTitle: "Head",
    chosen: { row: layer, column: head },
    nameCell: ({ row, column }) =>
      `Layer ${row}, ${column < kind.heads ? `head ${column}` : "feed-forward"}`,
    onPick: choose,
  });
  const strongest = range(matrix.rows)
    .flatMap((row) =>
      range(kind.heads).map((column) => ({ row, column, value: matrix.at(row, column) })),
    )
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value))
    .slice(0, STRONGEST);
  return [
    figure(quantity, picture),
    chips(
      `${id}-strongest`,
      "The strongest heads",
      strongest.map(({ row, column, value }) => `L${row} H${column}: ${formatShort(value)}`),
      (i) => strongest[i].row === layer && strongest[i].column === head,
      (i) => choose(strongest[i]),
    ),
  ];
}

/**
 * A card's content from a reply, or why there is none. One method's refusal leaves the others.
 * @param {Context} context
 * @param {ApiRequest} request
 * @param {(reply: any) => Child[]} draw
 * @returns {Promise<Child[]>}
 */
export async function attempt({ state, model, signal, update }, request, draw) {
  try {
    const reply = await call(request, signal);
    return [...(reply.warnings ?? []).map(warning), ...draw(reply)];
  } catch (error) {
    if (!(error instanceof ApiError) || [0, 401].includes(error.status)) throw error;
    const { text, cures } = explain(error, state, model);
    return [html("div", { class: "refusal" }, warning(text), cureButtons(cures, update))];
  }
}
