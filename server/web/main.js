/** Ties the page together: each change of state draws the current view afresh. */
import { listModels } from "./api/client.js";
import { amendStep, bindHistory, currentLink, state, takeStep, writeLink } from "./history.js";
import { clampIndex, formatState } from "./state.js";
import { openingModel } from "./model/examples.js";
import { kindOf } from "./model/kinds.js";
import { copyText } from "./ui/clipboard.js";
import { bindComposer, showComposer } from "./ui/composer.js";
import { byId, html, isShortcut, replaceKeepingFocus, setAttributes } from "./ui/dom.js";
import { clearNotices, showProblem, showWaiting } from "./ui/feedback.js";
import { withKey } from "./ui/key.js";
import { explain } from "./ui/problems.js";
import { bindPrompt, showPrompt, showReading } from "./ui/prompt.js";
import { bindTheme } from "./ui/theme.js";
import { hideTooltip } from "./ui/tooltip.js";
import { attribution } from "./views/attribution.js";
import { circuits } from "./views/circuits.js";
import { computation } from "./views/computation.js";
import { experiment } from "./views/experiment.js";
import { explore } from "./views/explore.js";
import { generate } from "./views/generate.js";
import { reference } from "./views/reference.js";

/** @import { Model } from "./api/types.js" */
/** @import { Context, Page } from "./views/context.js" */

const VIEWS = [
  { id: "explore", title: "Explore", draw: explore },
  { id: "computation", title: "Computation", draw: computation },
  { id: "experiment", title: "Experiment", draw: experiment },
  { id: "attribution", title: "Attribution", draw: attribution },
  { id: "circuits", title: "Circuits", draw: circuits },
  { id: "generate", title: "Generate", draw: generate },
  { id: "api", title: "API", draw: null }, // needs no model, and so no key
];

let drawing = new AbortController();
/** @type {Model[]} */
let models = [];
/** Which drawing filled each part of the page, and of what view and model the results are. */
const filled = { controls: drawing.signal, results: drawing.signal, subject: "" };

const currentView = () => VIEWS.find(({ id }) => id === state.view) ?? VIEWS[0];
const currentModel = () => models.find(({ id }) => id === state.model) ?? openingModel(models);
const currentSubject = () => JSON.stringify([currentView().id, currentModel()]);

/** @type {Page["update"]} */
function update(change) {
  takeStep(change);
  return render();
}

/** @type {Page["keep"]} */
function keep(change) {
  amendStep(change);
  showTabs();
}

/** Tabs are links, so that a view can be opened in another window. */
function bindTabs() {
  const tabs = VIEWS.map(({ id, title }) => {
    /** @param {MouseEvent} event */
    function onclick(event) {
      if (isShortcut(event) || event.shiftKey) return;
      event.preventDefault();
      scrollTo(0, 0);
      void update({ view: id });
    }
    return html("a", { id: `tab-${id}`, onclick }, title);
  });
  byId("tabs").append(...tabs);
}

function showTabs() {
  for (const { id } of VIEWS) {
    const href = formatState({ ...state, view: id });
    setAttributes(byId(`tab-${id}`), { href, "aria-current": id === currentView().id && "page" });
  }
}

/**
 * @param {AbortSignal} signal
 * @returns {Page}
 */
const makePage = (signal) => ({
  get state() {
    return state;
  },
  signal,
  update,
  keep(change) {
    if (!signal.aborted) keep(change);
  },
  showControls(...nodes) {
    signal.throwIfAborted();
    filled.controls = signal;
    replaceKeepingFocus(byId("controls"), nodes);
  },
  show(...nodes) {
    signal.throwIfAborted();
    hideTooltip();
    if (filled.controls !== signal) byId("controls").replaceChildren();
    Object.assign(filled, { results: signal, subject: currentSubject() });
    byId("view").classList.remove("stale");
    replaceKeepingFocus(byId("view"), nodes);
  },
});

/**
 * @param {AbortSignal} signal
 * @returns {Context}
 */
function makeContext(signal) {
  const model = currentModel();
  const kind = kindOf(model, state.kind);
  const [layer, head] = [clampIndex(state.layer, kind.layers), clampIndex(state.head, kind.heads)];
  return Object.assign(makePage(signal), { model, models, kind, layer, head });
}

/** @param {AbortSignal} signal */
async function drawView(signal) {
  const { id, title, draw } = currentView();
  document.title = `${title} · attnd`;
  document.body.dataset.view = id;
  showTabs();
  if (!draw) return reference(makePage(signal));

  models = await listModels(signal);
  const context = makeContext(signal);
  showPrompt(context);
  showComposer(context);
  await draw(context);
}

/**
 * Earlier results stay, dimmed, if they are of this view and model: their controls may be the cure.
 * @param {unknown} error
 * @param {AbortSignal} signal
 */
function showFailure(error, signal) {
  if (filled.subject !== currentSubject()) {
    byId("view").replaceChildren();
    if (filled.controls !== signal) byId("controls").replaceChildren();
  }
  byId("view").classList.toggle("stale", filled.results !== signal);
  const problem = explain(error, state, currentModel());
  if (problem.isOfInput) showReading(null);
  showProblem(problem, update);
}

/** Abandons the drawing under way, so that a late reply can never replace a newer one. */
async function render() {
  drawing.abort();
  drawing = new AbortController();
  const { signal } = drawing;
  clearNotices();
  showWaiting(true);
  try {
    await withKey(() => drawView(signal));
  } catch (error) {
    if (!signal.aborted) showFailure(error, signal);
  }
  if (signal.aborted) return;
  writeLink();
  showWaiting(false);
}

/** While the user was away, the server may have restarted with other models. */
async function checkModels() {
  if (state.view === "api" || models.length === 0) return;
  const known = models;
  if ((await listModels().catch(() => known)) !== known) void render();
}

addEventListener("focus", checkModels);
byId("copy-link").addEventListener("click", () => copyText(currentLink(), "Link copied"));
bindHistory(render);
bindTabs();
// The reference has no charts, and drawing it again would close the lists of fields.
bindTheme(() => state.view === "api" || render());
bindPrompt(update);
bindComposer(update, keep);
void render();
