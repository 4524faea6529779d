/**
 * Tells the user that the page is waiting, or what happened, where the user is looking: notices
 * stay at the top of the window however far the page is scrolled.
 */
import { byId, html, prose } from "./dom.js";

/** @import { Change } from "../state.js" */
/** @import { Problem } from "./problems.js" */

const ERROR_ID = "current-error";
/** With less of it than this in the window, in pixels, a result counts as out of sight. */
const LEAST_IN_SIGHT = 240;

/** @param {boolean} isWaiting */
export function showWaiting(isWaiting) {
  byId("view").setAttribute("aria-busy", String(isWaiting));
  byId("status").textContent = isWaiting ? "Computing…" : "";
}

export function clearNotices() {
  byId("notices").replaceChildren();
  document.getElementById(ERROR_ID)?.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/** @param {HTMLElement} message */
function showNotice(message) {
  const close = {
    class: "quiet dismiss",
    "aria-label": "Dismiss",
    onclick: () => message.remove(),
  };
  message.prepend(html("button", close));
  byId("notices").append(message);
}

/** @param {string} text */
export const warning = (text) => html("p", { class: "warning" }, prose(text));

/** @param {string[]} warnings */
export const showWarnings = (warnings) => warnings.map(warning).forEach(showNotice);

/** @param {string} text  Fades by itself. */
export function showToast(text) {
  const message = html("span", {}, text);
  message.addEventListener("animationend", () => message.remove());
  byId("toast").replaceChildren(message);
}

/**
 * Whether an element is wholly in the window, clear of the masthead.
 * @param {Element} element
 */
function isInSight(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const masthead = Math.max(byId("tabs").getBoundingClientRect().bottom, 0);
  return height > 0 && top >= masthead && bottom <= innerHeight;
}

/**
 * @param {Problem["cures"]} cures
 * @param {(change: Change) => void} update
 */
export const cureButtons = (cures, update) =>
  cures.map(({ label, change }) =>
    html("button", { class: "link", onclick: () => update(change) }, label),
  );

/**
 * Puts the message under the field at fault if that is in sight, or else among the notices.
 * @param {Problem} problem
 * @param {(change: Change) => void} update
 */
export function showProblem({ text, cures, field: name }, update) {
  const buttons = cureButtons(cures, update);
  const message = html("p", { id: ERROR_ID, class: "error", role: "alert" }, prose(text), buttons);
  const field = name ? document.querySelector(`[data-params~="${name}"]`) : null;
  const control = field?.querySelector("textarea, input, select");
  control?.setAttribute("aria-invalid", "true");
  control?.setAttribute("aria-describedby", ERROR_ID);
  field?.append(message);
  if (!isInSight(message)) showNotice(message);
}

/**
 * Scrolls to a result that the user asked for, if it came out of sight.
 * @param {string} id
 */
export function reveal(id) {
  const element = document.getElementById(id);
  if (!element) return;
  const { top, bottom, height } = element.getBoundingClientRect();
  const inSight = Math.min(bottom, innerHeight) - Math.max(top, 0);
  if (inSight < Math.min(height - 1, LEAST_IN_SIGHT)) {
    element.scrollIntoView({ block: height > innerHeight / 2 ? "start" : "nearest" });
  }
}
