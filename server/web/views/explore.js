/** Explore: every head at a glance, and one head in full. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { heatmap } from "../charts/heatmap.js";
import { lines } from "../charts/lines.js";
import { passage } from "../charts/passage.js";
import { weightScale } from "../charts/scales.js";
import { isTrainedTranslator } from "../model/examples.js";
import { groupTokens, mergeWeights } from "../model/groups.js";
import { columnsOf, forwardRequest, lastWord, writtenBy } from "../model/input.js";
import { attentionSite } from "../model/kinds.js";
import { BLOCKED, markBlocked } from "../model/matrix.js";
import { hasMemory, isHashed, isSparse, segmentMarks } from "../model/sparsity.js";
import { measure, summarize } from "../model/summary.js";
import { card, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { captionOf } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { buckets } from "./buckets.js";
import {
  describePlace,
  headControls,
  hiddenRemark,
  kindControl,
  loadInput,
  segmenting,
  textControls,
} from "./context.js";
import { overview, statList } from "./overview.js";

/** @import { PackedTensor } from "../api/types.js" */
/** @import { Marks } from "../charts/heatmap.js" */
/** @import { Scale } from "../charts/scales.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { Axes } from "../model/summary.js" */
/** @import { Context } from "./context.js" */

/** Beyond this many tokens, the end of a text may be scrolled out of sight. */
const LONG_TEXT = 40;

/**
 * Whether a query is named after the token that it writes, as in a picture of an alignment, and not
 * after the one before, which it reads.
 * @param {Context} context
 */
const showsAlignment = ({ model, kind }) => kind.id === "cross" && isTrainedTranslator(model);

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
    // Any keys before the text's own are memory.
    from?.highlight(isCross ? null : weights.row(query).subarray(-queries.length), query);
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
 * @param {{axes: Axes, marks?: Marks, caption?: string}} arrangement
 * @param {Matrix} masked  The head's weights, token by token.
 */
function headPictures(context, input, { axes, marks, caption }, masked) {
  const matrix = mergeWeights(masked, axes.queries, axes.keys);
  const scale = weightScale(context.state.linear);
  const { element, follow } = highlightedText(context, input, axes, matrix, scale);
  const shared = {
    description: captionOf(describePlace(context), caption),
    matrix,
    rowLabels: axes.queries.map(({ label }) => label),
    columnLabels: axes.keys.map(({ label }) => label),
    rowPositions: axes.queries.map(({ place }) => place),
    columnPositions: axes.keys.map(({ place }) => place),
    rowTitle: showsAlignment(context) ? "Token being written" : context.kind.queryTitle,
    columnTitle: context.kind.keyTitle,
  };
  const cells = heatmap({
    ...shared,
    id: "head-map",
    scale,
    marks,
    onMove: (cell) => follow(cell && cell.row),
  });
  const links = lines({ ...shared, id: "head-lines", isNumbered: Boolean(marks), onQuery: follow });
  const pair = [figure("Heat map", cells), figure("Lines", links)];
  return [element, html("div", { class: "head-pictures" }, pair)];
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {boolean} canMerge
 */
function controls(context, input, canMerge) {
  const { state, update } = context;
  return toolbar(
    kindControl(context),
    headControls(context),
    textControls(context, input, canMerge),
    toggle("boost", "Boost small weights", !state.linear, (on) => update({ linear: !on })),
  );
}

/**
 * The head's weights with its hidden cells marked.
 * @param {Context} context
 * @param {Matrix} weights
 * @param {PackedTensor} [scores]
 */
function markHidden({ kind }, weights, scores) {
  if (scores) return markBlocked(weights, tensorMatrix(scores));
  return kind.causal ? weights.map((weight, i, j) => (j > i ? BLOCKED : weight)) : weights;
}

/** @param {Context} context */
export async function explore(context) {
  const { state, model, kind, layer, head, signal } = context;
  const input = await loadInput(context);
  const hasBuckets = isHashed(context);
  const grouping = { ...state, words: state.words && !hasBuckets };
  const axes = {
    queries: groupTokens(
      showsAlignment(context) ? writtenBy(input.target) : input[kind.queries],
      grouping,
    ),
    keys: groupTokens(columnsOf(input, kind), grouping),
  };
  // Only the scores tell which keys a sparse model hides.
  const [scoreSite, bucketSite] = ["scores", "buckets"].map((p) => attentionSite(kind, layer, p));
  const request = forwardRequest({
    ...input.fields,
    return: [kind.result],
    ...(isSparse(model) && { activations: hasBuckets ? [scoreSite, bucketSite] : [scoreSite] }),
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
      (showsAlignment(context)
        ? "Where the model looks in the source as it writes each token. Point at one to follow it."
        : "Each query shares its attention among the keys. Point at one to follow it.") +
      hiddenRemark(context, input),
    actions: actions(curlButton(request)),
  };
  const weights = tensorMatrix(reply[kind.result]);
  const stats = summary.hasStats
    ? summary.heads[layer * model.sizes.heads + head].stats
    : measure(weights, kind.id === "cross");
  const hashed = hasBuckets && buckets(context, axes.queries, reply.activations[bucketSite][0][0]);
  const marks = hasMemory(model)
    ? segmentMarks(axes.queries, axes.keys, segmenting(context))
    : undefined;
  const arrangement = (hashed && hashed.order) || { axes, marks };
  const shown = markHidden(context, weights, reply.activations?.[scoreSite]);
  const detail = card(
    heading,
    headPictures(context, input, arrangement, shown),
    hashed && hashed.element,
    statList(stats),
  );
  context.show(
    controls(context, input, !hasBuckets),
    html("div", { class: "explore" }, overview(context, summary), detail),
  );
}
