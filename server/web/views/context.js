/** What a view is given, and the controls that several views share. */
import { readInput } from "../model/input.js";
import { attentionKinds } from "../model/kinds.js";
import { range } from "../model/matrix.js";
import { NO_EXPERIMENT } from "../state.js";
import { menu, segmented, toggle, toolbar } from "../ui/controls.js";
import { showTokenCount } from "../ui/prompt.js";

/** @import { Model } from "../api/types.js" */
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
export function headControls({ model, kind, layer, head, update }) {
  return toolbar(
    menu("layer", "Layer", numbered(kind.layers), layer, (value) => update({ layer: value })),
    menu("head", "Head", numbered(model.sizes.heads), head, (value) => update({ head: value })),
  );
}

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
export function describePlace({ model, kind, layer, head }, scope = "head") {
  const parts = [model.id, kind.title.toLowerCase(), `layer ${layer}`, `head ${head}`];
  return parts.slice(0, { stack: 2, layer: 3, head: 4 }[scope]).join(", ");
}

/**
 * Names the causal mask if the user has switched it.
 * @param {Context} context
 */
export const describeCausal = (context) =>
  isCausal(context) !== context.kind.causal && `causal mask ${isCausal(context) ? "on" : "off"}`;
