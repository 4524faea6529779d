/** Explore: every head at a glance, and one head in full. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { Follower } from "../charts/follower.js";
import { heatmap } from "../charts/heatmap.js";
import { lines } from "../charts/lines.js";
import { passage } from "../charts/passage.js";
import { weightScale } from "../charts/scales.js";
import { isTrainedTranslator } from "../model/examples.js";
import { groupTokens, mergeWeights } from "../model/groups.js";
import { forwardRequest, lastWord, writtenBy } from "../model/input.js";
import { attentionSite, predictsNext } from "../model/kinds.js";
import { BLOCKED, markBlocked } from "../model/matrix.js";
import { hasMemory, isHashed, isSparse, segmentMarks } from "../model/sparsity.js";
import { measure, summarize } from "../model/summary.js";
import { card, segmented, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { captionOf } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { buckets } from "./buckets.js";
import {
  describeGrouping,
  describePlace,
  followField,
  groupingOf,
  headControls,
  hiddenRemark,
  kindControl,
  loadInput,
  segmenting,
  textControls,
} from "./context.js";
import { overview, statList } from "./overview.js";

/** @import { Body, PackedTensor } from "../api/types.js" */
/** @import { Marks } from "../charts/heatmap.js" */
/** @import { Scale } from "../charts/scales.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Matrix } from "../model/matrix.js" */
/** @import { Axes } from "../model/summary.js" */
/** @import { Context, Grouping } from "./context.js" */

/** Beyond this many tokens, the end of a text may be scrolled out of sight. */
const LONG_TEXT = 40;

/** @param {Context} context */
const canAlign = ({ model, kind }) => kind.id === "cross" && predictsNext(model);

/**
 * Whether a query is named after the token that it writes, as in a picture of an alignment, and not
 * after the one before, which it reads.
 * @param {Context} context
 */
function showsAlignment(context) {
  const { state, model } = context;
  return canAlign(context) && (state.rows ? state.rows === "written" : isTrainedTranslator(model));
}

/** @param {Context} context */
function rowsControl(context) {
  /** @type {[string, string][]} */
  const options = [
    ["read", "Read"],
    ["written", "Written"],
  ];
  const chosen = showsAlignment(context) ? "written" : "read";
  const choose = (/** @type {string} */ rows) => context.update({ rows });
  return canAlign(context) && segmented("rows", "Rows", options, chosen, choose);
}

/**
 * What a row is: the axis's title, and a sentence. A decoder's row could be named in two ways.
 * @param {Context} context
 * @param {Grouping} grouping
 */
function describeRows(context, { words }) {
  const { kind } = context;
  if (!kind.stack) {
    return { title: kind.queryTitle, about: "Each query shares its attention among the keys." };
  }
  const [unit, noun] = words ? ["Word", "word"] : ["Token", "token"];
  if (showsAlignment(context)) {
    const about = `Where the model looks in the source as it writes each ${noun}.`;
    return { title: `${unit} being written`, about };
  }
  const about = `Where the decoder looks once it has read each ${noun}, as it prepares what follows.`;
  const hint = canAlign(context) ? " For an alignment, choose the rows written." : "";
  return { title: `${unit} just read`, about: about + hint };
}

/**
 * Follows the state's token among the rows of the pictures, and keeps another when it is chosen.
 * @param {Context} context
 * @param {Input} input
 * @param {Axes["queries"]} queries
 */
function queryFollower({ state, kind, keep }, input, queries) {
  const field = followField(input, kind.queries);
  const chosen = queries.findIndex(({ positions }) => positions.includes(state[field]));
  const usual = queries.length > LONG_TEXT ? 1 : lastWord(queries);
  return new Follower(chosen >= 0 ? chosen : usual, (row) =>
    keep({ [field]: row === null || row === chosen ? state[field] : queries[row].positions[0] }),
  );
}

/**
 * The original text, or for cross-attention both texts, shaded by the followed query's weights.
 * @param {Context} context
 * @param {Input} input
 * @param {Axes} axes
 * @param {{matrix: Matrix, scale: Scale, follower: Follower}} head
 */
function highlightedText({ kind }, input, { queries, keys }, { matrix, scale, follower }) {
  const [queryText, keyText] = [input[kind.queries].text, input[kind.keys].text];
  const isCross = kind.queries !== kind.keys;
  const from = queryText ? passage(queryText, queries, follower) : null;
  const to = isCross && keyText ? passage(keyText, keys) : null;
  follower.watch((query) => {
    // Any keys before the text's own are memory.
    from?.highlight(scale, isCross ? null : matrix.row(query).subarray(-queries.length), query);
    to?.highlight(scale, matrix.row(query), null);
    requestAnimationFrame(() => from?.reveal(query));
  });
  return (from || to) && html("div", { class: "passages" }, to?.element, from?.element);
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {{axes: Axes, marks?: Marks, caption?: string}} arrangement
 * @param {Grouping} grouping
 * @param {Matrix} masked  The head's weights, token by token.
 */
function headPictures(context, input, { axes, marks, caption }, grouping, masked) {
  const matrix = mergeWeights(masked, axes.queries, axes.keys);
  const scale = weightScale(context.state.linear);
  const follower = queryFollower(context, input, axes.queries);
  const text = highlightedText(context, input, axes, { matrix, scale, follower });
  const shared = {
    description: captionOf(describePlace(context), describeGrouping(grouping), caption),
    matrix,
    follower,
    rowLabels: axes.queries.map(({ label }) => label),
    columnLabels: axes.keys.map(({ label }) => label),
    rowPositions: axes.queries.map(({ place }) => place),
    columnPositions: axes.keys.map(({ place }) => place),
    rowTitle: describeRows(context, grouping).title,
    columnTitle: context.kind.keyTitle,
  };
  const cells = heatmap({ ...shared, id: "head-map", scale, marks });
  const links = lines({ ...shared, id: "head-lines", isNumbered: Boolean(marks) });
  const pair = [figure("Heat map", cells), figure("Lines", links)];
  return [text, html("div", { class: "head-pictures" }, pair)];
}

/**
 * @param {Context} context
 * @param {boolean} canMerge
 */
function controls(context, canMerge) {
  const { state, update } = context;
  return toolbar(
    kindControl(context),
    rowsControl(context),
    headControls(context),
    textControls(context, canMerge),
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

/**
 * The request for these weights as they are drawn, as far as the API can give them so.
 * @param {Context} context
 * @param {Input} input
 * @param {Grouping} grouping
 * @param {Body} fields
 * @param {boolean} [isSketch]
 */
function copyButton(context, input, { words, hideSpecial }, fields, isSketch = false) {
  // The API knows no words in a memory.
  const canMerge = !isSketch && input.context.remembered === 0;
  const reduce = {
    ...(words && canMerge && { words: true }),
    ...(showsAlignment(context) && !isSketch && input.target.text && { rows: "written" }),
  };
  return curlButton(
    forwardRequest({ ...fields, ...(Object.keys(reduce).length > 0 && { reduce }) }),
    words && !canMerge && "is token by token",
    hideSpecial && "has the special tokens",
    isHashed(context) && context.state.byBucket && "is in the text's order",
  );
}

/** @param {Context} context */
export async function explore(context) {
  const { model, kind, layer, head, signal } = context;
  const hasBuckets = isHashed(context);
  context.showControls(controls(context, !hasBuckets));
  const input = await loadInput(context);
  const grouping = groupingOf(context, !hasBuckets);
  const axes = {
    queries: groupTokens(
      showsAlignment(context) ? writtenBy(input.target) : input[kind.queries],
      grouping,
    ),
    keys: groupTokens(input[kind.columns], grouping),
  };
  // Only the scores tell which keys a sparse model hides.
  const [scoreSite, bucketSite] = ["scores", "buckets"].map((p) => attentionSite(kind, layer, p));
  const fields = {
    ...input.fields,
    return: [kind.result],
    ...(isSparse(model) && { activations: hasBuckets ? [scoreSite, bucketSite] : [scoreSite] }),
    [kind.select]: { layers: [layer], heads: [head] },
  };
  const [summary, reply] = await Promise.all([
    summarize(context, input, axes),
    call(forwardRequest(fields), signal),
  ]);

  const heading = {
    id: "head-card",
    title: `Layer ${layer}, head ${head}`,
    about: `${describeRows(context, grouping).about} Point at one to follow it.${hiddenRemark(grouping)}`,
    actions: actions(copyButton(context, input, grouping, fields)),
  };
  const weights = tensorMatrix(reply[kind.result]);
  const stats = summary.hasStats
    ? summary.heads[layer * kind.heads + head].stats
    : measure(weights, kind.id === "cross");
  const hashed = hasBuckets && buckets(context, axes.queries, reply.activations[bucketSite][0][0]);
  const marks = hasMemory(model)
    ? segmentMarks(axes.queries, axes.keys, segmenting(context))
    : undefined;
  const arrangement = (hashed && hashed.order) || { axes, marks };
  const shown = markHidden(context, weights, reply.activations?.[scoreSite]);
  const detail = card(
    heading,
    headPictures(context, input, arrangement, grouping, shown),
    hashed && hashed.element,
    statList(stats),
  );
  const copyAll = copyButton(context, input, grouping, summary.fields, summary.isSketch);
  const all = overview(context, summary, describeGrouping(grouping), copyAll);
  context.show(html("div", { class: "explore" }, all, detail));
}
