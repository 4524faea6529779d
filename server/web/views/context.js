/** What a view is given, and the controls that several views share. */
import { readInput } from "../model/input.js";
import { attentionKinds } from "../model/kinds.js";
import { range } from "../model/matrix.js";
import { attentionAt, hasMemory, segmentFields } from "../model/sparsity.js";
import { NO_EXPERIMENT } from "../state.js";
import { menu, numberField, segmented, toggle, toolbar } from "../ui/controls.js";
import { showTokenCount } from "../ui/prompt.js";

/** @import { Model } from "../api/types.js" */
/** @import { Input } from "../model/input.js" */
/** @import { Kind } from "../model/kinds.js" */
/** @import { State } from "../state.js" */
/** @import { Child } from "../ui/dom.js" */

/**
 * @typedef {object} Context
 * @property {State} state
 * @property {Model} model
 * @property {Model[]} models
 * @property {Kind} kind
 * @property {number} layer  In range, unlike the state's.
 * @property {number} head
 * @property {AbortSignal} signal  Fires when a newer state makes this drawing stale.
 * @property {(change: Partial<State> | ((now: State) => Partial<State>)) => void} update  A change
 *   that builds on the state must be a function: `state` is as old as this drawing.
 * @property {(...nodes: Child[]) => void} show  Replaces the view's content.
 */

/** @type {Record<string, string>} */
const LAYER_KINDS = { local: " (local)", lsh: " (LSH)" };

/** @param {Context} context */
export async function loadInput({ state, model, signal }) {
  const input = await readInput(state, model, signal);
  showTokenCount(input.source.tokens.length);
  return input;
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
  const choose = (/** @type {string} */ id) => update({ ...NO_EXPERIMENT, kind: id, position: -1 });
  return options.length > 1 && segmented("kind", "Attention", options, kind.id, choose);
}

/** @param {Context} context */
export function headControls(context) {
  const { model, kind, layer, head, update } = context;
  /** @type {[number, string][]} */
  const layers = numbered(kind.layers).map(([i, text]) => [
    i,
    text + (LAYER_KINDS[attentionAt({ model, kind, layer: i })] ?? ""),
  ]);
  return toolbar(
    menu("layer", "Layer", layers, layer, (value) => update({ layer: value })),
    menu("head", "Head", numbered(model.sizes.heads), head, (value) => update({ head: value })),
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
      update({ memory: String(n), blocked: [] }),
    ),
  );
}

/**
 * @param {Context} context
 * @param {Input} input
 * @param {boolean} [canMerge]
 */
export const textControls = ({ state, update }, { source }, canMerge = true) =>
  source.text !== null && [
    canMerge && toggle("words", "Merge into words", state.words, (words) => update({ words })),
    toggle("hide-special", "Hide special tokens", state.hideSpecial, (hideSpecial) =>
      update({ hideSpecial }),
    ),
  ];

/**
 * What must be said of a picture when tokens are left out of it.
 * @param {Context} context
 * @param {Input} input
 */
export const hiddenRemark = ({ state }, { source }) =>
  state.hideSpecial && source.text !== null ? " Hidden tokens keep their share." : "";

/**
 * Whether the chosen attention is causal, once the user's switch is counted.
 * @param {Context} context
 */
export const isCausal = ({ state, kind }) =>
  state.causal && kind.id !== "cross" ? state.causal === "on" : kind.causal;

/** @param {Context} context */
export function causalControl(context) {
  const { kind, update } = context;
  /** @param {boolean} on */
  const set = (on) => update({ causal: on === kind.causal ? "" : on ? "on" : "off" });
  return kind.id !== "cross" && toggle("causal", "Causal mask", isCausal(context), set);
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

/**
 * Names the causal mask if the user has switched it.
 * @param {Context} context
 */
export const describeCausal = (context) =>
  isCausal(context) !== context.kind.causal && `causal mask ${isCausal(context) ? "on" : "off"}`;
