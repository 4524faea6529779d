/** Tells the user that the page is waiting, or what went wrong and where. */
import { ApiError } from "../api/client.js";
import { byId, html, prose } from "./dom.js";

const ERROR_ID = "current-error";

/** @param {boolean} isWaiting */
export function showWaiting(isWaiting) {
  byId("view").setAttribute("aria-busy", String(isWaiting));
  byId("status").textContent = isWaiting ? "Computing…" : "";
}

export function clearNotices() {
  byId("notices").replaceChildren();
  byId("view").classList.remove("stale");
  document.getElementById(ERROR_ID)?.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/** @param {string[]} [warnings] */
export function showWarnings(warnings = []) {
  byId("notices").append(...warnings.map((text) => html("p", { class: "warning" }, prose(text))));
}

/**
 * Puts the message under the field that the server blames, or else above the view.
 * @param {unknown} error
 * @param {{retry: () => void, reset: () => void}} cures
 */
export function showError(error, { retry, reset }) {
  if (!(error instanceof ApiError)) console.error(error);
  const text = error instanceof Error ? error.message : String(error);
  const message = html("p", { id: ERROR_ID, class: "error", role: "alert" }, prose(text));
  const param = error instanceof ApiError && error.param?.match(/^\w+/)?.[0];
  const field = param && document.querySelector(`[data-params~="${param}"]`);
  byId("view").classList.toggle("stale", !(field && byId("view").contains(field)));
  if (field) {
    const control = field.querySelector("textarea, input, select");
    control?.setAttribute("aria-invalid", "true");
    control?.setAttribute("aria-describedby", ERROR_ID);
    field.append(message);
  } else {
    // A link can hold a bad setting whose field is never drawn. Trying again would not cure that.
    const isRefused = error instanceof ApiError && error.status === 422;
    const cure = isRefused ? "Reset the settings" : "Try again";
    message.append(
      " ",
      html("button", { class: "link", onclick: isRefused ? reset : retry }, cure),
    );
    byId("notices").append(message);
  }
}
