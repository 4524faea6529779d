/** Computation: one layer, step by step, with its real numbers. */
import { activeChanges, changeFields } from "../model/changes.js";
import { labelsOf } from "../model/input.js";
import { clampIndex } from "../state.js";
import { card, chips, guardedButton, toolbar } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { formatShape } from "../ui/format.js";
import { actions, curlButton } from "../ui/takeaway.js";
import { causalControl, following, headControls, kindControl, loadInput } from "./context.js";
import { STEPS } from "./steps/list.js";
import { badge, showActivations } from "./steps/panels.js";

/** @import { State } from "../state.js" */
/** @import { Context } from "./context.js" */

const KEY = html(
  "p",
  { class: "quantities" },
  badge("parameter", "parameter: learned, the same for any input"),
  badge("computed", "computed from the input"),
  badge("weight", "attention weight"),
);

/** @param {State} state */
const stepIndex = ({ step }) =>
  Math.max(
    STEPS.findIndex(({ id }) => id === step),
    0,
  );

/**
 * @param {Context} context
 * @param {number} current
 */
function stepList({ update }, current) {
  const items = STEPS.map(({ id, title }, i) => {
    const attributes = { id: `step-${id}`, "aria-current": i === current && "step" };
    return html(
      "li",
      {},
      html("button", { ...attributes, onclick: () => update({ step: id }) }, title),
    );
  });
  return html("nav", { class: "steps", "aria-label": "Steps" }, html("ol", {}, items));
}

/**
 * @param {Context} context
 * @param {number} current
 */
function pager({ update }, current) {
  /** @type {(id: string, text: string, by: number) => HTMLElement} */
  const button = (id, text, by) =>
    guardedButton(id, text, current + by in STEPS, () =>
      update((now) => ({ step: STEPS[clampIndex(stepIndex(now) + by, STEPS.length)].id })),
    );
  return [button("back", "← Back", -1), button("next", "Next →", 1)];
}

/** @param {Context} context */
export async function computation(context) {
  const { state, model, kind } = context;
  context.showControls(
    toolbar(kindControl(context), headControls(context), causalControl(context), KEY),
  );
  const current = stepIndex(state);
  const { title, describe } = STEPS[current];
  const step = describe(context);
  const typed = await loadInput(context);
  const masks = activeChanges(context.state, model, typed).filter(({ what }) => what === "causal");
  const input = { ...typed, fields: { ...typed.fields, ...changeFields(masks, model, typed) } };
  const followed = input[step.follows ?? kind.queries];
  const { position, follow } = following(context, input, step.follows ?? kind.queries);
  const { request, content } = await (step.show?.(context, input, position) ??
    showActivations(context, input, step, position));

  const parameters = (step.parameters ?? []).map(([name, shape]) =>
    badge("parameter", `${name}: ${formatShape(shape)}`),
  );
  const formulas = step.formulas.map((formula) => html("span", {}, formula));
  const detail = card(
    {
      id: "step",
      title: `${current + 1}. ${title}`,
      about: step.about,
      actions: actions(request && curlButton(request), pager(context, current)),
    },
    html(
      "p",
      { class: "formula" },
      formulas,
      parameters,
      parameters.length > 0 && html("small", { class: "note" }, "and any biases"),
    ),
    step.follows !== null &&
      chips("follow", "Follow a token", labelsOf(followed), (i) => i === position, follow),
    content,
  );
  context.show(html("div", { class: "computation" }, stepList(context, current), detail));
}
