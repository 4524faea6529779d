/** What the page shows until the user chooses a model and types. */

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

export const QUESTION =
  "The library opens at nine. The museum opens at eleven. The pool is closed on Mondays.\n\nWhen does the museum open?";

/** What a first visitor must know of the built-in models. */
export const INTRODUCTIONS = new Map([
  [
    "dates",
    "Rewrites a date as year-month-day. It reads the years 1000 to 2999, with the month named in English (27 March 1986; Mar 27th, 1986; 27-Mar-1986) or the year first (1986/3/27).",
  ],
  ["tiny", "Untrained: its numbers are real, but mean nothing."],
]);

/**
 * What to say of a text that a built-in model was not taught to read.
 * @param {Model} model
 * @param {string | null} text
 */
export const cautionFor = ({ id }, text) =>
  id === "dates" &&
  /(?<!\d)\d\d?[-./ ]+\d\d?[-./ ]+\d\d/.test(text ?? "") &&
  "This model never learned a day and a month in figures before the year, which countries read differently. Name the month, or put the year first.";

/**
 * With no model of the user's own, `dates` is the one whose attention means something.
 * @param {Model[]} models  The server's default comes first.
 */
export const openingModel = (models) =>
  (models[0]?.id === "tiny" && models.find(({ id }) => id === "dates")) || models[0];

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
 * A text that is nothing but ids can stand for them.
 * @param {string | null} text
 */
const asIds = (text) => (text && /^[\s,[\]]*\d[\d\s,[\]]*$/.test(text) ? text : null);

/**
 * What the input boxes hold. The example's target goes only with the example's source, and only to
 * a model that predicts it: a classifier's decoder reads the source again.
 * @param {State} state
 * @param {Model} model
 */
export function typedInput(state, model) {
  const isIds = state.ids || !model.tokenizer;
  const text = isIds ? (state.tokens ?? asIds(state.text)) : state.text;
  const target = isIds ? (state.targetTokens ?? asIds(state.target)) : state.target;
  const example = isIds ? IDS : textExample(model);
  const hasExample = (isIds || text === null) && model.head === "vocabulary";
  return {
    isIds,
    text: text ?? example.text,
    target: target ?? (hasExample ? example.target : ""),
  };
}
