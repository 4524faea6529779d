/** A conversation. Choosing a word of the answer shades the messages by what it attended to. */
import { bars } from "../../charts/bars.js";
import { Follower } from "../../charts/follower.js";
import { heatmap } from "../../charts/heatmap.js";
import { keyChart } from "../../charts/legend.js";
import { passage } from "../../charts/passage.js";
import { fittedWeightScale, weightScale } from "../../charts/scales.js";
import {
  contentsOf,
  readConversation,
  takingBack,
  withContents,
} from "../../model/conversation.js";
import { QUESTION } from "../../model/examples.js";
import { mergeWeights } from "../../model/groups.js";
import { lastWord } from "../../model/input.js";
import { range } from "../../model/matrix.js";
import { clampIndex } from "../../state.js";
import { awaitMessageAfter, keepAboveComposer, watchAnswer } from "../../ui/composer.js";
import { card, note, toolbar } from "../../ui/controls.js";
import { html, isShortcut, replaceKeepingFocus, setAttributes } from "../../ui/dom.js";
import { showWarnings } from "../../ui/feedback.js";
import { captionOf, formatPercent } from "../../ui/format.js";
import { figure } from "../../ui/takeaway.js";
import { chosenHead, describeHead, describeProgress, watchGeneration } from "./stream.js";

/** @import { Message } from "../../model/conversation.js" */
/** @import { Generation } from "../../model/generation.js" */
/** @import { Group } from "../../model/groups.js" */
/** @import { Matrix } from "../../model/matrix.js" */
/** @import { Change } from "../../state.js" */
/** @import { Context } from "../context.js" */

/**
 * @typedef {Awaited<ReturnType<typeof readConversation>>} Prompt
 *
 * @typedef {object} Answer
 * @property {Generation} generation
 * @property {Group[]} words
 * @property {Group[]} keys  The same, at their columns of `weights`.
 * @property {Matrix} weights  From each of its tokens, to the prompt's and its own.
 * @property {Follower} follower  Of the chosen word.
 */

const SPEAKERS = { system: "System", user: "You", assistant: "Model" };

/** @type {(context: Context, id: string, label: string, change: Change) => HTMLElement} */
const offer = ({ update }, id, label, change) =>
  html("button", { id, class: "link", onclick: () => update(change) }, label);

/** @param {Context} context */
function invitation(context) {
  const about = "Send a message below. Then choose any word of the answer to see what it read.";
  const example = offer(context, "ask-example", "Ask an example", withContents([QUESTION]));
  example.addEventListener("click", watchAnswer);
  return card({ id: "generation", title: "Conversation", about }, toolbar(example));
}

/**
 * @param {Context} context
 * @param {Prompt} prompt
 * @param {Generation} generation
 * @returns {Answer}
 */
function readAnswer(context, { length }, generation) {
  const { state, keep } = context;
  const { words } = generation;
  const weights = generation.weights("attention", chosenHead(context).layer);
  const keys = words.map((word) => ({
    ...word,
    positions: word.positions.map((i) => length + i).filter((key) => key < weights.columns),
  }));
  const chosen = words.findIndex(({ positions }) => positions.includes(state.followNew));
  const follower = new Follower(chosen >= 0 ? chosen : lastWord(words), (index) =>
    keep({ followNew: index === null ? state.followNew : words[index].place }),
  );
  return { generation, words, keys, weights, follower };
}

/**
 * @param {Message["role"]} role
 * @param {HTMLElement} text
 */
const bubble = (role, text) =>
  html("div", { class: `message ${role}` }, html("h3", {}, SPEAKERS[role]), text);

/**
 * Makes the answer one stop for the Tab key, with arrow keys to move among its words.
 * @param {HTMLElement} element
 * @param {Answer} answer
 */
function takeArrowKeys(element, { words, follower }) {
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || isShortcut(event)) return;
    event.preventDefault();
    follower.move(clampIndex(follower.index + step, words.length), true);
  }
  const label = "The answer. The left and right arrow keys choose a word.";
  setAttributes(element, { tabindex: 0, role: "group", "aria-label": label, onkeydown });
}

/**
 * The messages and the answer, shaded for the chosen word. Most of a decoder's attention rests on
 * its first token, which is the template's, so the scale ends at the largest weight in sight.
 * @param {Prompt} prompt
 * @param {Answer} answer
 */
function transcript({ turns }, answer) {
  const { generation, words, keys, weights, follower } = answer;
  const given = turns.map(({ text, tokens }) => passage(text, tokens));
  const own = passage(generation.text, words, follower);
  own.element.id = "answer-text";
  const bubbles = [
    ...turns.map(({ role }, i) => bubble(role, given[i].element)),
    bubble("assistant", own.element),
  ];
  if (words.length === 0) return bubbles;

  takeArrowKeys(own.element, answer);
  const legend = html("div", { id: "shading" });
  const texts = [...turns.map(({ tokens }) => tokens), keys];
  follower.watch((index) => {
    const rows = texts.map((groups) => mergeWeights(weights, [words[index]], groups).values);
    const scale = fittedWeightScale(Math.max(...rows.flatMap((row) => [...row]), 0) || 1);
    given.forEach(({ highlight }, i) => highlight(scale, rows[i], null));
    own.highlight(scale, rows[turns.length], index);
    legend.replaceChildren(keyChart(scale, false));
  });
  return [...bubbles, legend];
}

/**
 * All the keys, in the order of the API's groups: each message, the template, the answer.
 * @param {Prompt} prompt
 * @param {Answer} answer
 */
function partsOf({ turns, template, length }, { weights }) {
  const messages = turns.map(({ role, tokens }, i) => {
    const count = (all = turns) => all.filter((turn) => turn.role === role).length;
    const number = count() > 1 ? ` ${count(turns.slice(0, i + 1))}` : "";
    return { label: SPEAKERS[role] + number, positions: tokens.map(({ place }) => place) };
  });
  return [
    ...messages,
    { label: "Template", positions: template },
    { label: "This answer", positions: range(weights.columns).slice(length) },
  ];
}

/**
 * The change that asks Attribution about a word's first token, after all that came before it.
 * @param {Answer} answer
 */
function attributing({ generation, words, follower }) {
  const { start, place } = words[follower.index];
  const [reply, output] = [generation.text.slice(0, start), generation.events[place].token];
  return { view: "attribution", ids: false, reply, output, follow: -1 };
}

/**
 * How the chosen word, and every word, shares its attention among the messages.
 * @param {Context} context
 * @param {Prompt} prompt
 * @param {Answer} answer
 */
function shares(context, prompt, answer) {
  const { words, weights, follower } = answer;
  const parts = partsOf(prompt, answer);
  const byWord = mergeWeights(weights, words, parts).map((share) => Math.max(share, 0));
  const chosen = html("div", { class: "stack" });
  const why = offer(context, "attribute-word", "Ask Attribution about this word", () =>
    attributing(answer),
  );
  follower.watch((index) => {
    const items = parts.map(({ label }, i) => ({ label, value: byWord.at(index, i) }));
    const title = html("h3", {}, `As it wrote “${words[index].label}”`);
    chosen.replaceChildren(title, bars("message-shares", items, 1, formatPercent));
  });
  const picture = heatmap({
    id: "messages-map",
    description: captionOf(
      `${context.model.id}, the answer's attention to each message, ${describeHead(context)}`,
      "tokens merged into words",
    ),
    matrix: byWord.transposed(),
    scale: weightScale(context.state.linear),
    rowLabels: parts.map(({ label }) => label),
    columnLabels: words.map(({ label }) => label),
    rowPositions: false,
    columnPositions: false,
    columnTitle: "Word of the answer",
    nameCell: ({ row, column }) => `${words[column].label} → ${parts[row].label}`,
    onPick: ({ column }) => follower.move(column, true),
  });
  return [
    chosen,
    note(
      "“Template” is what the model's chat template adds: the marks of each turn, and any system message of its own. Heads with nothing to find often rest on its first token, or on some word of no importance.",
    ),
    note("Attention shows where the model looked, not what caused its answer. ", why),
    figure("Every word", picture),
  ];
}

/**
 * @param {Context} context
 * @param {Generation} generation
 */
function footer(context, generation) {
  const { ending, text } = generation;
  const exploring = { view: "explore", ids: false, reply: text };
  return html(
    "div",
    { id: "conversation-end", class: "toolbar" },
    html("p", { id: "progress", class: "note" }, describeProgress(generation)),
    ending && offer(context, "explore-result", "Explore this result", exploring),
    offer(context, "take-back", "Take back my message", takingBack),
    offer(context, "new-conversation", "New conversation", withContents([])),
  );
}

/** @param {Context} context */
export async function conversation(context) {
  const { state, model, signal } = context;
  const contents = contentsOf(state);
  if (contents.length === 0) {
    awaitMessageAfter({ contents });
    return context.show(invitation(context));
  }
  const prompt = await readConversation(state, model, signal);
  showWarnings(prompt.warnings);
  const [talk, looked] = range(2).map(() => html("div", { class: "stack" }));
  const about = "Choose a word of the last answer to shade what it attended to.";
  await watchGeneration(context, (generation, actions) => ({
    frame: html(
      "div",
      { class: "conversation" },
      card({ id: "generation", title: "Conversation", about, actions }, talk),
      card({ id: "looked", title: "Where it looked" }, looked),
    ),
    fill() {
      const answer = readAnswer(context, prompt, generation);
      replaceKeepingFocus(talk, [...transcript(prompt, answer), footer(context, generation)]);
      replaceKeepingFocus(looked, answer.words.length > 0 ? shares(context, prompt, answer) : []);
      const { text, ending, events } = generation;
      const cut = ending && ending !== "stopped" ? undefined : events.length;
      if (text || ending) awaitMessageAfter({ contents: [...contents, text], cut });
      queueMicrotask(() => keepAboveComposer("conversation-end"));
    },
  }));
}
