/** Generate: tokens stream in, each with what it attended to. */
import { stream } from "../api/client.js";
import { heatmap } from "../charts/heatmap.js";
import { lines } from "../charts/lines.js";
import { shade } from "../charts/passage.js";
import { weightScale } from "../charts/scales.js";
import { modelChange, typedInput } from "../model/examples.js";
import { Generation } from "../model/generation.js";
import { inputFields } from "../model/input.js";
import { lastKind, predictsNext } from "../model/kinds.js";
import { range } from "../model/matrix.js";
import { segmentFields } from "../model/sparsity.js";
import { card, menu, note, numberField, roving, toolbar } from "../ui/controls.js";
import { html, replaceKeepingFocus } from "../ui/dom.js";
import { counted, formatPercent } from "../ui/format.js";
import { actions, curlButton, figure } from "../ui/takeaway.js";
import { numbered, segmentControls } from "./context.js";

/** @import { ApiRequest, Model } from "../api/types.js" */
/** @import { Context } from "./context.js" */

/** @type {Record<string, string>} */
const ENDINGS = {
  eos: "The model ended it.",
  length: "It reached the length asked for.",
  stopped: "You stopped it.",
};
/** Redrawing takes at most about one part in this many of the time while tokens stream. */
const REDRAW_SHARE = 5;

/** The last run to end, so that choosing another layer or theme does not repeat it. */
let finished = { key: "", generation: new Generation() };

/**
 * The built-in model is an encoder, but a `config` builds a decoder of the same size.
 * @param {Model} model
 */
const needsTwin = (model) => model.id === "tiny";

/**
 * A layer or head that this model lacks becomes the mean, for menus, request and pictures alike.
 * @param {Context} context
 * @returns {Context}
 */
function withValidChoices(context) {
  const { state, model } = context;
  const fromLayer = range(lastKind(model).layers).indexOf(state.fromLayer);
  const fromHead = range(model.sizes.heads).indexOf(state.fromHead);
  return { ...context, state: { ...state, fromLayer, fromHead } };
}

/** @param {Context} context */
function cannotGenerate({ state, model, models, update }) {
  const offers = models.filter(predictsNext).map((next) => {
    const onclick = () => update(modelChange(state, model, next));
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
 * @param {Context} context
 * @returns {ApiRequest}
 */
function makeRequest({ state, model }) {
  const cross = model.architecture === "encoder-decoder" ? ["cross_attention"] : [];
  const body = {
    ...inputFields(state, model).source,
    ...(needsTwin(model) && { model: undefined, config: { architecture: "decoder" } }),
    ...segmentFields(state, model),
    max_new_tokens: state.length,
    ...(state.temperature !== 0 && { temperature: state.temperature, seed: state.seed }),
    return: ["attention", ...cross, "logprobs"],
    ...(state.fromHead < 0
      ? { reduce: { heads: "mean" } }
      : { select: { heads: [state.fromHead] } }),
    stream: true,
  };
  return { path: "v1/generate", body };
}

/** @param {Context} context */
function controls(context) {
  const { state, model, update } = context;
  /** @type {(count: number) => [number, string][]} */
  const orMean = (count) => [[-1, "Mean"], ...numbered(count)];
  const { layers } = lastKind(model);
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
    menu("from-layer", "Layer", orMean(layers), state.fromLayer, (i) => update({ fromLayer: i })),
    menu("from-head", "Head", orMean(model.sizes.heads), state.fromHead, (i) =>
      update({ fromHead: i }),
    ),
    segmentControls(context),
  );
}

/**
 * The tokens in reading order. Pointing at a new one shades those that it attended to.
 * @param {Context} context
 * @param {Generation} generation
 */
function tokenStream({ state }, generation) {
  const { events, labels, promptLabels, sourceLabels } = generation;
  const scale = weightScale(state.linear);
  const own = generation.weights("attention", state.fromLayer);
  const cross = sourceLabels.length > 0 && generation.weights("cross_attention", state.fromLayer);
  const given = (/** @type {string} */ label) => html("span", { class: "chip" }, label);
  const source = sourceLabels.map(given);
  const fresh = labels.map((label, i) => {
    const listeners = { onpointerenter: () => follow(i), onfocus: () => follow(i) };
    return html("button", { id: `new-${i}`, class: "chip new", ...listeners }, label);
  });
  const keys = [...promptLabels.map(given), ...fresh];
  const caption = note();

  /** @param {number} index */
  function follow(index) {
    keys.forEach((chip, key) => shade(chip, scale, own.row(index)[key]));
    if (cross) source.forEach((chip, key) => shade(chip, scale, cross.at(index, key)));
    fresh.forEach((chip, i) => chip.classList.toggle("query", i === index));
    const probability = formatPercent(Math.exp(events[index].logprob ?? 0));
    caption.textContent = `Shaded: what the model attended to as it chose “${labels[index]}”, with probability ${probability}. Point at any new token.`;
  }
  // The end of the text says less about attention than its last token does.
  follow(Math.max(labels.length - (generation.ending === "eos" ? 2 : 1), 0));
  return [
    cross && html("div", { id: "source-tokens", class: "chips stream" }, source),
    roving(html("div", { id: "stream", class: "chips stream" }, keys)),
    caption,
  ];
}

/**
 * @param {Context} context
 * @param {Generation} generation
 */
function pictures({ state, model }, generation) {
  const { labels, promptLabels, sourceLabels, places } = generation;
  /** @type {(noun: string, index: number) => string} */
  const chosen = (noun, index) => (index < 0 ? `mean of ${noun}s` : `${noun} ${index}`);
  const place = `${chosen("layer", state.fromLayer)}, ${chosen("head", state.fromHead)}`;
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
    matrix: generation.weights("attention", state.fromLayer),
    columnLabels: [...promptLabels, ...labels.slice(0, -1)],
    columnPositions: places,
    columnTitle: "Attended to",
  });
  if (sourceLabels.length === 0) return [figure("Attention to earlier tokens", own)];

  const alignment = {
    ...shared,
    description: `${model.id}, alignment (cross-attention), ${place}`,
    matrix: generation.weights("cross_attention", state.fromLayer),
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
  const subject = continues ? { text: typed.text + text } : { target: text, kind: "cross" };
  const onclick = () => context.update({ view: "explore", ...subject });
  const explore = html("button", { class: "link", onclick }, "Explore this result");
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
 * Adds events to the generation until it ends or is stopped.
 * @param {ApiRequest} request
 * @param {Generation} generation
 * @param {AbortSignal} signal
 * @param {() => void} redraw
 */
async function receive(request, generation, signal, redraw) {
  let nextRedraw = 0;
  for await (const event of stream(request, signal)) {
    generation.add(event);
    const start = performance.now();
    if (start < nextRedraw) continue;
    redraw();
    nextRedraw = start + REDRAW_SHARE * (performance.now() - start);
  }
}

/** @param {Context} given */
export async function generate(given) {
  const context = withValidChoices(given);
  const { model, signal, update } = context;
  if (!predictsNext(model) && !needsTwin(model)) return context.show(cannotGenerate(context));

  const request = makeRequest(context);
  const key = JSON.stringify(request);
  const generation = finished.key === key ? finished.generation : new Generation();
  const stopper = new AbortController();
  const runAgain = () => {
    finished.key = "";
    update(({ temperature, seed }) => (temperature === 0 ? {} : { seed: seed + 1 }));
  };
  let onRunClick = () => stopper.abort();
  const run = html("button", { id: "run", class: "primary", onclick: () => onRunClick() }, "Stop");
  const output = html("div", { class: "stack" });
  const redraw = () => {
    replaceKeepingFocus(output, results(context, generation));
    // A long prompt would keep the new tokens out of sight.
    for (const box of output.querySelectorAll(".generated, #stream"))
      box.scrollTop = box.scrollHeight;
  };
  const title = model.architecture === "encoder-decoder" ? "Output" : "Continuation";
  const about = needsTwin(model)
    ? "By an untrained decoder of tiny's size, so the ids mean nothing."
    : undefined;
  const heading = { id: "generation", title, about, actions: actions(curlButton(request), run) };
  context.show(controls(context), card(heading, output));

  try {
    if (!generation.ending) {
      await receive(request, generation, AbortSignal.any([signal, stopper.signal]), redraw);
    }
  } catch (error) {
    if (!stopper.signal.aborted) throw error;
    generation.ending = "stopped";
  } finally {
    run.textContent = "Run again";
    onRunClick = runAgain;
  }
  finished = { key, generation };
  redraw();
}
