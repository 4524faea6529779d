/** What the page shows until the user chooses a model and types. */
import { NO_EXPERIMENT, NO_INPUT } from "../state.js";

/** @import { Model } from "../api/types.js" */
/** @import { State } from "../state.js" */

const IDS = { text: "1 2 3 4 5 2 3", target: "1 4 3 2" };
const GERMAN = "Die Katze schläft in der warmen Küche.";

const BY_ARCHITECTURE = {
  encoder: { text: "The animal didn't cross the street because it was too tired.", target: "" },
  decoder: { text: "When Mary and John went to the store, John gave a drink to", target: "" },
  "encoder-decoder": { text: "The cat sleeps in the warm kitchen.", target: GERMAN },
};

const T5 = {
  text: "translate English to German: The cat sleeps in the warm kitchen.",
  target: GERMAN,
};

const DATE = { text: "Thursday, 27 March 1986", target: "" };

/** Choices that mean nothing to another model. */
const OF_MODEL = { position: -1, output: -1, baseline: "", segment: null, memory: null };

/** What a first visitor must know of the built-in models. */
export const INTRODUCTIONS = new Map([
  ["dates", "Rewrites a date as year-month-day. Type your own."],
  ["tiny", "Untrained: its numbers are real, but mean nothing."],
]);

/**
 * With no model of the user's own, `dates` is the one whose attention means something.
 * @param {Model[]} models  The server's default comes first.
 */
export const openingModel = (models) =>
  (models[0].id === "tiny" && models.find(({ id }) => id === "dates")) || models[0];

/**
 * Whether `attnd train` made it from pairs of texts. No example could know its languages, so it
 * writes its own target, and opens on its alignment.
 * @param {Model} model
 */
export const isTrainedTranslator = ({ family, architecture }) =>
  family === "attnd" && architecture === "encoder-decoder";

/** @param {Model} model */
function textExample(model) {
  const usual = model.family === "t5" ? T5 : BY_ARCHITECTURE[model.architecture];
  if (!isTrainedTranslator(model)) return usual;
  return model.id === "dates" ? DATE : { ...usual, target: "" };
}

/**
 * @param {State} state
 * @param {Model} model
 */
export function typedInput(state, model) {
  const isIds = state.ids || !model.tokenizer;
  const example = isIds ? IDS : textExample(model);
  return { isIds, text: state.text ?? example.text, target: state.target ?? example.target };
}

/**
 * The change of state that goes from one model to the next. Text means the same to both; ids do not.
 * @param {State} state
 * @param {Model} model
 * @param {Model} next
 * @returns {Partial<State>}
 */
export function modelChange(state, model, next) {
  const keepsText = next.tokenizer && !typedInput(state, model).isIds;
  return { ...(keepsText ? NO_EXPERIMENT : NO_INPUT), ...OF_MODEL, model: next.id, ids: false };
}
