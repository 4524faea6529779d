/** Explore: every head at a glance, and one head in full. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { heatmap } from "../charts/heatmap.js";
import { lines } from "../charts/lines.js";
import { passage } from "../charts/passage.js";
import { weightScale } from "../charts/scales.js";
import { groupTokens, mergeWeights } from "../model/groups.js";
import { forwardRequest, lastWord } from "../model/input.js";
import { BLOCKED } from "../model/matrix.js";
import { measure, summarize } from "../model/summary.js";
import { card, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { describePlace, headControls, kindControl, loadInput } from "./context.js";
import { overview, statList } from "./overview.js";

/** @import { Scale } from "../charts/scales.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { Axes } from "../model/summary.js" */
/** @import { Context } from "./context.js" */

/** Beyond this many tokens, the end of a text may be scrolled out of sight. */
const LONG_TEXT = 40;

/**
 * The original text, or for cross-attention both texts, following one query.
 * @param {Context} context
 * @param {Input} input
 * @param {Axes} axes
 * @param {Matrix} weights
 * @param {Scale} scale
 */
function highlightedText({ kind }, input, { queries, keys }, weights, scale) {
  const [queryText, keyText] = [input[kind.queries].text, input[kind.keys].text];
  const isCross = kind.queries !== kind.keys;
  const from = queryText ? passage(queryText, queries, scale, follow) : null;
  const to = isCross && keyText ? passage(keyText, keys, scale) : null;

  /** @param {number} query */
  function follow(query) {
    from?.highlight(isCross ? null : weights.row(query), query);
    to?.highlight(weights.row(query), null);
  }

  /** @param {number | null} query  From a chart. Null leaves the last one in place. */
  function followChart(query) {
    if (query === null) return;
    follow(query);
    from?.reveal(query);
  }
  follow(queries.length > LONG_TEXT ? 1 : lastWord(queries));
  const element = (from || to) && html("div", { class: "passages" }, to?.element, from?.element);
  return { element, follow: followChart };
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Axes} axes
 * @param {Matrix} sent  The head's weights, token by token.
 */
function headPictures(context, input, axes, sent) {
  const { state, kind } = context;
  const masked = kind.causal ? sent.map((weight, i, j) => (j > i ? BLOCKED : weight)) : sent;
  const matrix = mergeWeights(masked, axes.queries, axes.keys);
  const scale = weightScale(state.linear);
  const { element, follow } = highlightedText(context, input, axes, matrix, scale);
  const shared = {
    description: describePlace(context),
    matrix,
    rowLabels: axes.queries.map(({ label }) => label),
    columnLabels: axes.keys.map(({ label }) => label),
    rowPositions: axes.queries.map(({ positions }) => positions[0]),
    columnPositions: axes.keys.map(({ positions }) => positions[0]),
    rowTitle: kind.queryTitle,
    columnTitle: kind.keyTitle,
  };
  const cells = heatmap({
    ...shared,
    id: "head-map",
    scale,
    onMove: (cell) => follow(cell && cell.row),
  });
  const links = lines({ ...shared, id: "head-lines", onQuery: follow });
  const pair = [figure("Heat map", cells), figure("Lines", links)];
  return [element, html("div", { class: "head-pictures" }, pair)];
}

/**
 * @param {Context} context
 * @param {Input} input
 */
function controls(context, { source }) {
  const { state, update } = context;
  const textOptions = [
    toggle("words", "Merge into words", state.words, (words) => update({ words })),
    toggle("hide-special", "Hide special tokens", state.hideSpecial, (hideSpecial) =>
      update({ hideSpecial }),
    ),
  ];
  return toolbar(
    kindControl(context),
    headControls(context),
    source.text !== null && textOptions,
    toggle("boost", "Boost small weights", !state.linear, (on) => update({ linear: !on })),
  );
}

/** @param {Context} context */
export async function explore(context) {
  const { state, model, kind, layer, head, signal } = context;
  const input = await loadInput(context);
  const axes = {
    queries: groupTokens(input[kind.queries], state),
    keys: groupTokens(input[kind.keys], state),
  };
  const request = forwardRequest({
    ...input.fields,
    return: [kind.result],
    [kind.select]: { layers: [layer], heads: [head] },
  });
  const [summary, reply] = await Promise.all([
    summarize(context, input, axes),
    call(request, signal),
  ]);

  const heading = {
    id: "head-card",
    title: `Layer ${layer}, head ${head}`,
    about:
      "Each query shares its attention among the keys. Point at one to follow it." +
      (state.hideSpecial ? " Hidden tokens keep their share." : ""),
    actions: actions(curlButton(request)),
  };
  const weights = tensorMatrix(reply[kind.result]);
  const stats = summary.hasStats
    ? summary.heads[layer * model.sizes.heads + head].stats
    : measure(weights, kind.id === "cross");
  const detail = card(heading, headPictures(context, input, axes, weights), statList(stats));
  context.show(
    controls(context, input),
    html("div", { class: "explore" }, overview(context, summary), detail),
  );
}
