/** Generate: tokens stream in, each with what it attended to. A chat model holds a conversation. */
import { canChat, isChatting } from "../model/conversation.js";
import { lastKind, predictsNext } from "../model/kinds.js";
import { switchingModel } from "../state.js";
import { card, menu, note, numberField, segmented, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { numbered, segmentControls } from "./context.js";
import { continuation } from "./generating/continuation.js";
import { conversation } from "./generating/conversation.js";
import { chosenHead, mostNewTokens, needsTwin } from "./generating/stream.js";

/** @import { Context } from "./context.js" */

/** @type {[string, string][]} */
const FORMS = [
  ["chat", "Conversation"],
  ["plain", "Plain text"],
];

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

/** @param {Context} context */
function controls(context) {
  const { state, model, update } = context;
  /** @type {(count: number) => [number, string][]} */
  const orMean = (count) => [[-1, "Mean"], ...numbered(count)];
  const { layers, heads } = lastKind(model);
  const { layer, head } = chosenHead(context);
  return toolbar(
    canChat(model) &&
      segmented("form", "Input", FORMS, state.plain ? "plain" : "chat", (form) =>
        update({ plain: form === "plain" }),
      ),
    numberField(
      "max_new_tokens",
      "New tokens",
      { value: mostNewTokens(context), min: 1, step: 1 },
      (length) => update({ length: String(length) }),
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

/** @param {Context} context */
export async function generate(context) {
  const { state, model } = context;
  if (!predictsNext(model) && !needsTwin(model)) return context.show(cannotGenerate(context));
  context.showControls(controls(context));
  await (isChatting(state, model) ? conversation(context) : continuation(context));
}
