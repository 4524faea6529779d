/** The model menu and the input boxes, which stay in place while views change below them. */
import { isChatting, readsConversation } from "../model/conversation.js";
import { cautionFor, INTRODUCTIONS, typedInput } from "../model/examples.js";
import { MOST_OWN_TOKENS, readInput, unknownParts, writesTarget } from "../model/input.js";
import { attentionKinds } from "../model/kinds.js";
import { switchingModel } from "../state.js";
import { byId, fillBox, html, onEnter } from "./dom.js";
import { showWarnings } from "./feedback.js";
import { counted } from "./format.js";

/** @import { Model } from "../api/types.js" */
/** @import { Input, Sequence } from "../model/input.js" */
/** @import { State } from "../state.js" */
/** @import { Context } from "../views/context.js" */

const TYPING_PAUSE_MS = 150;
const MOST_LISTED = 8;

const modelMenu = byId("model", HTMLSelectElement);
const targetBox = byId("target", HTMLTextAreaElement);

/** Each box, and the state's field for it as text and as ids. */
const BOXES = /** @type {const} */ ([
  ["source", "text", "tokens"],
  ["target", "target", "targetTokens"],
  ["system", "system", "system"],
  ["contrast", "contrast", "contrastTokens"],
  ["answer-box", "answer", "answer"],
  ["versus", "versus", "versus"],
]).map(([id, name, idsName]) => ({ box: byId(id, HTMLTextAreaElement), name, idsName }));

/** @type {Context} */
let shown;
/** @type {Partial<State>} What has been typed and is not yet in the state. */
let typed = {};

/** @param {Model} model */
function describe(model) {
  const stacks = attentionKinds(model).slice(0, 2);
  const heads = [...new Set(stacks.map((kind) => kind.heads))];
  /** @type {(counts: number[], noun: string) => string} */
  const listed = (counts, noun) =>
    counts.length > 1 ? `${counts.join(" + ")} ${noun}s` : counted(counts[0], noun);
  const layers = stacks.map((kind) => kind.layers);
  const size = new Intl.NumberFormat("en", { notation: "compact" }).format(model.sizes.parameters);
  const parameters = [size, model.precision, "parameters"].filter(Boolean).join(" ");
  return [model.architecture, listed(layers, "layer"), listed(heads, "head"), parameters]
    .map((fact) => fact.replaceAll(" ", "\u00a0"))
    .join(" · ");
}

/**
 * Says that the views read a generated text too, and offers to leave it.
 * @param {Context} context
 */
function resultNote({ state, model, update }) {
  /** @type {(label: string, change: Partial<State>) => HTMLElement} */
  const leave = (label, change) =>
    html("button", { id: "drop-result", class: "link", onclick: () => update(change) }, label);
  if (readsConversation(state, model)) {
    return [
      "The input is the conversation, as the model's template spells it",
      ...(state.reply ? [", up to the answer's “", html("b", {}, state.reply), "” "] : [". "]),
      leave("Read a text instead", { reply: null }),
    ];
  }
  if (state.result === null || state.view === "generate" || state.ids) return [];
  const role = model.architecture === "decoder" ? "Followed by" : "The target is";
  return [
    `${role} the generated “`,
    html("b", {}, state.result),
    "” ",
    leave("Leave it out", { result: null }),
  ];
}

/** @param {Context} context */
export function showPrompt(context) {
  const { state, model, models } = context;
  if (shown?.models !== models) {
    modelMenu.replaceChildren(...models.map(({ id }) => html("option", {}, id)));
  }
  const isAnother = shown?.model !== model;
  shown = context;
  if (isAnother) showReading(null);
  const input = typedInput({ ...state, ...typed }, model);
  const hasTarget = model.architecture === "encoder-decoder";
  const isConversing = state.view === "generate" && isChatting(state, model);
  const form = input.isIds ? `token ids, 0 to ${model.sizes.vocab_size - 1}` : "text";

  modelMenu.value = model.id;
  byId("model-facts").textContent = describe(model);
  byId("model-about").textContent = INTRODUCTIONS.get(model.id) ?? "";
  byId("source-label").textContent =
    `${hasTarget ? "Source" : state.view === "circuits" ? "Prompt" : "Input"} ${form}`;
  byId("contrast-label").textContent = `Contrast ${form}`;
  byId("target-label").textContent = `Target ${form}`;
  byId("source-field").hidden = isConversing || readsConversation(state, model);
  byId("system-field").hidden = !isConversing;
  byId("target-field").hidden = !hasTarget || state.view === "generate";
  byId("input-mode").hidden = !model.tokenizer;
  byId("input-mode").textContent = input.isIds ? "Type text" : "Type ids";
  byId("result-note").replaceChildren(...resultNote(context));
  targetBox.placeholder = writesTarget(model) && !input.isIds ? "The model's own output" : "";
  const contents = { ...state, ...typed, ...input };
  for (const { box, name } of BOXES) fillBox(box, contents[name]);
  byId("prompt").hidden = false;
  if (state.model && state.model !== model.id) {
    showWarnings([`This server has no model named “${state.model}”, so this is ${model.id}.`]);
  }
}

/**
 * What the model makes of a text that its user would not expect.
 * @param {Sequence} sequence
 */
function surprises(sequence) {
  const unknown = unknownParts(sequence).map((part) => `“${part}”`);
  const listed = unknown.slice(0, MOST_LISTED).join(", ") + (unknown[MOST_LISTED] ? ", …" : "");
  return [
    unknown.length > 0 && `This model does not know ${listed}, and reads an unknown token.`,
    sequence.cut > 0 && `Too long: the last ${counted(sequence.cut, "token")} went unread.`,
  ];
}

/**
 * Shows how the model read the input.
 * @param {Pick<Input, "source"> & Partial<Input> | null} input  Null if it could not.
 */
export function showReading(input) {
  const { source, target, ownTarget } = input ?? {};
  const ofSource = source ? [cautionFor(shown.model, source.text), ...surprises(source)] : [];
  const ofTarget = ownTarget
    ? [ownTarget.isCut && `The model's own output is stopped at ${MOST_OWN_TOKENS} tokens.`]
    : target && target !== source
      ? surprises(target)
      : [];
  byId("token-count").textContent = source ? counted(source.tokens.length, "token") : "";
  byId("source-caution").textContent = ofSource.filter(Boolean).join(" ");
  byId("target-caution").textContent = ofTarget.filter(Boolean).join(" ");
  if (ownTarget) targetBox.placeholder = `The model's own output: ${ownTarget.text}`;
}

/**
 * The change that turns from text to its ids, or to the ids last typed for that text.
 * @param {Context} context
 * @returns {Promise<Partial<State>>}
 */
async function turningToIds({ state, model }) {
  const text = state.view === "generate" ? { ...state, result: null } : state;
  // A text that the model refuses has no ids, and its error is on the page already.
  const input = await readInput(text, model).catch(() => null);
  const idsOf = (/** @type {Sequence} */ { tokens }) => tokens.map(({ id }) => id).join(" ");
  const hasTarget = input && input.target !== input.source;
  const { contrast } = typedInput(state, model);
  const other =
    state.view === "circuits" &&
    contrast &&
    (await readInput({ ...state, text: contrast }, model).catch(() => null));
  return {
    ids: true,
    tokens: state.tokens ?? (input ? idsOf(input.source) : ""),
    targetTokens: state.targetTokens ?? (hasTarget ? idsOf(input.target) : null),
    contrastTokens: state.contrastTokens ?? (other ? idsOf(other.source) : null),
  };
}

/** What Circuits' boxes hold, so that an edit of the example's prompt does not empty them. */
function comparison() {
  const { isIds, contrast, answer, versus } = typedInput({ ...shown.state, ...typed }, shown.model);
  return isIds ? { contrastTokens: contrast } : { contrast, answer, versus };
}

/** @param {Context["update"]} update */
export function bindPrompt(update) {
  let timer = 0;
  function commit() {
    clearTimeout(timer);
    const change = typed;
    typed = {};
    if (Object.keys(change).length > 0) void update({ model: shown.model.id, ...change });
  }
  for (const { box, name, idsName } of BOXES) {
    box.addEventListener("input", () => {
      const { isIds } = typedInput(shown.state, shown.model);
      const beside = name === "text" && shown.state.view === "circuits" && comparison();
      typed = { ...typed, ...beside, [isIds ? idsName : name]: box.value };
      clearTimeout(timer);
      timer = setTimeout(commit, TYPING_PAUSE_MS);
    });
    onEnter(box, commit);
  }
  modelMenu.addEventListener("change", () => {
    const next = shown.models[modelMenu.selectedIndex];
    commit();
    void update(switchingModel(shown.model.id, next.id));
  });
  byId("input-mode").addEventListener("click", async () => {
    commit();
    const { state } = shown;
    const change = state.ids ? { ids: false } : await turningToIds(shown);
    const isStillWanted = shown.state.model === state.model && shown.state.text === state.text;
    if (isStillWanted) void update(change);
  });
}
