/** Computation: one layer, step by step, with its real numbers. */
import { activeChanges, changeFields } from "../model/changes.js";
import { labelsOf } from "../model/input.js";
import { kindOf } from "../model/kinds.js";
import { clampIndex } from "../state.js";
import { card, chips, guardedButton, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { reveal } from "../ui/feedback.js";
import { formatShape } from "../ui/format.js";
import { actions, curlButton } from "../ui/takeaway.js";
import { causalControl, following, headControls, kindControl, loadInput } from "./context.js";
import { stackKinds } from "./steps/block.js";
import { listSections } from "./steps/list.js";
import { badge, showActivations } from "./steps/panels.js";

/** @import { State } from "../state.js" */
/** @import { Context } from "./context.js" */
/** @import { Entry, Section } from "./steps/list.js" */

/** @typedef {Entry & {section: Section}} Listed */

const KEY = html(
  "p",
  { class: "quantities" },
  badge("parameter", "parameter: learned, the same for any input"),
  badge("computed", "computed from the input"),
  badge("weight", "attention weight"),
);

/**
 * A decoder has each step of attention twice, and the state's kind says which is meant. A step that
 * this layer lacks, such as a norm, gives way to the first.
 * @param {Context} context
 * @param {Listed[]} steps
 * @param {State} state
 */
function stepIndex({ model }, steps, state) {
  const kind = kindOf(model, state.kind).id;
  const isMeant = (/** @type {Listed} */ { id, section }) =>
    id === state.step && (section.kind?.id ?? kind) === kind;
  return Math.max(steps.findIndex(isMeant), 0);
}

/** @param {Listed} step */
const goingTo = ({ id, section: { kind } }) => ({
  step: id,
  ...(kind?.stack && { kind: kind.id }),
});

/**
 * @param {Context} context
 * @param {Listed[]} steps
 * @param {number} current
 */
function stepList({ update }, steps, current) {
  /** @param {Listed} step */
  function item(step) {
    const attributes = {
      id: `step-${step.section.kind?.id === "cross" ? "cross-" : ""}${step.id}`,
      "aria-current": step === steps[current] && "step",
      onclick: () => update(goingTo(step)).then(() => reveal("step")),
    };
    return html("li", {}, html("button", attributes, step.title));
  }
  const sections = [...new Set(steps.map(({ section }) => section))].map((section) => {
    const items = steps.filter((step) => step.section === section).map(item);
    return html("div", {}, html("h3", {}, section.title), html("ol", {}, items));
  });
  return html("nav", { class: "steps", "aria-label": "Steps" }, sections);
}

/**
 * @param {Context} context
 * @param {Listed[]} steps
 * @param {number} current
 */
function pager(context, steps, current) {
  /** @type {(id: string, text: string, by: number) => HTMLElement} */
  const button = (id, text, by) =>
    guardedButton(id, text, current + by in steps, () =>
      context.update((now) =>
        goingTo(steps[clampIndex(stepIndex(context, steps, now) + by, steps.length)]),
      ),
    );
  return [button("back", "← Back", -1), button("next", "Next →", 1)];
}

/** @param {Context} given */
export async function computation(given) {
  const { model } = given;
  given.showControls(toolbar(kindControl(given), headControls(given), causalControl(given), KEY));
  const typed = await loadInput(given);
  const steps = listSections(given).flatMap((section) =>
    section.entries.map((entry) => ({ ...entry, section })),
  );
  const current = stepIndex(given, steps, given.state);
  const { title, describe, section } = steps[current];
  const context = { ...given, kind: section.kind ?? stackKinds(given)[0] };
  const step = describe(context);
  const masks = activeChanges(context.state, model, typed).filter(({ what }) => what === "causal");
  const input = { ...typed, fields: { ...typed.fields, ...changeFields(masks, model, typed) } };
  const { position, follow } = following(context, input, context.kind.queries);
  const shown = await (step.show?.(context, input, position) ??
    showActivations(context, input, step, position));

  const parameters = (step.parameters ?? []).map(([name, shape]) =>
    badge("parameter", `${name}: ${formatShape(shape)}`),
  );
  const formulas = [...step.formulas, ...(shown.formulas ?? [])].map((formula) =>
    html("span", {}, formula),
  );
  const detail = card(
    {
      id: "step",
      title: `${current + 1}. ${section.title}: ${title}`,
      about: step.about,
      actions: actions(shown.request && curlButton(shown.request), pager(context, steps, current)),
    },
    html(
      "p",
      { class: "formula" },
      formulas,
      parameters,
      parameters.length > 0 && html("small", { class: "note" }, "and any biases"),
    ),
    !step.followsNone &&
      chips(
        "follow",
        "Follow a token",
        labelsOf(input[context.kind.queries]),
        (i) => i === position,
        follow,
      ),
    shown.content,
  );
  context.show(html("div", { class: "computation" }, stepList(context, steps, current), detail));
}
