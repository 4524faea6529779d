/** One route's request in the API view: edit it, send it, and read the reply. */
import { ApiError, exchange, readText } from "../api/client.js";
import { curlCommand } from "../api/curl.js";
import { copyText } from "../ui/clipboard.js";
import { html } from "../ui/dom.js";
import { reveal } from "../ui/feedback.js";
import { formatJson } from "../ui/format.js";
import { withKey } from "../ui/key.js";
import { actions } from "../ui/takeaway.js";

/** @import { Page } from "./context.js" */

/** @typedef {{status: string, text: string, isFailure: boolean}} Reply */

const MOST_CHARACTERS = 20_000;

/** @type {Map<string, Reply>} By route, so that a visit to another view loses none. */
const replies = new Map();

/** @param {Response} response */
async function readBody(response) {
  const type = response.headers.get("Content-Type") ?? "";
  if (!/json|text/.test(type)) {
    return `${(await response.blob()).size} bytes of ${type}. Save them with curl's -o.`;
  }
  const sent = await readText(response);
  const text = type.includes("json") ? formatJson(JSON.parse(sent)) : sent;
  const more = text.length - MOST_CHARACTERS;
  return more > 0 ? `${text.slice(0, MOST_CHARACTERS)}\n… and ${more} more characters` : text;
}

/**
 * @param {string} path
 * @param {string} [body]  Sent as it is typed, for the server to judge.
 * @returns {Promise<Reply>}
 */
async function send(path, body) {
  /** @type {Reply} */
  let reply = { status: "", text: "", isFailure: true };
  await withKey(async () => {
    const response = await exchange(path, body);
    const { status, statusText, ok } = response;
    reply = { status: `${status} ${statusText}`, text: await readBody(response), isFailure: !ok };
    if (status === 401) throw new ApiError(status, { message: statusText });
  }).catch((error) => {
    if (error.status !== 401) reply = { status: error.message, text: "", isFailure: true };
  });
  return reply;
}

/**
 * @param {Page} page
 * @param {string} id
 * @param {string} path
 * @param {unknown} [example]  Without one, a GET.
 */
export function requestForm({ state, keep }, id, path, example) {
  const usual = example === undefined ? undefined : formatJson(example);
  let body = usual && (state.requests[id] ?? usual);
  const command = html("pre", { class: "command" });
  const status = html("span", { class: "reply-status", role: "status" });
  const output = html("pre", { id: `reply-${id}`, class: "reply", tabindex: 0 });
  const label = `The body of a request to /${path}`;
  const box = html(
    "textarea",
    { id: `body-${id}`, "aria-label": label, spellcheck: "false" },
    body,
  );

  /** @param {Reply} [reply] */
  function show(reply) {
    command.textContent = curlCommand(path, body);
    status.textContent = reply?.status ?? "";
    status.classList.toggle("failed", Boolean(reply?.isFailure));
    output.textContent = reply?.text ?? "";
    output.hidden = !reply?.text;
  }

  /** @param {string} text */
  function edit(text) {
    body = text;
    command.textContent = curlCommand(path, body);
    keep(({ requests }) => {
      const others = Object.entries(requests).filter(([route]) => route !== id);
      return { requests: Object.fromEntries(text === usual ? others : [...others, [id, text]]) };
    });
  }

  let latest = 0;
  async function onSend() {
    const own = ++latest;
    show({ status: "Waiting…", text: "", isFailure: false });
    const reply = await send(path, body);
    if (own !== latest) return;
    replies.set(id, reply);
    show(reply);
    if (output.isConnected) reveal(output.id);
  }

  box.addEventListener("input", () => edit(box.value));
  const onRestore = () => edit((box.value = usual ?? ""));
  const onCopy = () => copyText(curlCommand(path, body), "Copied as curl");
  const buttons = actions(
    html("button", { class: "primary", onclick: onSend }, "Send"),
    html("button", { class: "quiet", onclick: onCopy }, "Copy as curl"),
    usual && html("button", { class: "quiet", onclick: onRestore }, "Restore the example"),
    status,
  );
  show(replies.get(id));
  return html("div", { class: "stack request" }, usual && box, command, buttons, output);
}
