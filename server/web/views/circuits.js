/** Circuits: which heads, layers and tokens make the model prefer one answer to another. */
import { call } from "../api/client.js";
import { tensorValues } from "../api/tensor.js";
import { CIRCUITS, typedInput } from "../model/examples.js";
import { forwardRequest, labelsOf } from "../model/input.js";
import { hasGradients, predictsNext } from "../model/kinds.js";
import { answersInText, pairFields, readQuestion } from "../model/score.js";
import { card, chips, menu, note, segmented, statRow, toggle, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { warning } from "../ui/feedback.js";
import { formatShort } from "../ui/format.js";
import { contributions } from "./circuits/contributions.js";
import { headCard } from "./circuits/head.js";
import { describeScore } from "./circuits/maps.js";
import {
  BY_HEAD,
  BY_POSITION,
  patchHeads,
  patchingMethod,
  patchingObstacle,
  patchPositions,
} from "./circuits/patching.js";
import { following, kindControl, loadInput, segmentControls } from "./context.js";

/** @import { Input } from "../model/input.js" */
/** @import { Question } from "../model/score.js" */
/** @import { Context } from "./context.js" */

/** @type {[string, string][]} */
const METHODS = [
  ["exact", "Exact"],
  ["gradient", "Estimated"],
];
/** If a sweep takes longer than this, the other cards do not wait for it. */
const PATIENCE_MS = 300;

/** @param {Context} context */
function exampleMenu({ state, model, update }) {
  const typed = typedInput(state, model);
  if (model.architecture !== "decoder" || !answersInText(model)) return false;
  const isTyped = (/** @type {object} */ fields) =>
    Object.entries(fields).every(([name, text]) => Reflect.get(typed, name) === text);
  const chosen = CIRCUITS.findIndex(({ fields }) => isTyped(fields));
  /** @type {[number, string][]} */
  const options = CIRCUITS.map(({ title }, i) => [i, title]);
  return menu(
    "example",
    "Example",
    chosen < 0 ? [[-1, "Your own"], ...options] : options,
    chosen,
    (i) => update({ ...CIRCUITS[i]?.fields, ids: false, spaced: "" }),
  );
}

/**
 * @param {Context} context
 * @param {Question} [question]  The usual choices depend on it.
 */
function controls(context, question) {
  const { state, model, update } = context;
  const method = question ? patchingMethod(context, question.input) : state.patching;
  const isSpaced = question?.isSpaced ?? state.spaced !== "no";
  return toolbar(
    exampleMenu(context),
    kindControl(context),
    hasGradients(model) &&
      segmented("patching", "Patching", METHODS, method, (patching) => update({ patching })),
    segmentControls(context),
    answersInText(model) &&
      toggle("new-word", "Answers start a new word", isSpaced, (on) =>
        update({ spaced: on ? "yes" : "no" }),
      ),
  );
}

/**
 * What must be said of answers that are more than the one token that a score is about.
 * @param {Question} question
 */
const severalTokens = ({ answers }) =>
  answers.map(
    ({ label, pieces = [] }) =>
      pieces.length > 1 &&
      warning(
        `An answer is ${pieces.length} tokens: “${pieces.join(" · ")}”. A score is about one token, so “${label}” stands for it, as it would for any word that begins so.`,
      ),
  );

/**
 * @param {Context} context
 * @param {Question} question
 */
function positionChips(context, { input, position }) {
  const { model } = context;
  if (model.architecture === "decoder" || model.head === "sequence") return false;
  const title = predictsNext(model) ? "The answer comes after" : "The answer stands at";
  const { follow } = following(context, input, "target");
  return chips("scored", title, labelsOf(input.target), (i) => i === position, follow);
}

/**
 * @param {Context} context
 * @param {Question} question
 * @param {Input | null} contrast  If it lines up with the prompt.
 */
async function scoreCard(context, question, contrast) {
  const { input, attribute } = question;
  const fields = contrast ? pairFields(input, contrast) : input.fields;
  const reply = await call(
    forwardRequest({ ...fields, attribute, return: ["score"] }),
    context.signal,
  );
  const scores = [...tensorValues(reply.score)].map((score, row) => ({
    name: ["prompt", "contrast"][row],
    title: `On the ${["prompt", "contrast"][row]}`,
    about: "Above 0, the model prefers the first answer",
    value: formatShort(score),
  }));
  return card(
    { id: "score", title: `The score is ${describeScore(question)}` },
    statRow(scores),
    severalTokens(question),
    positionChips(context, question),
  );
}

/**
 * @param {Context} context
 * @param {Question} question
 */
const sameAnswers = (context, question) =>
  card(
    {
      id: "score",
      title: `Both answers begin with “${question.answers[0].label}”`,
      about:
        "The score would always be 0. Choose answers whose first tokens differ, or add what they share to the prompts.",
    },
    severalTokens(question),
    positionChips(context, question),
  );

/** @param {Context} context */
export async function circuits(context) {
  const { model } = context;
  if (!["score", "predictions"].every((name) => model.results.includes(name))) {
    const about =
      "Circuits compares two answers, so it needs a head that predicts tokens or classes.";
    return context.show(card({ id: "no-head", title: `${model.id} gives no answers`, about }));
  }
  const question = await loadInput(context)
    .then((input) => readQuestion(context, input))
    .catch((error) => {
      context.showControls(controls(context));
      throw error;
    });
  context.showControls(controls(context, question));
  const [answer, rival] = question.answers;
  if (answer.id === rival?.id) return context.show(sameAnswers(context, question));

  const obstacle = patchingObstacle(question);
  const contrast = obstacle ? null : question.contrast;
  const [score, written, head] = await Promise.all([
    scoreCard(context, question, contrast),
    contributions(context, question),
    headCard(context, question),
  ]);
  /** @param {...(HTMLElement | null)} maps */
  const show = (...maps) =>
    context.show(
      score,
      html("div", { class: "circuits" }, html("div", { class: "maps" }, maps), head),
    );
  if (!contrast) return show(obstacle, written);

  const patched = [BY_HEAD, BY_POSITION].map((heading) => card(heading, note("Computing…")));
  for (const [i, patch] of [patchHeads, patchPositions].entries()) {
    const sweep = patch(context, { ...question, contrast });
    const pause = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
    if (!(await Promise.race([sweep, pause]))) show(written, ...patched);
    patched[i] = await sweep;
  }
  show(written, ...patched);
}
