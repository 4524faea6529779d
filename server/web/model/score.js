/**
 * The one number that Circuits explains: an answer's logit less a rival's, after a prompt. A
 * contrasting prompt, of as many tokens, is the second row of the batch.
 */
import { ApiError, call } from "../api/client.js";
import { typedInput } from "./examples.js";
import { followedPosition, forwardRequest, readInput, tokenize, tokenLabel } from "./input.js";
import { lastKind } from "./kinds.js";

/** @import { Body, Model, Prediction } from "../api/types.js" */
/** @import { State } from "../state.js" */
/** @import { Input } from "./input.js" */

/**
 * @typedef {{state: State, model: Model, signal: AbortSignal}} Asking
 *
 * @typedef {object} Answer
 * @property {number} id
 * @property {string} label
 * @property {string[]} [pieces]  All the tokens of what was typed. `id` is the first one's.
 *
 * @typedef {object} Question
 * @property {Input} input
 * @property {Input | null} contrast
 * @property {Answer[]} answers  The score is the first one's logit less the second's.
 * @property {boolean} isSpaced  Typed answers were read with a space before them.
 * @property {number} position  Of the logits.
 * @property {Body} attribute
 */

const WORDLIKE = /[\p{L}\p{N}]/u;

/**
 * The field that an error is shown under, and named after, is the box where the text was typed.
 * @param {string} box
 * @returns {(error: unknown) => never}
 */
const blaming = (box) => (error) => {
  if (!(error instanceof ApiError && /^(text|tokens)\b/.test(error.param ?? ""))) throw error;
  throw Object.assign(error, { param: `${box}_${error.param}` });
};

/**
 * The contrasting prompt, with the same target as the prompt has.
 * @param {Asking} asking
 * @param {Input} input
 */
async function readContrast({ state, model, signal }, { fields }) {
  const { contrast } = typedInput(state, model);
  if (contrast.trim() === "") return null;
  const target = typeof fields.target_text === "string" ? fields.target_text : state.target;
  const other = { ...state, text: contrast, tokens: contrast, target };
  return readInput(other, model, signal).catch(blaming("contrast"));
}

/**
 * A decoder answers at its prompt's end, and any other model at the followed token.
 * @param {Asking} asking
 * @param {Input} input
 */
function scoredPosition({ state, model }, { source, target }) {
  const followed = target === source ? state.follow : state.followTarget;
  return followedPosition(model, target, model.architecture === "decoder" ? -1 : followed);
}

/**
 * The fields that ask for the predictions at one position.
 * @param {Model} model
 * @param {number} position
 */
export const predictingAt = (model, position) => ({
  return: ["predictions"],
  ...(model.head !== "sequence" && { [lastKind(model).select]: { positions: [position] } }),
});

/**
 * @param {Asking} asking
 * @param {Input} input
 * @returns {Promise<Prediction[]>}
 */
async function likeliest(asking, input) {
  const fields = { ...input.fields, ...predictingAt(asking.model, scoredPosition(asking, input)) };
  return (await call(forwardRequest(fields), asking.signal)).predictions.flat(2);
}

/**
 * " Mary" and "Mary" are different tokens, and a space in a box cannot be seen. Unless the user
 * says, an answer starts a new word if the likeliest word or number does.
 * @param {State} state
 * @param {Prediction[]} likely
 */
function startsWord({ spaced }, likely) {
  const word = likely.find(({ label }) => WORDLIKE.test(label ?? ""));
  return spaced ? spaced === "yes" : (word?.label?.startsWith(" ") ?? true);
}

/**
 * Whether the answers are typed as text, and not as classes or ids.
 * @param {Model} model
 */
export const answersInText = (model) => model.head === "vocabulary" && model.tokenizer;

/**
 * An answer's tokens, as they would be within a text. Many tokenizers start a new word at a text's
 * start, so the answer goes after a character of another sort, with which it will not merge.
 * @param {Asking} asking
 * @param {string} typed
 * @param {boolean} isSpaced
 */
async function piecesOf({ model, signal }, typed, isSpaced) {
  const before = (WORDLIKE.test(typed[0]) ? "=" : "a") + (isSpaced ? " " : "");
  const side = model.architecture === "encoder-decoder" && { side: "target" };
  const { tokens } = await tokenize({ model: model.id, text: before + typed, ...side }, signal);
  return tokens.filter(({ end }) => end > before.length);
}

/**
 * @param {Asking} asking
 * @param {"answer" | "versus"} box
 * @param {boolean} isSpaced
 * @returns {Promise<Answer | null>} Null if the box is empty.
 */
async function readAnswer(asking, box, isSpaced) {
  const { state, model } = asking;
  const typed = typedInput(state, model)[box].trim();
  if (typed === "") return null;
  if (answersInText(model)) {
    const pieces = await piecesOf(asking, typed, isSpaced).catch(blaming(box));
    if (pieces.length > 0) return { ...pieces[0], pieces: pieces.map(({ label }) => label) };
  }
  const { labels = [], sizes } = model;
  const named = labels.findIndex((label) => label.toLowerCase() === typed.toLowerCase());
  const id = named < 0 && /^\d+$/.test(typed) ? Number(typed) : named;
  if (id >= 0 && id < sizes.outputs) return { id, label: labels[id] ?? String(id) };
  const choices = labels.length > 0 ? labels.join(", ") : `0 to ${sizes.outputs - 1}`;
  const message = `“${typed}” is none of this model's outputs${answersInText(model) ? "" : `: ${choices}`}.`;
  throw new ApiError(422, { message, param: `${box}_text` });
}

/**
 * @param {Answer | null} other
 * @param {Prediction[]} likely
 * @returns {Answer | null} Null for a model with one output.
 */
function bestBut(other, likely) {
  const best = likely.find(({ id }) => id !== other?.id);
  return best ? { id: best.id, label: tokenLabel(best.label, best.id) } : null;
}

/**
 * An empty box stands for the likeliest answer: to the prompt, or for the rival to its contrast.
 * @param {Asking} asking
 * @param {Input} input
 * @returns {Promise<Question>}
 */
export async function readQuestion(asking, input) {
  const [contrast, likely] = await Promise.all([
    readContrast(asking, input),
    likeliest(asking, input),
  ]);
  const isSpaced = startsWord(asking.state, likely);
  const typed = await readAnswer(asking, "answer", isSpaced);
  const typedRival = await readAnswer(asking, "versus", isSpaced);
  const answer = typed ?? bestBut(typedRival, likely);
  const rival =
    typedRival ??
    bestBut(
      answer,
      contrast ? await likeliest(asking, contrast).catch(blaming("contrast")) : likely,
    );
  const answers = [answer, rival].flatMap((each) => each ?? []);
  const position = scoredPosition(asking, input);
  const attribute = {
    id: answers[0].id,
    versus: answers[1]?.id,
    ...(asking.model.head !== "sequence" && { position }),
  };
  return { input, contrast, answers, isSpaced, position, attribute };
}

/**
 * The fields of a batch of the prompt and its contrast.
 * @param {Input} input
 * @param {Input} contrast
 * @returns {Body}
 */
export function pairFields(input, contrast) {
  const fields = Object.entries(input.fields).map(([name, value]) => [
    name,
    /^(target_)?(text|tokens)$/.test(name) ? [value, contrast.fields[name]] : value,
  ]);
  return Object.fromEntries(fields);
}
