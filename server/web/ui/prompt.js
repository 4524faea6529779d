/** The model menu and the input boxes, which stay in place while views change below them. */
import { INTRODUCTIONS, isTrainedTranslator, modelChange, typedInput } from "../model/examples.js";
import { NO_INPUT } from "../state.js";
import { byId, html } from "./dom.js";
import { counted } from "./format.js";

/** @import { Model } from "../api/types.js" */
/** @import { State } from "../state.js" */

const TYPING_PAUSE_MS = 150;

const modelMenu = byId("model", HTMLSelectElement);
const boxes = {
  text: byId("source", HTMLTextAreaElement),
  target: byId("target", HTMLTextAreaElement),
};

/** @type {{state: State, model: Model, models: Model[]}} */
let shown;
/** @type {Partial<State>} What has been typed and is not yet in the state. */
let typed = {};

/** @param {Model} model */
function describe({ architecture, sizes }) {
  const layers = sizes.decoder_layers
    ? `${sizes.layers} + ${sizes.decoder_layers} layers`
    : counted(sizes.layers, "layer");
  const size = new Intl.NumberFormat("en", { notation: "compact" }).format(sizes.parameters);
  return [architecture, layers, counted(sizes.heads, "head"), `${size} parameters`]
    .map((fact) => fact.replaceAll(" ", "\u00a0"))
    .join(" · ");
}

/**
 * @param {State} state
 * @param {Model} model
 * @param {Model[]} models
 */
export function showPrompt(state, model, models) {
  shown = { state, model, models };
  const input = typedInput({ ...state, ...typed }, model);
  const hasTarget = model.architecture === "encoder-decoder";
  const form = input.isIds ? `token ids, 0 to ${model.sizes.vocab_size - 1}` : "text";

  if (modelMenu.length === 0) modelMenu.append(...models.map(({ id }) => html("option", {}, id)));
  modelMenu.value = model.id;
  byId("model-facts").textContent = describe(model);
  byId("model-about").textContent = INTRODUCTIONS.get(model.id) ?? "";
  byId("source-label").textContent = `${hasTarget ? "Source" : "Input"} ${form}`;
  byId("target-label").textContent = `Target ${form}`;
  byId("target-field").hidden = !hasTarget || state.view === "generate";
  byId("input-mode").hidden = !model.tokenizer;
  byId("input-mode").textContent = input.isIds ? "Type text" : "Type ids";
  boxes.target.placeholder =
    isTrainedTranslator(model) && !input.isIds ? "The model's own output" : "";
  // Setting a box to its own value would end an input method's composition.
  if (boxes.text.value !== input.text) boxes.text.value = input.text;
  if (boxes.target.value !== input.target) boxes.target.value = input.target;
  byId("prompt").hidden = false;
  showTokenCount(null);
  if (state.model && state.model !== model.id) {
    const text = `This server has no model named “${state.model}”, so this is ${model.id}.`;
    byId("notices").append(html("p", { class: "warning" }, text));
  }
}

/** @param {number | null} count */
export function showTokenCount(count) {
  byId("token-count").textContent = count === null ? "" : counted(count, "token");
}

/** @param {(change: Partial<State>) => void} update */
export function bindPrompt(update) {
  let timer = 0;
  /** @param {Partial<State>} [change] */
  const commit = (change) => {
    clearTimeout(timer);
    const all = { model: shown.model.id, ...typed, ...change };
    typed = {};
    update(all);
  };
  for (const [name, box] of Object.entries(boxes)) {
    box.addEventListener("input", () => {
      typed = { ...typed, [name]: box.value };
      clearTimeout(timer);
      timer = setTimeout(() => commit(), TYPING_PAUSE_MS);
    });
  }
  modelMenu.addEventListener("change", () => {
    commit(modelChange(shown.state, shown.model, shown.models[modelMenu.selectedIndex]));
  });
  byId("input-mode").addEventListener("click", () =>
    commit({ ...NO_INPUT, ids: !shown.state.ids }),
  );
}
