/** Asks for the API key when the server wants one. */
import { ApiError, hasKey, setKey } from "../api/client.js";
import { byId } from "./dom.js";

/** @returns {Promise<boolean>} Whether the user gave one. */
function askForKey() {
  const dialog = byId("key-dialog", HTMLDialogElement);
  const input = byId("key", HTMLInputElement);
  byId("key-error").hidden = !hasKey();
  input.value = "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    const finish = () => {
      const isGiven = dialog.returnValue === "submit";
      if (isGiven) setKey(input.value.trim());
      resolve(isGiven);
    };
    dialog.addEventListener("close", finish, { once: true });
  });
}

/**
 * Repeats the work until the server accepts the key or the user gives up.
 * @param {() => Promise<void>} work
 */
export async function withKey(work) {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 401 && (await askForKey()))) throw error;
    }
  }
}
