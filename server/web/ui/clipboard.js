/** Copies text, and says so. */
import { byId, html } from "./dom.js";

/**
 * Browsers keep the clipboard from pages served over plain HTTP by another machine. There, the
 * text is shown, already selected.
 * @param {string} text
 * @param {string} confirmation
 */
export async function copyText(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
    const message = html("span", {}, confirmation);
    message.addEventListener("animationend", () => message.remove());
    byId("toast").replaceChildren(message);
  } catch {
    const box = byId("copy-text", HTMLTextAreaElement);
    box.value = text;
    byId("copy-dialog", HTMLDialogElement).showModal();
    box.select();
  }
}
