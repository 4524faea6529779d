/** Copies text, and says so. */
import { byId } from "./dom.js";
import { showToast } from "./feedback.js";

/**
 * Browsers keep the clipboard from pages served over plain HTTP by another machine. There, the
 * text is shown, already selected.
 * @param {string} text
 * @param {string} confirmation
 */
export async function copyText(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
    showToast(confirmation);
  } catch {
    const box = byId("copy-text", HTMLTextAreaElement);
    box.value = text;
    byId("copy-dialog", HTMLDialogElement).showModal();
    box.select();
  }
}
