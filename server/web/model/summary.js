/** A thumbnail and statistics for every head, in a reply that stays small at any length. */
import { call } from "../api/client.js";
import { tensorMatrix, tensorValues } from "../api/tensor.js";
import { mergeWeights } from "./groups.js";
import { forwardRequest } from "./input.js";
import { BLOCKED, Matrix, range } from "./matrix.js";
import { windowAt } from "./sparsity.js";

/** @import { Body } from "../api/types.js" */
/** @import { Context } from "../views/context.js" */
/** @import { Group } from "./groups.js" */
/** @import { Input } from "./input.js" */

/**
 * @typedef {{layer: number, head: number, thumbnail: Matrix, stats: Record<string, number>}} Head
 * @typedef {{heads: Head[], fields: Body, isSketch: boolean, hasStats: boolean}} Summary
 *   `hasStats` says that the server measured the heads.
 * @typedef {{queries: Group[], keys: Group[]}} Axes
 */

/** Up to this many weights are fetched whole: 800 kB as base64 of float16. */
const MOST_WEIGHTS = 300_000;
/** Beyond that, a sketch has the largest few weights of evenly spaced queries. */
export const SKETCH = { side: 32, topK: 8 };

/**
 * The server measures only the first stack. These are the same means, for the second.
 * @param {Matrix} weights  All of one head's: a sketch leaves out too much.
 * @param {boolean} isCross  Queries and keys are then in different texts, with no distance.
 * @returns {Record<string, number>}
 */
export function measure(weights, isCross) {
  const sums = { entropy: 0, first_token: 0, distance: 0, previous_token: 0 };
  range(weights.rows).forEach((query) => {
    weights.row(query).forEach((weight, key) => {
      if (weight <= 0) return;
      sums.entropy -= weight * Math.log(weight);
      sums.distance += weight * Math.abs(query - key);
      if (key === 0) sums.first_token += weight;
      if (key === query - 1) sums.previous_token += weight;
    });
  });
  const count = weights.rows;
  const shared = { entropy: sums.entropy / count, first_token: sums.first_token / count };
  if (isCross) return shared;
  const previous = sums.previous_token / (count - 1);
  return { ...shared, distance: sums.distance / count, previous_token: previous };
}

/**
 * Puts each row's largest weights back at their keys.
 * @param {Matrix} largest
 * @param {number[][]} keys
 * @param {number} keyCount
 */
function scatter(largest, keys, keyCount) {
  const weights = new Matrix(largest.rows, keyCount);
  keys.forEach((row, i) => row.forEach((key, rank) => (weights.row(i)[key] = largest.at(i, rank))));
  return weights;
}

/**
 * Joins neighbours until at most `count` groups are left.
 * @param {Group[]} groups
 * @param {number} count
 * @returns {Group[]}
 */
function coarsen(groups, count) {
  if (groups.length <= count) return groups;
  const edge = (/** @type {number} */ i) => Math.floor((i * groups.length) / count);
  return range(count).map((i) => {
    const members = groups.slice(edge(i), edge(i + 1));
    return { ...members[0], positions: members.flatMap(({ positions }) => positions) };
  });
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {Axes} axes
 * @returns {Promise<Summary>}
 */
export async function summarize({ model, kind, signal }, input, axes) {
  const { heads } = kind;
  const [queryCount, keyCount] = [input[kind.queries], input[kind.columns]].map(
    ({ tokens }) => tokens.length,
  );
  const isSketch = kind.layers * heads * queryCount * keyCount > MOST_WEIGHTS;
  const bands = coarsen(axes.queries, SKETCH.side);
  const positions = isSketch ? bands.map((band) => band.positions[0]) : range(queryCount);
  const rows = isSketch ? bands.map((band, i) => ({ ...band, positions: [i] })) : axes.queries;
  const columns = isSketch ? coarsen(axes.keys, SKETCH.side) : axes.keys;

  const hasStats = kind.id === "self" && model.results.includes("head_stats");
  const fields = {
    ...input.fields,
    return: hasStats ? [kind.result, "head_stats"] : [kind.result],
    ...(isSketch && {
      [kind.select]: { positions },
      reduce: { top_k: Math.min(SKETCH.topK, keyCount) },
    }),
    dtype: "f16",
  };
  const reply = await call(forwardRequest(fields), signal);

  /** @type {(layer: number, head: number) => Head} */
  const summarizeHead = (layer, head) => {
    const index = layer * heads + head;
    const sent = tensorMatrix(reply[kind.result], index);
    const keys = reply[`${kind.result}_keys`]?.[layer][0][head];
    const weights = keys ? scatter(sent, keys, keyCount) : sent;
    const stats = hasStats || isSketch ? {} : measure(weights, kind.id === "cross");
    for (const [name, tensor] of Object.entries(reply.head_stats ?? {})) {
      stats[name] = tensorValues(tensor)[index];
    }
    const window = windowAt({ model, kind, layer }) ?? Infinity;
    const masked = weights.map((weight, i, j) => {
      const ahead = j - (positions[i] + keyCount - queryCount);
      return (kind.causal && ahead > 0) || Math.abs(ahead) >= window ? BLOCKED : weight;
    });
    return { layer, head, stats, thumbnail: mergeWeights(masked, rows, columns) };
  };
  const all = [];
  for (const layer of range(kind.layers)) {
    all.push(...range(heads).map((head) => summarizeHead(layer, head)));
    // A pause between layers lets the browser handle typing.
    if (isSketch) await new Promise((resume) => setTimeout(resume));
  }
  return { heads: all, fields, isSketch, hasStats };
}
