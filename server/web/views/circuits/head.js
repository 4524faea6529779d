/** The chosen head: where it looks in the prompt, and what the model says without it. */
import { call } from "../../api/client.js";
import { tensorMatrix, tensorValues } from "../../api/tensor.js";
import { beforeAndAfter } from "../../charts/bars.js";
import { heatmap } from "../../charts/heatmap.js";
import { weightScale } from "../../charts/scales.js";
import { changeFields } from "../../model/changes.js";
import { forwardRequest, labelsOf, placesOf } from "../../model/input.js";
import { attentionSite } from "../../model/kinds.js";
import { markBlocked } from "../../model/matrix.js";
import { predictingAt } from "../../model/score.js";
import { card, note, statRow } from "../../ui/controls.js";
import { html } from "../../ui/dom.js";
import { formatShort } from "../../ui/format.js";
import { actions, curlButton, figure } from "../../ui/takeaway.js";
import { describePlace } from "../context.js";

/** @import { Question } from "../../model/score.js" */
/** @import { Context } from "../context.js" */

/**
 * @param {Context} context
 * @param {Question} question
 */
async function attention(context, { input, position }) {
  const { state, model, kind, layer, head, signal } = context;
  const sites = ["pattern", "scores"].map((point) => attentionSite(kind, layer, point));
  const fields = { return: [], activations: sites, [kind.select]: { heads: [head] } };
  const { activations } = await call(forwardRequest({ ...input.fields, ...fields }), signal);
  const [pattern, scores] = sites.map((site) => tensorMatrix(activations[site]));
  const isScored = input[kind.queries] === input.target && model.head !== "sequence";
  const picture = heatmap({
    id: "chosen-map",
    description: describePlace(context),
    matrix: markBlocked(pattern, scores),
    scale: weightScale(state.linear),
    rowLabels: labelsOf(input[kind.queries]),
    columnLabels: labelsOf(input[kind.columns]),
    columnPositions: placesOf(input[kind.columns]),
    rowTitle: kind.queryTitle,
    columnTitle: kind.keyTitle,
    ...(isScored && { markedRow: position }),
  });
  return figure("Its attention on the prompt", picture);
}

/**
 * @param {Context} context
 * @param {Question} question
 */
export async function headCard(context, question) {
  const { model, kind, layer, head, signal } = context;
  const { input, position, attribute } = question;
  const results = { ...predictingAt(model, position), return: ["score", "predictions"] };
  const fields = { ...input.fields, attribute, ...results };
  const off = changeFields([{ kind, what: "off", at: [layer, head] }], model, input);
  const request = forwardRequest({ ...fields, ...off });
  const [picture, ...replies] = await Promise.all([
    attention(context, question),
    call(forwardRequest(fields), signal),
    call(request, signal),
  ]);
  const [before, after] = replies.map(({ score }) => tensorValues(score)[0]);
  const facts = [
    { name: "before", title: "Score", about: "On the prompt", value: before },
    { name: "after", title: "Without it", about: "With this head's result at zero", value: after },
    { name: "change", title: "Change", about: "The second less the first", value: after - before },
  ];
  const heading = {
    id: "chosen-head",
    title: `Layer ${layer}, head ${head}`,
    about: "Choose another in a map of heads.",
    actions: actions(curlButton(request, "is of the model without this head")),
  };
  return card(
    heading,
    picture,
    html("h3", {}, "If it is removed"),
    statRow(facts.map((fact) => ({ ...fact, value: formatShort(fact.value) }))),
    beforeAndAfter(replies[0].predictions.flat(2), replies[1].predictions.flat(2)),
    note("Later heads may make up for a missing one, so this can differ from its contribution."),
  );
}
