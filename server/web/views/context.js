/** What a view is given, and the controls that several views share. */
import { exchangeWithStep } from "../history.js";
import { placesChanged, readChanges, toggling } from "../model/changes.js";
import { readsConversation, studiesConversation } from "../model/conversation.js";
import { typedInput } from "../model/examples.js";
import { followedPosition, readInput } from "../model/input.js";
import { attentionKinds } from "../model/kinds.js";
import { allLabels, carryMarks } from "../model/marks.js";
import { range } from "../model/matrix.js";
import { attentionAt, hasMemory, segmentFields, windowAt } from "../model/sparsity.js";
import { menu, numberField, segmented, toggle, toolbar } from "../ui/controls.js";
import { showToast } from "../ui/feedback.js";
import { counted } from "../ui/format.js";
import { showReading } from "../ui/prompt.js";

/** @import { Model } from "../api/types.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Kind } from "../model/kinds.js" */
/** @import { Change, State } from "../state.js" */
/** @import { Child } from "../ui/dom.js" */

/**
 * @typedef {object} Page
 * @property {State} state  Always the current one. `loadInput` may move the marks in it.
 * @property {AbortSignal} signal  Fires when a newer state makes this drawing stale.
 * @property {(change: Change) => Promise<void>} update  Takes a step that Back undoes, and draws
 *   again. A change that builds on the state must be a function of it.
 * @property {(change: Change) => void} keep  Puts in the state what the page already shows.
 * @property {(...nodes: Child[]) => void} showControls  Call it before any slow request, so that
 *   the controls are there while it lasts, and after it fails.
 * @property {(...nodes: Child[]) => void} show  Replaces the view's results.
 *
 * @typedef {object} Place
 * @property {Model} model
 * @property {Kind} kind
 * @property {number} layer  In range, unlike the state's.
 * @property {number} head
 *
 * @typedef {Page & Place & {models: Model[]}} Context
 */

/** @type {Record<string, string>} */
const LAYER_KINDS = { local: " (local)", lsh: " (LSH)" };

/**
 * Reads the input. If it was edited since this model last read it, the marks follow their tokens.
 * @param {Context} context
 */
export async function loadInput(context) {
  const { state, model, signal, keep } = context;
  const input = await readInput(state, model, signal);
  signal.throwIfAborted();
  showReading(input);
  // Circuits reads the text even while the marks stand on a conversation.
  if (studiesConversation(state, model) && !readsConversation(state, model)) return input;
  const labels = allLabels(input);
  const old = exchangeWithStep(`tokens of ${model.id}`, labels);
  if (old && JSON.stringify(old) !== JSON.stringify(labels)) {
    const marks = carryMarks(context.state, model, old, labels);
    const lost = context.state.changes.length - marks.changes.length;
    if (lost > 0)
      showToast(`The experiment lost ${counted(lost, "change")} with the edited tokens.`);
    keep(marks);
  }
  return input;
}

/**
 * The state's field for the token followed on one side. With one stack, the two sides are one.
 * @param {Input} input
 * @param {"source" | "target"} side
 */
export const followField = (input, side) =>
  input[side] === input.source ? "follow" : "followTarget";

/**
 * The token followed on one side, and a function that follows another.
 * @param {Context} context
 * @param {Input} input
 * @param {"source" | "target"} side
 */
export function following({ state, model, update }, input, side) {
  const field = followField(input, side);
  return {
    position: followedPosition(model, input[side], state[field]),
    follow: (/** @type {number} */ position) => update({ [field]: position }),
  };
}

/**
 * @param {number} count
 * @returns {[number, string][]}
 */
export const numbered = (count) => range(count).map((i) => [i, String(i)]);

/** @param {Context} context */
export function kindControl({ model, kind, update }) {
  /** @type {[string, string][]} */
  const options = attentionKinds(model).map(({ id, title }) => [id, title]);
  const choose = (/** @type {string} */ id) => update({ kind: id });
  return options.length > 1 && segmented("kind", "Attention", options, kind.id, choose);
}

/** @param {Context} context */
export function headControls(context) {
  const { model, kind, layer, head, update } = context;
  /** @type {[number, string][]} */
  const layers = numbered(kind.layers).map(([i, text]) => {
    const place = { model, kind, layer: i };
    return [i, text + (windowAt(place) ? " (window)" : (LAYER_KINDS[attentionAt(place)] ?? ""))];
  });
  return toolbar(
    menu("layer", "Layer", layers, layer, (value) => update({ layer: value })),
    menu("head", "Head", numbered(kind.heads), head, (value) => update({ head: value })),
    segmentControls(context),
  );
}

/**
 * Transformer-XL's lengths, once the user's changes are counted.
 * @param {Context} context
 */
export const segmenting = ({ state, model }) => ({
  segment_length: model.sizes.segment_length,
  memory_length: model.sizes.memory_length ?? 0,
  ...segmentFields(state, model),
});

/** @param {Context} context */
export function segmentControls(context) {
  const { model, update } = context;
  if (!hasMemory(model)) return false;
  const { segment_length: segment, memory_length: memory } = segmenting(context);
  return toolbar(
    numberField(
      "segment_length",
      "Segment",
      { value: segment ?? "", min: 1, step: 1, placeholder: "whole" },
      (n) => update({ segment: String(n) }),
    ),
    numberField("memory_length", "Memory", { value: memory, min: 0, step: 1 }, (n) =>
      update({ memory: String(n) }),
    ),
  );
}

/**
 * Whether words are merged and special tokens hidden. Ids have neither.
 * @param {Context} context
 * @param {boolean} [canMerge]
 */
export function groupingOf({ state, model }, canMerge = true) {
  const isText = !typedInput(state, model).isIds;
  return { words: isText && canMerge && state.words, hideSpecial: isText && state.hideSpecial };
}

/** @typedef {ReturnType<typeof groupingOf>} Grouping */

/**
 * A line of a saved picture's caption.
 * @param {Grouping} grouping
 */
export const describeGrouping = ({ words, hideSpecial }) =>
  [words && "tokens merged into words", hideSpecial && "special tokens hidden"]
    .filter(Boolean)
    .join(", ");

/**
 * What must be said of a picture when tokens are left out of it.
 * @param {Grouping} grouping
 */
export const hiddenRemark = ({ hideSpecial }) =>
  hideSpecial ? " Hidden tokens keep their share." : "";

/**
 * @param {Context} context
 * @param {boolean} [canMerge]
 */
export const textControls = ({ state, model, update }, canMerge = true) =>
  !typedInput(state, model).isIds && [
    canMerge && toggle("words", "Merge into words", state.words, (words) => update({ words })),
    toggle("hide-special", "Hide special tokens", state.hideSpecial, (hideSpecial) =>
      update({ hideSpecial }),
    ),
  ];

/**
 * Whether an attention is causal, once the user's switch is counted.
 * @param {{state: State, model: Model, kind: Kind}} context
 */
export function isCausal({ state, model, kind }) {
  const switches = placesChanged(readChanges(state, model), kind, "causal");
  const isSwitched = kind.id !== "cross" && switches.some(([on]) => on === Number(!kind.causal));
  return kind.causal !== isSwitched;
}

/** @param {Context} context */
export function causalControl(context) {
  const { model, kind, update } = context;
  const flip = () => update(toggling(model, { kind, what: "causal", at: [Number(!kind.causal)] }));
  return kind.id !== "cross" && toggle("causal", "Causal mask", isCausal(context), flip);
}

/**
 * The caption of a saved picture.
 * @param {Context} context
 * @param {"stack" | "layer" | "head"} [scope]
 */
export function describePlace(context, scope = "head") {
  const { model, kind, layer, head } = context;
  const parts = [model.id, kind.title.toLowerCase(), `layer ${layer}`, `head ${head}`];
  const { segment_length: segment, memory_length: memory } = segmenting(context);
  const lengths = [segment && `segments of ${segment}`, hasMemory(model) && `memory of ${memory}`];
  return [...parts.slice(0, { stack: 2, layer: 3, head: 4 }[scope]), ...lengths]
    .filter(Boolean)
    .join(", ");
}
