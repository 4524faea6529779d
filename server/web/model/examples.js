/** What the input boxes hold until the user types. */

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

/**
 * @param {State} state
 * @param {Model} model
 */
export function typedInput(state, model) {
  const isIds = state.ids || !model.tokenizer;
  const prose = model.family === "t5" ? T5 : BY_ARCHITECTURE[model.architecture];
  const example = isIds ? IDS : prose;
  return { isIds, text: state.text ?? example.text, target: state.target ?? example.target };
}
