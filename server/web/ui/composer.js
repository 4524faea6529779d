/** The box for a conversation's next message, which stays in place while an answer streams in. */
import { isChatting, sending } from "../model/conversation.js";
import { byId, fillBox, onEnter, setAttributes } from "./dom.js";

/** @import { Exchange } from "../model/conversation.js" */
/** @import { Context, Page } from "../views/context.js" */

const box = byId("draft", HTMLTextAreaElement);

/** @type {Exchange | null} What a new message would follow. Null until there is an answer. */
let earlier = null;
let isWatching = false;

/** @param {Exchange | null} exchange */
export function awaitMessageAfter(exchange) {
  earlier = exchange;
  setAttributes(byId("send"), { "aria-disabled": !exchange && "true" });
}

export function watchAnswer() {
  isWatching = true;
}

/**
 * Keeps the end of an answer in sight as it grows, from a sent message until the user turns away.
 * @param {string} id
 */
export function keepAboveComposer(id) {
  if (isWatching) document.getElementById(id)?.scrollIntoView({ block: "nearest" });
}

/** @param {Context} context */
export function showComposer({ state, model }) {
  byId("composer").hidden = !(state.view === "generate" && isChatting(state, model));
  fillBox(box, state.draft);
  awaitMessageAfter(null);
}

/**
 * @param {Page["update"]} update
 * @param {Page["keep"]} keep
 */
export function bindComposer(update, keep) {
  function send() {
    if (!earlier || !box.value.trim()) return;
    const change = sending(earlier, box.value);
    box.value = "";
    watchAnswer();
    awaitMessageAfter(null);
    // As a function, or Back would take two messages in a row for one spell of typing.
    void update(change);
  }
  box.addEventListener("input", () => keep({ draft: box.value }));
  onEnter(box, send);
  byId("send").addEventListener("click", send);
  for (const type of ["wheel", "pointerdown", "focusin"]) {
    addEventListener(type, () => (isWatching = false), { passive: true });
  }
}
