/** Ties the page together: each change of state draws the current view afresh. */
import { get } from "./api/client.js";
import { clampIndex, formatState, parseState, withoutSettings } from "./state.js";
import { isTrainedTranslator, openingModel } from "./model/examples.js";
import { attentionKinds } from "./model/kinds.js";
import { copyText } from "./ui/clipboard.js";
import { byId, html, replaceKeepingFocus } from "./ui/dom.js";
import { clearNotices, showError, showWaiting } from "./ui/feedback.js";
import { withKey } from "./ui/key.js";
import { bindPrompt, showPrompt } from "./ui/prompt.js";
import { bindTheme } from "./ui/theme.js";
import { hideTooltip } from "./ui/tooltip.js";
import { attribution } from "./views/attribution.js";
import { computation } from "./views/computation.js";
import { experiment } from "./views/experiment.js";
import { explore } from "./views/explore.js";
import { generate } from "./views/generate.js";
import { reference } from "./views/reference.js";

/** @import { Model } from "./api/types.js" */
/** @import { Context } from "./views/context.js" */

const VIEWS = [
  { id: "explore", title: "Explore", draw: explore },
  { id: "computation", title: "Computation", draw: computation },
  { id: "experiment", title: "Experiment", draw: experiment },
  { id: "attribution", title: "Attribution", draw: attribution },
  { id: "generate", title: "Generate", draw: generate },
  { id: "api", title: "API", draw: null }, // needs no model, and so no key
];

let state = parseState(location.hash);
let current = new AbortController();
/** @type {Model[]} */
let models = [];

/** @type {Context["update"]} */
function update(change) {
  state = { ...state, ...(typeof change === "function" ? change(state) : change) };
  history.replaceState(null, "", formatState(state));
  void render();
}

/** @param {string} currentId */
function showTabs(currentId) {
  const tabs = VIEWS.map(({ id, title }) => {
    const href = formatState({ ...state, view: id, position: -1, output: -1 });
    return html("a", { id: `tab-${id}`, href, "aria-current": id === currentId && "page" }, title);
  });
  replaceKeepingFocus(byId("tabs"), tabs);
}

/**
 * @param {Model} model
 * @param {AbortSignal} signal
 * @returns {Context}
 */
function makeContext(model, signal) {
  const kinds = attentionKinds(model);
  const wanted = state.kind || (isTrainedTranslator(model) && "cross");
  const kind = kinds.find(({ id }) => id === wanted) ?? kinds[0];
  return {
    state,
    model,
    models,
    kind,
    layer: clampIndex(state.layer, kind.layers),
    head: clampIndex(state.head, model.sizes.heads),
    signal,
    update,
    show(...nodes) {
      signal.throwIfAborted();
      hideTooltip();
      byId("view").classList.remove("stale");
      replaceKeepingFocus(byId("view"), nodes);
    },
  };
}

/** @param {AbortSignal} signal */
async function drawView(signal) {
  const view = VIEWS.find(({ id }) => id === state.view) ?? VIEWS[0];
  document.title = `${view.title} · attnd`;
  document.body.dataset.view = view.id;
  showTabs(view.id);
  if (!view.draw) {
    await reference((...nodes) => signal.aborted || byId("view").replaceChildren(...nodes));
    return;
  }

  if (models.length === 0) models = (await get("v1/models")).data;
  signal.throwIfAborted();
  const model = models.find(({ id }) => id === state.model) ?? openingModel(models);
  showPrompt(state, model, models);
  await view.draw(makeContext(model, signal));
}

/** Abandons the drawing under way, so that a late reply can never replace a newer one. */
async function render() {
  current.abort();
  current = new AbortController();
  const { signal } = current;
  clearNotices();
  showWaiting(true);
  try {
    await withKey(() => drawView(signal));
  } catch (error) {
    if (!signal.aborted) showError(error, { retry: render, reset: () => update(withoutSettings) });
  }
  if (!signal.aborted) showWaiting(false);
}

addEventListener("hashchange", () => {
  state = parseState(location.hash);
  void render();
});
byId("copy-link").addEventListener("click", () => copyText(location.href, "Link copied"));
// The reference has no charts, and drawing it again would close what the reader has opened.
bindTheme(() => state.view === "api" || render());
bindPrompt(update);
void render();
