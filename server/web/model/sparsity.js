/** Attention that sees only part of its input: windows, Transformer-XL's segments, Reformer's chunks. */
import { blockOf } from "./kinds.js";
import { range } from "./matrix.js";

/** @import { Model } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Marks } from "../charts/heatmap.js" */
/** @import { Group } from "./groups.js" */
/** @import { Kind } from "./kinds.js" */

/** @typedef {{segment_length: number | null, memory_length: number}} Segmenting */

/** @param {Model} model */
export const hasMemory = (model) => model.mechanisms.positions === "xl";

/** @typedef {{model: Model, kind: Kind, layer: number}} Layer */

/** @param {Layer} place  Cross-attention is always full, and has no window. */
export const attentionAt = (place) =>
  place.kind.id === "cross" ? "full" : blockOf(place).attention;

/** @param {Layer} place */
export const windowAt = (place) => (place.kind.id === "cross" ? null : blockOf(place).window);

/** @param {Layer} place */
export const isHashed = (place) => attentionAt(place) === "lsh";

/** @param {Model} model */
const allBlocks = (model) => [...model.blocks, ...(model.decoder_blocks ?? [])];

/** @param {Model} model */
export const hasHashing = (model) => allBlocks(model).some(({ attention }) => attention === "lsh");

/**
 * Whether the model itself hides keys, beyond any causal mask.
 * @param {Model} model
 */
export const isSparse = (model) =>
  hasMemory(model) ||
  allBlocks(model).some(({ attention, window }) => attention !== "full" || window);

/**
 * The request fields with which the user has replaced the model's own lengths.
 * @param {State} state
 * @param {Model} model
 */
export const segmentFields = ({ segment, memory }, model) =>
  hasMemory(model)
    ? {
        ...(segment !== null && { segment_length: Number(segment) }),
        ...(memory !== null && { memory_length: Number(memory) }),
      }
    : {};

/**
 * The indices of the first group that passes the test and of the one after the last.
 * @param {Group[]} groups
 * @param {(group: Group) => boolean} isInside
 * @returns {[number, number]}
 */
const spanOf = (groups, isInside) => [
  groups.findIndex(isInside),
  groups.findLastIndex(isInside) + 1,
];

/**
 * Where the value of `partOf` changes from one group to the next.
 * @param {Group[]} groups
 * @param {(group: Group) => number} partOf
 */
const bordersOf = (groups, partOf) =>
  range(groups.length).filter((i) => i > 0 && partOf(groups[i]) !== partOf(groups[i - 1]));

/**
 * Lines between segments, and a box around the keys that each has in its memory.
 * @param {Group[]} queries
 * @param {Group[]} keys
 * @param {Segmenting} segmenting
 * @returns {Marks}
 */
export function segmentMarks(queries, keys, { segment_length: length, memory_length: memory }) {
  /** @param {Group} group */
  const startOf = ({ place }) => (place < 0 ? -1 : length ? place - (place % length) : 0);
  /** @type {(key: Group, start: number) => boolean} */
  const isRemembered = ({ place, positions }, start) =>
    place < start && place + positions.length > start - memory;
  const rows = bordersOf(queries, startOf);
  const hasMemoryKeys = keys[0].place < 0;
  return {
    rows,
    columns: bordersOf(keys, startOf),
    boxes: [...new Set(queries.map(startOf))].map((start) => ({
      rows: spanOf(queries, (query) => startOf(query) === start),
      columns: spanOf(keys, (key) => isRemembered(key, start)),
    })),
    key:
      rows.length > 0
        ? "Lines part the segments; a box is a segment's memory"
        : hasMemoryKeys
          ? "One segment; the box is the memory that it starts with"
          : "One segment, so no memory yet: try a shorter Segment",
    describe: ({ row, column }) =>
      isRemembered(keys[column], startOf(queries[row])) ? "in memory" : "",
  };
}

/**
 * A box around each bucket, for axes that both list the tokens bucket by bucket.
 * @param {Group[]} sorted
 * @param {(group: Group) => number} bucketOf
 * @returns {Marks}
 */
export function bucketMarks(sorted, bucketOf) {
  const boxes = [...new Set(sorted.map(bucketOf))].map((bucket) => {
    const span = spanOf(sorted, (group) => bucketOf(group) === bucket);
    return { rows: span, columns: span };
  });
  return {
    boxes,
    key: "A box is a bucket",
    describe: ({ row, column }) => `buckets ${bucketOf(sorted[row])} → ${bucketOf(sorted[column])}`,
  };
}
