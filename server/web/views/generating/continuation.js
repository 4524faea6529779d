/** A text's continuation or translation: each new token, with what it attended to. */
import { Follower } from "../../charts/follower.js";
import { heatmap } from "../../charts/heatmap.js";
import { lines } from "../../charts/lines.js";
import { shade } from "../../charts/passage.js";
import { weightScale } from "../../charts/scales.js";
import { typedInput } from "../../model/examples.js";
import { sourceFields, tokenize } from "../../model/input.js";
import { card, note, roving } from "../../ui/controls.js";
import { html, replaceKeepingFocus } from "../../ui/dom.js";
import { formatPercent } from "../../ui/format.js";
import { showReading } from "../../ui/prompt.js";
import { figure } from "../../ui/takeaway.js";
import {
  chosenHead,
  describeHead,
  describeProgress,
  needsTwin,
  watchGeneration,
} from "./stream.js";

/** @import { Generation } from "../../model/generation.js" */
/** @import { Context } from "../context.js" */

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
  const { layer } = chosenHead(context);
  const { labels, promptLabels, sourceLabels, places } = generation;
  const place = describeHead(context);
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
  const onclick = () => context.update({ view: "explore", reply: null, ...subject });
  const explore = html(
    "button",
    { id: "explore-result", class: "link", onclick },
    "Explore this result",
  );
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
      describeProgress(generation),
      " ",
      ending && text && !typed.isIds && explore,
    ),
    ...tokenStream(context, generation),
    html("div", { class: "panels" }, pictures(context, generation)),
  ];
}

/** @param {Context} context */
export async function continuation(context) {
  const { state, model, signal } = context;
  const source = sourceFields(state, model);
  showReading("text" in source ? { source: await tokenize(source, signal) } : null);
  const title = model.architecture === "encoder-decoder" ? "Output" : "Continuation";
  const about = needsTwin(model)
    ? "By an untrained decoder of tiny's size, so the ids mean nothing."
    : undefined;
  const output = html("div", { class: "stack" });
  await watchGeneration(context, (generation, actions) => ({
    frame: card({ id: "generation", title, about, actions }, output),
    fill() {
      replaceKeepingFocus(output, results(context, generation));
      // A long prompt would keep the new tokens out of sight.
      queueMicrotask(() => {
        for (const box of output.querySelectorAll(".generated, #stream")) {
          box.scrollTop = box.scrollHeight;
        }
      });
    },
  }));
}
