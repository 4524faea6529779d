/** Generate: tokens stream in, each with what it attended to. */
import { Follower } from "../charts/follower.js";
import { heatmap } from "../charts/heatmap.js";
import { lines } from "../charts/lines.js";
import { shade } from "../charts/passage.js";
import { weightScale } from "../charts/scales.js";
import { typedInput } from "../model/examples.js";
import { Generation } from "../model/generation.js";
import { sourceFields, tokenize } from "../model/input.js";
import { lastKind, predictsNext } from "../model/kinds.js";
import { segmentFields } from "../model/sparsity.js";
import { clampIndex, switchingModel } from "../state.js";
import { card, menu, note, numberField, roving, toolbar } from "../ui/controls.js";
import { html, replaceKeepingFocus } from "../ui/dom.js";
import { counted, formatPercent } from "../ui/format.js";
import { showReading } from "../ui/prompt.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { numbered, segmentControls } from "./context.js";

/** @import { Body, Model } from "../api/types.js" */
/** @import { Context } from "./context.js" */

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
const needsTwin = (model) => model.id === "tiny";

/**
 * The layer and the head to show, or -1 for the mean over all.
 * @param {Context} context
 */
function chosenHead({ state, model }) {
  const { layers, heads } = lastKind(model);
  return {
    layer: state.oneLayer ? clampIndex(state.layer, layers) : -1,
    head: state.oneHead ? clampIndex(state.head, heads) : -1,
  };
}

/** @param {Context} context */
function cannotGenerate({ model, models, update }) {
  const offers = models.filter(predictsNext).map((next) => {
    const onclick = () => update(switchingModel(model.id, next.id));
    return html("button", { class: "primary", onclick }, `Use ${next.id}`);
  });
  const about = "Generating needs a decoder with a head over its vocabulary.";
  return card(
    { id: "cannot-generate", title: `${model.id} does not generate`, about },
    offers.length > 0
      ? toolbar(offers)
      : note(
          "Start the server with one: ",
          html("code", {}, "attnd --model openai-community/gpt2"),
        ),
  );
}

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
      ...sourceFields(state, model),
      ...(needsTwin(model) && { model: undefined, config: { architecture: "decoder" } }),
      ...segmentFields(state, model),
      max_new_tokens: state.length,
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
  const { layer, head } = chosenHead(context);
  const { tokens, heads } = requestFields(context);
  const body = {
    ...tokens,
    ...heads,
    ...(layer >= 0 && { select: { layers: [layer], ...(head >= 0 && { heads: [head] }) } }),
    ...(stopped > 0 && { max_new_tokens: stopped }),
  };
  return curlButton({ path: "v1/generate", body }, layer < 0 && "has each layer, not their mean");
}

/** @param {Context} context */
function controls(context) {
  const { state, model, update } = context;
  /** @type {(count: number) => [number, string][]} */
  const orMean = (count) => [[-1, "Mean"], ...numbered(count)];
  const { layers, heads } = lastKind(model);
  const { layer, head } = chosenHead(context);
  return toolbar(
    numberField(
      "max_new_tokens",
      "New tokens",
      { value: state.length, min: 1, step: 1 },
      (length) => update({ length }),
    ),
    numberField(
      "temperature",
      "Temperature",
      { value: state.temperature, min: 0, step: 0.1 },
      (t) => update({ temperature: t }),
    ),
    state.temperature !== 0 &&
      numberField("seed", "Seed", { value: state.seed, min: 0, step: 1 }, (seed) =>
        update({ seed }),
      ),
    menu("from-layer", "Layer", orMean(layers), layer, (i) =>
      update(i < 0 ? { oneLayer: false } : { oneLayer: true, layer: i }),
    ),
    menu("from-head", "Head", orMean(heads), head, (i) =>
      update(i < 0 ? { oneHead: false } : { oneHead: true, head: i }),
    ),
    segmentControls(context),
  );
}

/**
 * The tokens in reading order. Pointing at a new one shades those that it attended to.
 * @param {Context} context
 * @param {Generation} generation
 */
function tokenStream(context, generation) {
  const { state, keep } = context;
  const { events, labels, promptLabels, sourceLabels } = generation;
  const { layer } = chosenHead(context);
  const scale = weightScale(state.linear);
  const own = generation.weights("attention", layer);
  const cross = sourceLabels.length > 0 && generation.weights("cross_attention", layer);
  // The end of the text says less about attention than its last token does.
  const usual = Math.max(labels.length - (generation.ending === "eos" ? 2 : 1), 0);
  const follower = new Follower(state.followNew in labels ? state.followNew : usual, (index) =>
    keep({ followNew: index ?? state.followNew }),
  );
  const given = (/** @type {string} */ label) => html("span", { class: "chip" }, label);
  const source = sourceLabels.map(given);
  const fresh = labels.map((label, i) => {
    const listeners = { ...follower.listeners(i), onkeyup: () => follower.move(i, true) };
    return html("button", { id: `new-${i}`, class: "chip new", ...listeners }, label);
  });
  const keys = [...promptLabels.map(given), ...fresh];
  const caption = note();

  follower.watch((index) => {
    keys.forEach((chip, key) => shade(chip, scale, own.row(index)[key]));
    if (cross) source.forEach((chip, key) => shade(chip, scale, cross.at(index, key)));
    fresh.forEach((chip, i) => chip.classList.toggle("query", i === index));
    const probability = formatPercent(Math.exp(events[index].logprob ?? 0));
    caption.textContent = `Shaded: what the model attended to as it chose “${labels[index]}”, with probability ${probability}. Point at any new token.`;
  });
  const onpointerleave = () => follower.move(null);
  return [
    cross && html("div", { id: "source-tokens", class: "chips stream" }, source),
    roving(html("div", { id: "stream", class: "chips stream", onpointerleave }, keys)),
    caption,
  ];
}

/**
 * @param {Context} context
 * @param {Generation} generation
 */
function pictures(context, generation) {
  const { state, model } = context;
  const { layer, head } = chosenHead(context);
  const { labels, promptLabels, sourceLabels, places } = generation;
  /** @type {(noun: string, index: number) => string} */
  const chosen = (noun, index) => (index < 0 ? `mean of ${noun}s` : `${noun} ${index}`);
  const place = `${chosen("layer", layer)}, ${chosen("head", head)}`;
  const shared = {
    scale: weightScale(state.linear),
    rowLabels: labels,
    rowPositions: places.slice(promptLabels.length),
    rowTitle: "New token",
  };
  const own = heatmap({
    ...shared,
    id: "generated-map",
    description: `${model.id}, self-attention while generating, ${place}`,
    matrix: generation.weights("attention", layer),
    columnLabels: [...promptLabels, ...labels.slice(0, -1)],
    columnPositions: places,
    columnTitle: "Attended to",
  });
  if (sourceLabels.length === 0) return [figure("Attention to earlier tokens", own)];

  const alignment = {
    ...shared,
    description: `${model.id}, alignment (cross-attention), ${place}`,
    matrix: generation.weights("cross_attention", layer),
    columnLabels: sourceLabels,
    columnTitle: "Source",
  };
  return [
    figure("Alignment with the source", heatmap({ ...alignment, id: "alignment-map" })),
    figure("Alignment as lines", lines({ ...alignment, id: "alignment-lines" })),
    figure("Attention to earlier tokens", own),
  ];
}

/**
 * @param {Context} context
 * @param {Generation} generation
 */
function results(context, generation) {
  const { events, ending, text } = generation;
  if (events.length === 0) return [];
  const typed = typedInput(context.state, context.model);
  const continues = context.model.architecture === "decoder";
  const prompt = continues && !typed.isIds && typed.text;
  const subject = continues ? { result: text } : { result: text, kind: "cross" };
  const onclick = () => context.update({ view: "explore", ...subject });
  const explore = html(
    "button",
    { id: "explore-result", class: "link", onclick },
    "Explore this result",
  );
  const progress = `${counted(events.length, "token")}. ${(ending && ENDINGS[ending]) ?? ""}`;
  return [
    text &&
      html(
        "p",
        { class: "generated", dir: "auto" },
        prompt,
        html("b", { id: "generated-text" }, text),
      ),
    html(
      "p",
      { id: "progress", class: "note" },
      progress,
      " ",
      ending && text && !typed.isIds && explore,
    ),
    ...tokenStream(context, generation),
    html("div", { class: "panels" }, pictures(context, generation)),
  ];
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
  const tokens = JSON.stringify([fields.tokens, context.model.weights_hash]);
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
 * Shows the card, and returns a function that fills it with the generation so far.
 * @param {Context} context
 * @param {Generation} generation
 */
function showCard(context, generation) {
  const { state, model, update } = context;
  let shown = { count: 0, isRunning: true };
  function onclick() {
    if (shown.isRunning) return update({ stopped: shown.count });
    latest = null;
    return update(({ temperature, seed }) => ({ stopped: -1, seed: seed + (temperature ? 1 : 0) }));
  }
  const run = html("button", { id: "run", class: "primary", onclick });
  const goOn = { id: "continue", onclick: () => update({ stopped: -1 }) };
  const buttons = [
    copyButton(context),
    state.stopped >= 0 && html("button", goOn, "Continue"),
    run,
  ];
  const title = model.architecture === "encoder-decoder" ? "Output" : "Continuation";
  const about = needsTwin(model)
    ? "By an untrained decoder of tiny's size, so the ids mean nothing."
    : undefined;
  const output = html("div", { class: "stack" });
  const fill = () => {
    shown = { count: generation.events.length, isRunning: generation.isRunning };
    run.textContent = shown.isRunning ? "Stop" : "Run again";
    replaceKeepingFocus(output, results(context, generation));
    // A long prompt would keep the new tokens out of sight.
    queueMicrotask(() => {
      for (const box of output.querySelectorAll(".generated, #stream")) {
        box.scrollTop = box.scrollHeight;
      }
    });
  };
  fill();
  context.show(card({ id: "generation", title, about, actions: actions(buttons) }, output));
  return fill;
}

/** @param {Context} context */
export async function generate(context) {
  const { state, model, signal } = context;
  if (!predictsNext(model) && !needsTwin(model)) return context.show(cannotGenerate(context));
  context.showControls(controls(context));
  const source = sourceFields(state, model);
  showReading("text" in source ? { source: await tokenize(source, signal) } : null);

  const wanted = state.stopped < 0 ? Infinity : Math.trunc(state.stopped);
  const { generation, backlog } = generationFor(context, wanted);
  for (let redraw; ;) {
    signal.throwIfAborted();
    if (generation.events.length >= wanted) generation.stop(wanted);
    const { isRunning, events, error } = generation;
    const start = performance.now();
    if (generation.ending || events.length >= backlog) {
      if (redraw) redraw();
      else redraw = showCard(context, generation);
    }
    if (error) throw error;
    if (!isRunning) return;
    const pause = REDRAW_SHARE * (performance.now() - start);
    await Promise.all([generation.progress(), new Promise((go) => setTimeout(go, pause))]);
  }
}
