/** The generation that the state asks for: its request, its buttons, and its stream as it comes. */
import { isChatting, messagesOf } from "../../model/conversation.js";
import { Generation } from "../../model/generation.js";
import { sourceFields } from "../../model/input.js";
import { lastKind } from "../../model/kinds.js";
import { segmentFields } from "../../model/sparsity.js";
import { clampIndex } from "../../state.js";
import { html } from "../../ui/dom.js";
import { counted } from "../../ui/format.js";
import { actions, curlButton } from "../../ui/takeaway.js";

/** @import { Body, Model } from "../../api/types.js" */
/** @import { Context } from "../context.js" */

const USUAL_LENGTHS = { continuation: 24, answer: 128 };
/** @type {Record<string, string>} */
const ENDINGS = {
  eos: "The model ended it.",
  length: "It reached the length asked for.",
  stopped: "You stopped it.",
};
/** Redrawing takes at most about one part in this many of the time while tokens stream. */
const REDRAW_SHARE = 5;

/**
 * The latest generation, with what chose its tokens and its heads. `backlog` is how many of those
 * tokens an earlier stream had shown.
 * @type {{generation: Generation, tokens: string, heads: string, backlog: number} | null}
 */
let latest = null;

/**
 * The built-in model is an encoder, but a `config` builds a decoder of the same size.
 * @param {Model} model
 */
export const needsTwin = (model) => model.id === "tiny";

/**
 * The layer and the head to show, or -1 for the mean over all.
 * @param {Context} context
 */
export function chosenHead({ state, model }) {
  const { layers, heads } = lastKind(model);
  return {
    layer: state.oneLayer ? clampIndex(state.layer, layers) : -1,
    head: state.oneHead ? clampIndex(state.head, heads) : -1,
  };
}

/** @param {Context} context */
export function describeHead(context) {
  /** @type {(choice: [string, number]) => string} */
  const chosen = ([noun, index]) => (index < 0 ? `mean of ${noun}s` : `${noun} ${index}`);
  return Object.entries(chosenHead(context)).map(chosen).join(", ");
}

/** @param {Generation} generation */
export const describeProgress = ({ events, ending }) =>
  `${counted(events.length, "token")}. ${(ending && ENDINGS[ending]) ?? ""}`;

/** @param {Context} context */
export const mostNewTokens = ({ state, model }) =>
  Number(state.length ?? USUAL_LENGTHS[isChatting(state, model) ? "answer" : "continuation"]);

/**
 * The request's fields: those that choose the tokens, and those that choose the heads.
 * @param {Context} context
 * @returns {{tokens: Body, heads: Body}}
 */
function requestFields(context) {
  const { state, model } = context;
  const { head } = chosenHead(context);
  const cross = model.architecture === "encoder-decoder" ? ["cross_attention"] : [];
  return {
    tokens: {
      ...(isChatting(state, model)
        ? { model: model.id, messages: messagesOf(state) }
        : sourceFields(state, model)),
      ...(needsTwin(model) && { model: undefined, config: { architecture: "decoder" } }),
      ...segmentFields(state, model),
      max_new_tokens: mostNewTokens(context),
      ...(state.temperature !== 0 && { temperature: state.temperature, seed: state.seed }),
      return: ["attention", ...cross, "logprobs"],
      stream: true,
    },
    heads: head < 0 ? { reduce: { heads: "mean" } } : { select: { heads: [head] } },
  };
}

/** @param {Context} context */
function copyButton(context) {
  const { stopped } = context.state;
  const byMessage = isChatting(context.state, context.model);
  const { layer, head } = chosenHead(context);
  const { tokens, heads } = requestFields(context);
  const body = {
    ...tokens,
    ...heads,
    ...(byMessage && { reduce: { groups: "messages", ...(head < 0 && { heads: "mean" }) } }),
    ...(layer >= 0 && { select: { layers: [layer], ...(head >= 0 && { heads: [head] }) } }),
    ...(stopped > 0 && { max_new_tokens: stopped }),
  };
  return curlButton(
    { path: "v1/generate", body },
    layer < 0 && "has each layer, not their mean",
    byMessage && "has the answer token by token",
  );
}

/**
 * The generation that the state asks for: the latest, if it will do. A stream has one choice of
 * heads, since all of them would be far too much to send. So another choice takes another stream,
 * which gives the same tokens, and is shown only once it has caught up.
 * @param {Context} context
 * @param {number} wanted  How many tokens, at most.
 */
function generationFor(context, wanted) {
  const fields = requestFields(context);
  const tokens = JSON.stringify([fields.tokens, context.model]);
  const heads = JSON.stringify(fields.heads);
  const old = latest?.tokens === tokens ? latest : null;
  if (old?.heads === heads) {
    const { error, ending, events } = old.generation;
    if (!error && !(ending === "stopped" && events.length < wanted)) return old;
  }
  latest?.generation.stop();
  const backlog = old ? Math.max(old.backlog, old.generation.events.length) : 0;
  const body = { ...fields.tokens, ...fields.heads };
  latest = { generation: new Generation({ path: "v1/generate", body }), tokens, heads, backlog };
  return latest;
}

/**
 * The buttons, and a function that tells them how much of the generation is on the page.
 * @param {Context} context
 * @param {Generation} generation
 */
function runButtons(context, generation) {
  const { state, update } = context;
  let shown = { count: 0, isRunning: true };
  function onclick() {
    if (shown.isRunning) return update({ stopped: shown.count });
    latest = null;
    return update(({ temperature, seed }) => ({ stopped: -1, seed: seed + (temperature ? 1 : 0) }));
  }
  const run = html("button", { id: "run", class: "primary", onclick });
  const goOn = { id: "continue", onclick: () => update({ stopped: -1 }) };
  const resume = state.stopped >= 0 && html("button", goOn, "Continue");
  function refresh() {
    shown = { count: generation.events.length, isRunning: generation.isRunning };
    run.textContent = shown.isRunning ? "Stop" : "Run again";
  }
  return { element: actions(copyButton(context), resume, run), refresh };
}

/**
 * Keeps the page up with the stream until that ends.
 * @param {Context} context
 * @param {(generation: Generation, buttons: HTMLElement) => {frame: HTMLElement, fill: () => void}} layOut
 *   Makes the view's frame, and a function that fills it with the generation so far.
 */
export async function watchGeneration(context, layOut) {
  const { state, signal } = context;
  const wanted = state.stopped < 0 ? Infinity : Math.trunc(state.stopped);
  const { generation, backlog } = generationFor(context, wanted);
  const buttons = runButtons(context, generation);
  const { frame, fill } = layOut(generation, buttons.element);
  for (;;) {
    signal.throwIfAborted();
    if (generation.events.length >= wanted) generation.stop(wanted);
    const { isRunning, events, error } = generation;
    const start = performance.now();
    if (generation.ending || events.length >= backlog) {
      buttons.refresh();
      fill();
      if (!frame.isConnected) context.show(frame);
    }
    if (error) throw error;
    if (!isRunning) return;
    const pause = REDRAW_SHARE * (performance.now() - start);
    await Promise.all([generation.progress(), new Promise((go) => setTimeout(go, pause))]);
  }
}
