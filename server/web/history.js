/** Holds the current state, and keeps it in the address bar, where Back undoes the last step. */
import { applyChange, formatState, parseState } from "./state.js";

/** @import { Change } from "./state.js" */

/** Browsers refuse a page that rewrites its address as often as a pointer moves. */
const WRITING_PAUSE_MS = 350;

export let state = parseState(location.hash);
/** The field and the names of the last step, if it was typing. More of the same joins that step. */
let lastTyping = "";
let pause = 0;
let isUnwritten = false;

export const currentLink = () => new URL(formatState(state), location.href).href;

/** Brings the address up to date at once. */
export function writeLink() {
  if (isUnwritten) history.replaceState(history.state, "", formatState(state));
  isUnwritten = false;
}

/**
 * Changes the state as a step that Back undoes.
 * @param {Change} change
 */
export function takeStep(change) {
  writeLink();
  const before = formatState(state);
  state = applyChange(state, change);
  const link = formatState(state);
  if (link === before) return;
  const field = document.querySelector(":is(textarea, input[type=number]):focus");
  const typing = field && typeof change === "object" ? [field.id, Object.keys(change)].join() : "";
  if (typing && typing === lastTyping) history.replaceState(history.state, "", link);
  else history.pushState(history.state, "", link);
  lastTyping = typing;
}

/**
 * Changes the state within the current step.
 * @param {Change} change
 */
export function amendStep(change) {
  state = applyChange(state, change);
  isUnwritten = true;
  if (!pause) writeAndPause();
}

function writeAndPause() {
  pause = isUnwritten ? setTimeout(writeAndPause, WRITING_PAUSE_MS) : 0;
  writeLink();
}

/**
 * Stores a value with this step and those that follow it, outside the link.
 * @template T
 * @param {string} name
 * @param {T} value
 * @returns {T | undefined} The one that it replaces.
 */
export function exchangeWithStep(name, value) {
  const old = history.state?.[name];
  if (JSON.stringify(old) !== JSON.stringify(value)) {
    history.replaceState({ ...history.state, [name]: value }, "");
  }
  return old;
}

/** @param {() => void} redraw  Called after Back, Forward or a pasted link. */
export function bindHistory(redraw) {
  addEventListener("popstate", () => {
    [state, lastTyping, isUnwritten] = [parseState(location.hash), "", false];
    redraw();
  });
}
