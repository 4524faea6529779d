/**
 * An experiment: changes to the masks, and heads switched off. Each belongs to one kind of
 * attention, and all apply together. The state spells one as "cross.blocked.4.2".
 */
import { toggled } from "../state.js";
import { attentionKinds, attentionSite, kindOf } from "./kinds.js";

/** @import { Body, Model } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Input } from "./input.js" */
/** @import { Kind } from "./kinds.js" */

/**
 * @typedef {object} Change
 * @property {Kind} kind
 * @property {string} what  "causal", "padding", "blocked" or "off".
 * @property {number[]} at  In that order: [1 for on, or 0], [key], [query, key] or [layer, head].
 */

/** @param {Change} change */
export const spell = ({ kind, what, at }) => [kind.id, what, ...at].join(".");

/**
 * @param {State} state
 * @param {Model} model
 * @returns {Change[]}
 */
export const readChanges = (state, model) =>
  state.changes.map((item) => {
    const [id, what, ...at] = item.split(".");
    return { kind: kindOf(model, id), what, at: at.map((part) => parseInt(part)) };
  });

/**
 * The change of state that makes a change, or takes it back.
 * @param {Model} model
 * @param {Change} change
 */
export const toggling = (model, change) => (/** @type {State} */ now) => ({
  changes: toggled(readChanges(now, model).map(spell), spell(change)),
});

/**
 * The sequence in which each number of `at` counts tokens.
 * @param {Change} change
 */
export const sequencesOf = ({ kind, what }) =>
  what === "padding" ? [kind.keys] : what === "blocked" ? [kind.queries, kind.columns] : [];

/**
 * The changes that alter this model on this input. A link may hold others.
 * @param {State} state
 * @param {Model} model
 * @param {Input} input
 */
export function activeChanges(state, model, input) {
  return readChanges(state, model).filter((change) => {
    const { kind, what, at } = change;
    if (what === "causal") return kind.id !== "cross" && at[0] === Number(!kind.causal);
    const lengths = sequencesOf(change).map((name) => input[name].tokens.length);
    const limits = what === "off" ? [kind.layers, kind.heads] : lengths;
    return (
      at.length > 0 && at.length === limits.length && at.every((n, i) => n >= 0 && n < limits[i])
    );
  });
}

/**
 * Where one sort of change is made in one kind of attention.
 * @param {Change[]} changes
 * @param {Kind} kind
 * @param {string} what
 */
export const placesChanged = (changes, kind, what) =>
  changes.filter((each) => each.kind.id === kind.id && each.what === what).map(({ at }) => at);

/**
 * @param {Change[]} changes
 * @param {Kind} kind
 * @param {Input} input
 */
function masksOf(changes, kind, input) {
  const zeros = (/** @type {Kind["columns"]} */ name) => input[name].tokens.map(() => 0);
  /** @type {{causal?: boolean, padding?: number[], blocked?: number[][]}} */
  const masks = {};
  for (const [on] of placesChanged(changes, kind, "causal")) masks.causal = on === 1;
  for (const [key] of placesChanged(changes, kind, "padding")) {
    (masks.padding ??= zeros(kind.keys))[key] = 1;
  }
  for (const [query, key] of placesChanged(changes, kind, "blocked")) {
    (masks.blocked ??= zeros(kind.queries).map(() => zeros(kind.columns)))[query][key] = 1;
  }
  return masks;
}

/**
 * The fields of /v1/forward that make these changes.
 * @param {Change[]} changes
 * @param {Model} model
 * @param {Input} input
 * @returns {Body}
 */
export function changeFields(changes, model, input) {
  const masks = attentionKinds(model)
    .map((kind) => [kind.masks, masksOf(changes, kind, input)])
    .filter(([, fields]) => Object.keys(fields).length > 0);
  const edits = changes
    .filter(({ what }) => what === "off")
    .map(({ kind, at }) => ({ at: attentionSite(kind, at[0], "z"), op: "zero", heads: [at[1]] }));
  return { ...Object.fromEntries(masks), ...(edits.length > 0 && { edits }) };
}

/** A caption lists this many changes of a sort, and counts the rest. */
const MOST_LISTED = 8;

/** @type {Record<string, {title: string, name: (at: number[]) => string}>} */
const WORDS = {
  causal: { title: "causal mask", name: ([on]) => (on ? "on" : "off") },
  padding: { title: "padding at", name: String },
  blocked: { title: "blocked", name: ([query, key]) => `${query} → ${key}` },
  off: { title: "switched off", name: ([layer, head]) => `L${layer} H${head}` },
};

/**
 * A phrase for each sort of change in each kind of attention.
 * @param {Change[]} changes
 * @param {Model} model
 */
export function describeChanges(changes, model) {
  const kinds = attentionKinds(model);
  return kinds.flatMap((kind) =>
    Object.entries(WORDS).flatMap(([what, { title, name }]) => {
      const items = placesChanged(changes, kind, what).map(name);
      const where = kinds.length > 1 ? `${kind.title.toLowerCase()}: ` : "";
      const more = items[MOST_LISTED] ? ` and ${items.length - MOST_LISTED} more` : "";
      return items[0] ? `${where}${title} ${items.slice(0, MOST_LISTED).join(", ")}${more}` : [];
    }),
  );
}
