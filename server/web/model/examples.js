/** What the page shows until the user chooses a model and types. */

/** @import { Model } from "../api/types.js" */
/** @import { State } from "../state.js" */

/** @typedef {Partial<Record<"text" | "target" | "contrast" | "answer" | "versus", string>>} Example */

/** Behaviours of a decoder, each in two prompts of as many tokens that call for other answers. */
export const CIRCUITS = [
  {
    title: "Who gets the drink",
    fields: {
      text: "When Mary and John went to the store, John gave a drink to",
      contrast: "When Mary and John went to the store, Mary gave a drink to",
      answer: "Mary",
      versus: "John",
    },
  },
  {
    title: "Recalling a fact",
    fields: {
      text: "The capital of France is the city of",
      contrast: "The capital of Italy is the city of",
      answer: "Paris",
      versus: "Rome",
    },
  },
  {
    title: "Repeating a list",
    fields: {
      text: "Say it twice: tree stone river bird, tree stone river",
      contrast: "Say it twice: tree stone river fish, tree stone river",
      answer: "bird",
      versus: "fish",
    },
  },
  {
    title: "A verb's number",
    fields: {
      text: "The keys to the cabinet",
      contrast: "The key to the cabinet",
      answer: "are",
      versus: "is",
    },
  },
];

const IDS = { text: "1 2 3 4 5 2 3", target: "1 4 3 2", contrast: "1 2 3 4 5 4 3" };

const TRANSLATION = {
  text: "The cat sleeps in the warm kitchen.",
  target: "Die Katze schläft in der warmen Küche.",
  contrast: "The cat sleeps in the warm sun.",
};

const BY_ARCHITECTURE = {
  encoder: {
    text: "The animal didn't cross the street because it was too tired.",
    contrast: "The animal didn't cross the street because it was too wide.",
  },
  decoder: CIRCUITS[0].fields,
  "encoder-decoder": TRANSLATION,
};

const T5 = {
  ...TRANSLATION,
  text: `translate English to German: ${TRANSLATION.text}`,
  contrast: `translate English to German: ${TRANSLATION.contrast}`,
};

const DATE = { text: "Thursday, 27 March 1986", contrast: "Thursday, 20 March 1986" };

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

/**
 * @param {Model} model
 * @returns {Example}
 */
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
 * What the input boxes hold. The rest of an example goes only with its source, and its target and
 * answers only to a model that predicts tokens: a classifier's decoder reads the source again.
 * @param {State} state
 * @param {Model} model
 */
export function typedInput(state, model) {
  const isIds = state.ids || !model.tokenizer;
  const text = isIds ? (state.tokens ?? asIds(state.text)) : state.text;
  const target = isIds ? (state.targetTokens ?? asIds(state.target)) : state.target;
  const contrast = isIds ? (state.contrastTokens ?? asIds(state.contrast)) : state.contrast;
  /** @type {Example} */
  const example = isIds ? IDS : textExample(model);
  const ofTokens = (isIds || text === null) && model.head === "vocabulary" ? example : {};
  return {
    isIds,
    text: text ?? example.text ?? "",
    target: target ?? ofTokens.target ?? "",
    contrast: contrast ?? (text === null ? example.contrast : null) ?? "",
    answer: state.answer ?? ofTokens.answer ?? "",
    versus: state.versus ?? ofTokens.versus ?? "",
  };
}
