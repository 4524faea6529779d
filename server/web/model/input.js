/** Turns what the user typed into request fields and labelled tokens. */
import { call } from "../api/client.js";
import { isTrainedTranslator, typedInput } from "./examples.js";
import { hasMemory, segmentFields } from "./sparsity.js";

/** @import { ApiRequest, Body, Model } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Kind } from "./kinds.js" */

/**
 * @typedef {object} Token
 * @property {number} id
 * @property {string} label
 * @property {number} start  In its text, in UTF-16 units, as JavaScript counts.
 * @property {number} end
 * @property {boolean} isSpecial  The tokenizer added it: it stands for no part of the text.
 * @property {boolean} continuesWord
 *
 * @typedef {object} Sequence
 * @property {string | null} text  Null for ids.
 * @property {Token[]} tokens
 * @property {number} remembered  How many of the first tokens only stand for keys in memory.
 *
 * @typedef {object} Input
 * @property {Body} fields
 * @property {Sequence} source
 * @property {Sequence} target  What the last stack reads: with one stack, `source`.
 * @property {Sequence} context  The source after the memory that Transformer-XL starts with.
 */

const MOST_OWN_TOKENS = 64;

/** @type {Token} */
export const MEMORY = {
  id: -1,
  label: "memory",
  start: 0,
  end: 0,
  isSpecial: false,
  continuesWord: false,
};

/**
 * A piece as it should read on an axis: no blank label, and no line break.
 * @param {string | null | undefined} piece
 * @param {number} id
 */
export function tokenLabel(piece, id) {
  const visible = piece?.replaceAll("\n", "↵").replaceAll("\t", "⇥");
  return visible ? visible.trim() || "␣" : String(id);
}

/**
 * Labels for tokens that compete. Where " the" and "the" would read alike, the space shows.
 * @param {{id: number, label: string | null}[]} rivals
 */
export function rivalLabels(rivals) {
  const labels = rivals.map(({ id, label }) => tokenLabel(label, id));
  return labels.map((label, i) =>
    labels.indexOf(label) === labels.lastIndexOf(label)
      ? label
      : tokenLabel(rivals[i].label?.replaceAll(" ", "␣"), rivals[i].id),
  );
}

/**
 * What is not an integer is passed on as it is, for the server to explain.
 * @param {string} text
 */
function parseIds(text) {
  const parts = text.split(/[\s,[\]]+/).filter(Boolean);
  return parts.map((part) => (/^-?\d+$/.test(part) ? Number(part) : part));
}

/**
 * @param {State} state
 * @param {Model} model
 * @returns {{source: Body, target: Body}}
 */
export function inputFields(state, model) {
  const { isIds, text, target } = typedInput(state, model);
  const hasTarget = model.architecture === "encoder-decoder" && target.trim() !== "";
  const targetFields = isIds ? { target_tokens: parseIds(target) } : { target_text: target };
  return {
    source: { model: model.id, ...(isIds ? { tokens: parseIds(text) } : { text }) },
    target: hasTarget ? targetFields : {},
  };
}

/**
 * @param {Body} fields
 * @returns {ApiRequest}
 */
export const forwardRequest = (fields) => ({
  path: "v1/forward",
  body: { ...fields, encoding: "base64" },
});

/**
 * @param {any} reply  Of /v1/forward or /v1/tokenize.
 * @param {"" | "target_"} prefix
 * @param {string} text
 * @returns {Sequence}
 */
function readSequence(reply, prefix, text) {
  const [ids, pieces, offsets, words] = ["tokens", "pieces", "offsets", "word_ids"].map(
    (name) => reply[prefix + name]?.[0],
  );
  const tokens = /** @type {number[]} */ (ids).map((id, i) => {
    const [start, end] = offsets?.[i] ?? [0, 0];
    const isSpecial = words ? words[i] === null : Boolean(offsets) && end === 0;
    // No route gives a target's word ids, so there a word runs up to the next space.
    const isJoined = words
      ? words[i] === words[i - 1]
      : offsets?.[i - 1]?.[1] > 0 && !/^\s/.test(pieces[i]);
    const continuesWord = isJoined && !isSpecial;
    return { id, label: tokenLabel(pieces?.[i], id), start, end, isSpecial, continuesWord };
  });
  return { text: offsets ? text : null, tokens, remembered: 0 };
}

/**
 * The state with a trained translator's own output as its target, if the user gave none.
 * @param {State} state
 * @param {Model} model
 * @param {AbortSignal} signal
 */
async function withOwnTarget(state, model, signal) {
  const { isIds, target } = typedInput(state, model);
  if (!isTrainedTranslator(model) || isIds || target.trim() !== "") return state;
  const most = Math.min(MOST_OWN_TOKENS, (model.limits.max_tokens ?? Infinity) - 1);
  const body = { ...inputFields(state, model).source, max_new_tokens: most };
  const { results } = await call({ path: "v1/generate", body }, signal);
  return { ...state, target: results[0].text };
}

/**
 * @param {State} given
 * @param {Model} model
 * @param {AbortSignal} signal
 * @returns {Promise<Input>}
 */
export async function readInput(given, model, signal) {
  const state = await withOwnTarget(given, model, signal);
  const typed = typedInput(state, model);
  const sides = inputFields(state, model);
  const fields = { ...sides.source, ...sides.target, ...segmentFields(state, model) };
  const unit = typed.isIds ? {} : { offset_unit: "utf16" };
  const hasTwoStacks = model.architecture === "encoder-decoder";

  // The keys' positions come only with some weights.
  const least = hasMemory(model)
    ? { return: ["attention"], select: { layers: [0], heads: [0], positions: [0] } }
    : { return: [] };
  // Only /v1/forward labels ids, and knows what a decoder reads and a memory holds.
  const [tokenized, described] = await Promise.all([
    typed.isIds ? null : call({ path: "v1/tokenize", body: { ...sides.source, ...unit } }, signal),
    typed.isIds || hasTwoStacks || hasMemory(model)
      ? call(forwardRequest({ ...fields, ...unit, ...least }), signal)
      : null,
  ]);
  const source = readSequence(tokenized ?? described, "", typed.text);
  const target = hasTwoStacks ? readSequence(described, "target_", typed.target) : source;
  const remembered = Math.max(described?.key_positions?.[0].indexOf(0) ?? 0, 0);
  const tokens = [...new Array(remembered).fill(MEMORY), ...source.tokens];
  return { fields, source, target, context: { ...source, tokens, remembered } };
}

/**
 * What the columns of this attention's weights stand for.
 * @param {Input} input
 * @param {Kind} kind
 */
export const columnsOf = (input, kind) => (kind.id === "self" ? input.context : input[kind.keys]);

/**
 * What a decoder writes as it reads each token of this sequence: the next one, and at last the end.
 * @param {Sequence} target
 * @returns {Sequence}
 */
export const writtenBy = (target) => ({
  ...target,
  tokens: [...target.tokens.slice(1), { ...MEMORY, label: "(end)", isSpecial: true }],
});

/** @param {Sequence} sequence */
export const placesOf = ({ tokens, remembered }) => tokens.map((_, i) => i - remembered);

/** @param {Sequence} sequence */
export const labelsOf = (sequence) => sequence.tokens.map(({ label }) => label);

/**
 * The last token that is not punctuation, if the text has one.
 * @param {{label: string, end: number}[]} tokens
 */
export function lastWord(tokens) {
  const index = tokens.findLastIndex(({ label, end }) => end > 0 && /[\p{L}\p{N}]/u.test(label));
  return index >= 0 ? index : tokens.length - 1;
}

/**
 * Where predictions say most: at a mask token, at the end of a prompt, or where the last word is
 * predicted.
 * @param {Model} model
 * @param {Sequence} sequence
 * @param {number} chosen  Wins if it is in range.
 */
export function followedPosition({ architecture }, { text, tokens }, chosen) {
  if (tokens[chosen]) return chosen;
  const mask = tokens.findIndex(({ label }) => /^(\[MASK\]|<mask>)$/.test(label));
  if (mask >= 0) return mask;
  if (architecture === "decoder" || text === null) return tokens.length - 1;
  return Math.max(lastWord(tokens) - (architecture === "encoder" ? 0 : 1), 0);
}
