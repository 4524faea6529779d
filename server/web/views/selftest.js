/** The mask self-test as a picture: change the last token, and see whose outputs move. */
import { call } from "../api/client.js";
import { tensorMatrix } from "../api/tensor.js";
import { bars } from "../charts/bars.js";
import { forwardRequest, labelsOf, rivalLabels } from "../model/input.js";
import { rowDistances } from "../model/matrix.js";
import { hasHashing, isSparse, segmentFields } from "../model/sparsity.js";
import { card } from "../ui/controls.js";
import { html } from "../ui/dom.js";
import { formatValue } from "../ui/format.js";
import { actions, curlButton } from "../ui/takeaway.js";

/** @import { Input } from "../model/input.js" */
/** @import { Context } from "./context.js" */

const MOST_TOKENS = 8;
/** A BLAS library may round two equal rows of a batch differently. */
const ROUNDING = 1e-4;

/**
 * @param {boolean} causal
 * @param {boolean} isPromised  Whether the model's design says what must happen.
 * @param {string[]} labels
 * @param {number[]} moved
 * @param {number} limit
 */
function outcome(causal, isPromised, labels, moved, limit) {
  const isStill = moved.slice(0, -1).every((distance) => distance <= ROUNDING * limit);
  const [sign, look] =
    isStill === causal ? ["✓ ", "passed"] : isPromised ? ["✗ ", "failed"] : ["", ""];
  const verdict = `${sign}Earlier outputs ${isStill ? "stay still" : "move"}`;
  const items = labels.map((label, i) => ({ label, value: moved[i] }));
  return html(
    "div",
    { id: `selftest-${causal ? "masked" : "unmasked"}`, class: "stack" },
    html(
      "h3",
      {},
      `Causal mask ${causal ? "on" : "off"}`,
      html("span", { class: `verdict ${look}` }, verdict),
    ),
    bars(`moved-${causal}`, items, limit, formatValue),
  );
}

/**
 * Runs the start of the input and a copy with another last token as one batch, on the last stack.
 * @param {Context} context
 * @param {Input} input
 */
export async function selfTest({ state, model, signal }, { source, target }) {
  const tokens = target.tokens.slice(0, MOST_TOKENS);
  const ids = tokens.map(({ id }) => id);
  const stack = target === source ? "" : "decoder's ";
  const heading = { id: "selftest", title: `Does the ${stack}causal mask work?` };
  if (ids.length < 2) {
    const about = `The test changes the last token and watches the earlier ones, so it needs ${stack ? "a target" : "an input"} of two tokens or more.`;
    return card({ ...heading, about });
  }
  const last = ids.length - 1;
  const unlike = tokens.findLast(({ label }) => label !== tokens[last].label);
  const other = unlike?.id ?? Number(ids[last] === 0);
  const rows = [ids, ids.with(last, other)];
  const sourceIds = source.tokens.map(({ id }) => id);
  const requests = [true, false].map((causal) =>
    forwardRequest({
      model: model.id,
      ...segmentFields(state, model),
      ...(target === source
        ? { tokens: rows, masks: { causal } }
        : { tokens: [sourceIds, sourceIds], target_tokens: rows, target_masks: { causal } }),
      return: ["output"],
    }),
  );
  const replies = await Promise.all(requests.map((request) => call(request, signal)));
  const [masked, unmasked] = replies.map(({ output }) =>
    rowDistances(tensorMatrix(output, 0), tensorMatrix(output, 1)),
  );

  const labels = labelsOf(target).slice(0, ids.length);
  const pieces = replies[0].target_pieces ?? replies[0].pieces;
  const [was, now] = rivalLabels(
    rows.map((row, i) => ({ id: row[last], label: pieces?.[i][last] })),
  );
  const isHashing = hasHashing(model);
  const claim = isHashing
    ? "Under a causal mask no weight falls on it, but its bucket can shift the chunks, and so move earlier outputs."
    : "Under a causal mask, no earlier token can tell.";
  const about = `A test of the untouched model, without your changes above. In the ${stack ? "target's " : ""}first ${ids.length} tokens, the last is changed from “${was}” to “${now}”. The bars show how far each output moves. ${claim}`;
  const limit = Math.max(...masked, ...unmasked);
  const pair = [
    outcome(true, !isHashing, labels, masked, limit),
    outcome(false, !isSparse(model), labels, unmasked, limit),
  ];
  const copy = actions(curlButton(requests[0]));
  return card({ ...heading, about, actions: copy }, html("div", { class: "panels" }, pair));
}
