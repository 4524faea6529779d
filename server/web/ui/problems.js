/** Says what went wrong in the page's words, and not the API's, with cures that the page offers. */
import { ApiError } from "../api/client.js";
import { takingBack } from "../model/conversation.js";
import { hasGradients } from "../model/kinds.js";
import { resetting, withoutSettings } from "../state.js";

/** @import { Model } from "../api/types.js" */
/** @import { Change, Name, State } from "../state.js" */

/**
 * @typedef {{label: string, change: Change}} Cure
 *
 * @typedef {object} Problem
 * @property {string} text
 * @property {Cure[]} cures
 * @property {string} [field]  The request field at fault.
 * @property {boolean} [isOfInput]  That field is one of the input boxes.
 */

/** @type {Map<string | null, {title: string, name: Name}>} Request fields on the page and in the state. */
const FIELDS = new Map([
  ["text", { title: "The text", name: "text" }],
  ["target_text", { title: "The target", name: "target" }],
  ["tokens", { title: "The input", name: "tokens" }],
  ["target_tokens", { title: "The target", name: "targetTokens" }],
  ["contrast_text", { title: "The contrast", name: "contrast" }],
  ["contrast_tokens", { title: "The contrast", name: "contrastTokens" }],
  ["answer_text", { title: "The answer", name: "answer" }],
  ["versus_text", { title: "The rival", name: "versus" }],
  ["max_new_tokens", { title: "New tokens", name: "length" }],
  ["temperature", { title: "Temperature", name: "temperature" }],
  ["seed", { title: "Seed", name: "seed" }],
  ["segment_length", { title: "Segment", name: "segment" }],
  ["memory_length", { title: "Memory", name: "memory" }],
  ["attribute.baseline_id", { title: "Baseline token id", name: "baseline" }],
]);

const RETRY = { label: "Try again", change: {} };

/** @param {string} message */
const inPageWords = (message) =>
  message
    .replace(/`(?:target_)?tokens(?:\[\d+\])?\[(\d+)\]`/g, "The id at position $1")
    .replace(/`([\w.]+)`/g, (quoted, name) => FIELDS.get(name)?.title ?? quoted);

/**
 * @param {ApiError} error
 * @param {Model} model
 * @returns {Problem}
 */
function tooManyTokens({ param, message }, { id, limits }) {
  if (param === "max_new_tokens") {
    const length = Number(message.match(/room for (\d+)/)?.[1]);
    const cures =
      length > 0 ? [{ label: `Ask for ${length}`, change: { length: String(length) } }] : [];
    return { text: inPageWords(message), cures };
  }
  const isText = param?.endsWith("text");
  const most = isText ? limits.max_text_tokens : limits.max_tokens;
  return {
    text: `${FIELDS.get(param)?.title ?? "The input"} is too long: ${id} reads at most ${most} tokens.`,
    cures: isText ? [{ label: "Read as much as fits", change: { truncate: true } }] : [],
  };
}

/**
 * @param {ApiError} error
 * @param {State} state
 * @param {Model} model
 * @returns {Problem}
 */
function refusedConversation({ code, message }, state, { id, limits }) {
  const text =
    code === "too_many_tokens"
      ? `The conversation is too long: ${id} reads at most ${limits.max_text_tokens} tokens.`
      : message;
  const cures = [{ label: "Take back the last message", change: takingBack }];
  const noSystem = { label: "Remove the system message", change: { system: "" } };
  return { text, cures: state.system ? [...cures, noSystem] : cures };
}

/**
 * @param {State} state
 * @param {Model} model
 * @returns {Cure[]}
 */
function quickerMethods({ view, method, patching }, model) {
  if (view === "attribution" && method !== "gradient_x_input") {
    return [{ label: "Use gradient × input", change: { method: "gradient_x_input" } }];
  }
  const canEstimate = view === "circuits" && patching !== "gradient" && hasGradients(model);
  return canEstimate
    ? [{ label: "Estimate from gradients", change: { patching: "gradient" } }]
    : [];
}

/**
 * @param {ApiError} error
 * @param {State} state
 * @param {Model} model
 * @returns {Problem}
 */
function describe(error, state, model) {
  const { code, param, message, status } = error;
  if (param?.startsWith("messages")) return refusedConversation(error, state, model);
  const field = FIELDS.get(param);
  switch (code) {
    case "too_many_tokens":
      return tooManyTokens(error, model);
    case "empty_input":
      return {
        text: "There is nothing to read yet.",
        cures: [{ label: "Use the example", change: resetting(field?.name ?? "text") }],
      };
    case "deadline_exceeded":
      return {
        text: "This takes longer than the server allows (`--timeout`). A shorter input is quicker.",
        cures: [...quickerMethods(state, model), RETRY],
      };
    case "sweep_too_large":
      return {
        text: "Patching every place would take longer than the server allows (`--timeout`). Shorter prompts are quicker.",
        cures: quickerMethods(state, model),
      };
    case "too_many_values":
    case "memory_limit": {
      const flag = code === "memory_limit" ? "--max-memory" : "--max-values";
      return {
        text: `This is more than the server allows (\`${flag}\`). Shorten the input.`,
        cures: [],
      };
    }
    case "unsupported_setting": {
      const cure =
        state.view === "generate" ? "" : " Type a target, so that it need not generate one.";
      return { text: message + cure, cures: [] };
    }
    case "missing_api_key":
    case "invalid_api_key":
      return { text: "This server needs its key.", cures: [{ ...RETRY, label: "Enter the key" }] };
    default: {
      const reset = field
        ? { label: "Use the default", change: resetting(field.name) }
        : { label: "Reset the settings", change: withoutSettings };
      const cures = status !== 422 ? [RETRY] : isOfInput(param) ? [] : [reset];
      return { text: inPageWords(message), cures };
    }
  }
}

/** @param {string | null} param */
const isOfInput = (param) => /^(target_)?(text|tokens)\b/.test(param ?? "");

/**
 * @param {unknown} error
 * @param {State} state
 * @param {Model} model
 * @returns {Problem}
 */
export function explain(error, state, model) {
  if (error instanceof ApiError) {
    const field = error.param?.match(/^\w+/)?.[0];
    return { ...describe(error, state, model), field, isOfInput: isOfInput(error.param) };
  }
  console.error(error);
  return { text: `The page failed: ${error}`, cures: [RETRY] };
}
