/** A conversation with a chat model: its messages in the state, in requests, and among the tokens. */
import { call } from "../api/client.js";

/** @import { Body, Model } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Group } from "./groups.js" */

/**
 * @typedef {{role: "system" | "user" | "assistant", content: string}} Message
 *
 * @typedef {object} Turn  A message as the model read it.
 * @property {Message["role"]} role
 * @property {string} text
 * @property {Group[]} tokens  Their offsets count in `text`, and their positions in the prompt.
 */

/** @param {Model} model */
export const canChat = (model) => model.chat && model.architecture === "decoder";

/**
 * Whether Generate holds a conversation.
 * @param {State} state
 * @param {Model} model
 */
export const isChatting = (state, model) => canChat(model) && !state.plain;

/**
 * Whether the user has taken the conversation to the views of one input, in place of the text.
 * @param {State} state
 * @param {Model} model
 */
export const studiesConversation = (state, model) => canChat(model) && state.reply !== null;

/**
 * Whether the current view reads it so.
 * @param {State} state
 * @param {Model} model
 */
export const readsConversation = (state, model) =>
  studiesConversation(state, model) && !["generate", "circuits"].includes(state.view);

/** @param {State} state */
export const contentsOf = (state) => Object.values(state.messages);

/** @param {string[]} contents */
export const withContents = (contents) => ({ messages: Object.fromEntries(contents.entries()) });

/**
 * @typedef {object} Exchange  The conversation as it stands on the page.
 * @property {string[]} contents  The answer so far included.
 * @property {number} [cut]  That answer's tokens, unless it has ended by itself.
 */

/**
 * The change that adds a message of the user's.
 * @param {Exchange} earlier
 * @param {string} message
 * @returns {(state: State) => Partial<State>}
 */
export const sending =
  ({ contents, cut }, message) =>
  (state) => ({
    ...withContents([...contents, message]),
    cuts: { ...state.cuts, ...(cut !== undefined && { [contents.length - 1]: String(cut) }) },
    draft: "",
  });

/**
 * The change that puts the user's last message back in the box where it was typed. The answer before
 * it is generated again, as far as it had come.
 * @param {State} state
 */
export function takingBack(state) {
  const contents = contentsOf(state);
  const draft = [contents.at(-1), state.draft].filter(Boolean).join("\n");
  const { [contents.length - 2]: cut, ...cuts } = state.cuts;
  const stopped = /^\d+$/.test(cut) ? Number(cut) : -1;
  return { ...withContents(contents.slice(0, -2)), cuts, stopped, draft, view: "generate" };
}

/**
 * @param {State} state
 * @returns {Message[]}
 */
export function messagesOf(state) {
  /** @type {Message[]} */
  const turns = contentsOf(state).map((content, i) => ({
    role: i % 2 ? "assistant" : "user",
    content,
  }));
  return state.system.trim() ? [{ role: "system", content: state.system }, ...turns] : turns;
}

/**
 * The request fields of the conversation, with as much of its answer as the state has.
 * @param {State} state
 * @param {Model} model
 * @returns {Body}
 */
export function answeredFields(state, model) {
  const fields = { model: model.id, messages: messagesOf(state) };
  if (!state.reply) return fields;
  const messages = [...fields.messages, { role: "assistant", content: state.reply }];
  return { ...fields, messages, continue_final_message: true };
}

/**
 * Finds each message among the prompt's tokens. The others are the template's own. Only the server
 * knows where the template put a message, and it says so beside merged attention.
 * @param {State} state
 * @param {Model} model
 * @param {AbortSignal} signal
 * @returns {Promise<{turns: Turn[], template: number[], length: number, warnings: string[]}>}
 */
export async function readConversation(state, model, signal) {
  const messages = messagesOf(state);
  const body = {
    model: model.id,
    messages,
    offset_unit: "utf16",
    return: ["attention"],
    select: { layers: [0], heads: [0] },
    reduce: { groups: "messages" },
  };
  const reply = await call({ path: "v1/forward", body }, signal);
  /** @type {[number, number][]} */
  const offsets = reply.offsets[0];
  const unclaimed = new Set(offsets.keys());
  const turns = messages.map(({ role }, i) => {
    const [from, to] = reply.groups[0][i].offsets;
    const tokens = offsets.flatMap(([first, last], place) => {
      const [start, end] = [Math.max(first, from) - from, Math.min(last, to) - from];
      const isOwn = start < end && unclaimed.delete(place);
      return isOwn ? { label: "", start, end, positions: [place], place } : [];
    });
    return { role, text: reply.prompt.slice(from, to), tokens };
  });
  return {
    turns,
    template: [...unclaimed],
    length: offsets.length,
    warnings: reply.warnings ?? [],
  };
}
