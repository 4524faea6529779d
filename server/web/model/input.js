/** Turns what the user typed into request fields and labelled tokens. */
import { call } from "../api/client.js";
import { typedInput } from "./examples.js";

/** @import { ApiRequest, Body, Model } from "../api/types.js" */
/** @import { State } from "../state.js" */

/**
 * @typedef {object} Token
 * @property {number} id
 * @property {string} label
 * @property {number} start  In its text, in UTF-16 units, as JavaScript counts.
 * @property {number} end
 * @property {boolean} isSpecial  The tokenizer added it: it stands for no part of the text.
 * @property {boolean} continuesWord
 *
 * @typedef {{text: string | null, tokens: Token[]}} Sequence  `text` is null for ids.
 * @typedef {{fields: Body, source: Sequence, target: Sequence}} Input  With one stack, `target`
 *   is `source`: in either case, it is what the last stack reads.
 */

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
  return { text: offsets ? text : null, tokens };
}

/**
 * @param {State} state
 * @param {Model} model
 * @param {AbortSignal} signal
 * @returns {Promise<Input>}
 */
export async function readInput(state, model, signal) {
  const typed = typedInput(state, model);
  const sides = inputFields(state, model);
  const fields = { ...sides.source, ...sides.target };
  const unit = typed.isIds ? {} : { offset_unit: "utf16" };
  const hasTwoStacks = model.architecture === "encoder-decoder";

  // Only /v1/forward labels ids, and knows what a decoder reads.
  const [tokenized, described] = await Promise.all([
    typed.isIds ? null : call({ path: "v1/tokenize", body: { ...sides.source, ...unit } }, signal),
    typed.isIds || hasTwoStacks
      ? call(forwardRequest({ ...fields, ...unit, return: [] }), signal)
      : null,
  ]);
  const source = readSequence(tokenized ?? described, "", typed.text);
  const target = hasTwoStacks ? readSequence(described, "target_", typed.target) : source;
  return { fields, source, target };
}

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
