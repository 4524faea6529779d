/** Turns what the user typed into request fields and labelled tokens. */
import { call } from "../api/client.js";
import { answeredFields, readsConversation } from "./conversation.js";
import { typedInput } from "./examples.js";
import { predictsNext } from "./kinds.js";
import { hasMemory, segmentFields } from "./sparsity.js";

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
 * @typedef {object} Sequence
 * @property {string | null} text  Null for ids.
 * @property {Token[]} tokens
 * @property {number} remembered  How many of the first tokens only stand for keys in memory.
 * @property {number} cut  How many tokens of the text were past the model's limit.
 *
 * @typedef {object} Input
 * @property {Body} fields
 * @property {Sequence} source
 * @property {Sequence} target  What the last stack reads: with one stack, `source`.
 * @property {Sequence} context  The source after the memory that Transformer-XL starts with.
 * @property {{text: string, isCut: boolean}} [ownTarget]  If the model wrote the target itself.
 */

export const MOST_OWN_TOKENS = 64;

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
 * The model and its source, as request fields.
 * @param {State} state
 * @param {Model} model
 * @returns {Body}
 */
export function sourceFields(state, model) {
  const { isIds, text } = typedInput(state, model);
  if (isIds) return { model: model.id, tokens: parseIds(text) };
  return { model: model.id, text, ...(state.truncate && { truncate: true }) };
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
 * @param {(number | null)[]} [words]  Each token's word id.
 * @returns {Sequence}
 */
function readSequence(reply, prefix, text, words) {
  const [ids, pieces, offsets, cut] = ["tokens", "pieces", "offsets", "truncated"].map(
    (name) => reply[prefix + name]?.[0],
  );
  const tokens = /** @type {number[]} */ (ids).map((id, i) => {
    const [start, end] = offsets?.[i] ?? [0, 0];
    const isSpecial = words?.[i] === null;
    // As in the API, a space ends a word too: some tokenizers call a whole text one word.
    const last = offsets?.[i - 1]?.[1];
    const isAfterSpace = last > 0 && start >= last && /^\S\s$/.test(text.slice(last - 1, last + 1));
    const continuesWord =
      Boolean(words && words[i] === words[i - 1]) && !isSpecial && !isAfterSpace;
    return { id, label: tokenLabel(pieces?.[i], id), start, end, isSpecial, continuesWord };
  });
  return { text: offsets ? text : null, tokens, remembered: 0, cut: cut ?? 0 };
}

/**
 * @param {Body} fields  With a text, or messages.
 * @param {AbortSignal} [signal]
 */
export async function tokenize(fields, signal) {
  const body = { ...fields, offset_unit: "utf16" };
  const reply = await call({ path: "v1/tokenize", body }, signal);
  return readSequence(reply, "", reply.prompt ?? fields.text, reply.word_ids[0]);
}

/**
 * Whether an empty target stands for the model's own output.
 * @param {Model} model
 */
export const writesTarget = (model) =>
  model.architecture === "encoder-decoder" && predictsNext(model);

/**
 * @param {Body} source
 * @param {Model} model
 * @param {AbortSignal} [signal]
 */
async function writeTarget(source, model, signal) {
  const most = Math.min(MOST_OWN_TOKENS, (model.limits.max_tokens ?? Infinity) - 1);
  const body = { ...source, max_new_tokens: most };
  const [result] = (await call({ path: "v1/generate", body }, signal)).results;
  return { text: result.text, isCut: result.finish_reason === "length" };
}

/**
 * The request fields of what the views read: what was typed, with any generated text in its place.
 * @param {State} state
 * @param {Model} model
 * @param {AbortSignal} [signal]
 * @returns {Promise<{source: Body, target: Body, ownTarget?: Input["ownTarget"]}>}
 */
async function readSides(state, model, signal) {
  if (readsConversation(state, model)) return { source: answeredFields(state, model), target: {} };
  const { isIds, text, target: typed } = typedInput(state, model);
  const source = sourceFields(state, model);
  if (model.architecture !== "encoder-decoder") {
    return {
      source: isIds ? source : { ...source, text: text + (state.result ?? "") },
      target: {},
    };
  }
  if (isIds) return { source, target: typed.trim() ? { target_tokens: parseIds(typed) } : {} };

  const given = state.result ?? typed;
  const isOwn = given.trim() === "" && writesTarget(model);
  const ownTarget = isOwn ? await writeTarget(source, model, signal) : undefined;
  const target = ownTarget?.text ?? given;
  return { source, target: target.trim() ? { target_text: target } : {}, ownTarget };
}

/**
 * What a decoder reads: its start token, then the target. Only /v1/tokenize gives word ids.
 * @param {any} reply  Of /v1/forward.
 * @param {Body} fields
 * @param {AbortSignal} [signal]
 */
async function readTarget(reply, { model, truncate, target_text: text }, signal) {
  if (typeof text !== "string") return readSequence(reply, "target_", "");
  const body = { model, truncate, text, side: "target" };
  const { word_ids: words } = await call({ path: "v1/tokenize", body }, signal);
  return readSequence(reply, "target_", text, [null, ...words[0]]);
}

/**
 * @param {State} state
 * @param {Model} model
 * @param {AbortSignal} [signal]
 * @returns {Promise<Input>}
 */
export async function readInput(state, model, signal) {
  const { ownTarget, ...sides } = await readSides(state, model, signal);
  const fields = { ...sides.source, ...sides.target, ...segmentFields(state, model) };
  const isText = !("tokens" in sides.source);
  const hasTwoStacks = model.architecture === "encoder-decoder";

  // The keys' positions come only with some weights.
  const least = hasMemory(model)
    ? { return: ["attention"], select: { layers: [0], heads: [0], positions: [0] } }
    : { return: [] };
  const unit = isText && { offset_unit: "utf16" };
  // Only /v1/forward labels ids, and knows what a decoder reads and a memory holds.
  const [tokenized, described] = await Promise.all([
    isText ? tokenize(sides.source, signal) : null,
    (!isText || hasTwoStacks || hasMemory(model)) &&
      call(forwardRequest({ ...fields, ...unit, ...least }), signal),
  ]);
  const source = tokenized ?? readSequence(described, "", "");
  const target = hasTwoStacks ? await readTarget(described, fields, signal) : source;
  const remembered = Math.max(described.key_positions?.[0].indexOf(0) ?? 0, 0);
  const tokens = [...new Array(remembered).fill(MEMORY), ...source.tokens];
  return { fields, source, target, context: { ...source, tokens, remembered }, ownTarget };
}

/**
 * The parts of a text that its tokenizer has no token for.
 * @param {Sequence} sequence
 */
export function unknownParts({ text, tokens }) {
  const parts = tokens.flatMap(({ label, start, end }) => {
    const part = text?.slice(start, end);
    return part && /^(\[UNK\]|<unk>)$/.test(label) && part.trim() !== label ? part : [];
  });
  return [...new Set(parts.map((part) => tokenLabel(part, 0)))];
}

/**
 * What a decoder writes as it reads each token of this sequence: the next one, and after a text its
 * end. What follows a list of ids is not known.
 * @param {Sequence} target
 * @returns {Sequence}
 */
export const writtenBy = (target) => ({
  ...target,
  tokens: [
    ...target.tokens.slice(1),
    { ...MEMORY, label: target.text ? "(end)" : "(next)", isSpecial: true },
  ],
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
