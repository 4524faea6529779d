/** Buttons that take a result away: its request as curl, and its picture as a file. */
import { curlCommand } from "../api/curl.js";
import { saveChart } from "../charts/export.js";
import { copyText } from "./clipboard.js";
import { html } from "./dom.js";

/** @import { ApiRequest } from "../api/types.js" */
/** @import { Child } from "./dom.js" */

/**
 * The command asks for plain JSON, which reads better in a terminal than base64.
 * @param {ApiRequest} request
 * @param {...(string | false)} differences  What the reply has that the picture does not.
 */
export function curlButton({ path, body }, ...differences) {
  const known = differences.filter(Boolean).join(", and ");
  const confirmation = `Copied as curl${known && `. Unlike the picture, its reply ${known}.`}`;
  const plain = body && { ...body, encoding: undefined, dtype: undefined };
  const onclick = () => copyText(curlCommand(path, JSON.stringify(plain)), confirmation);
  return html("button", { class: "quiet", onclick }, "Copy as curl");
}

/** @param {(format: "png" | "svg") => unknown} save */
export function saveButtons(save) {
  return /** @type {const} */ (["png", "svg"]).map((format) => {
    const name = format.toUpperCase();
    const attributes = { class: "quiet", "aria-label": `Save as ${name}` };
    return html("button", { ...attributes, onclick: () => save(format) }, name);
  });
}

/** @param {...(Child | Child[])} buttons */
export const actions = (...buttons) => html("div", { class: "actions" }, ...buttons);

/**
 * A chart under a caption, with buttons to save it.
 * @param {Child | Child[]} caption
 * @param {HTMLElement} frame
 * @param {...Child} below
 */
export function figure(caption, frame, ...below) {
  const buttons = saveButtons((format) => {
    const chart = frame.querySelector("svg");
    return chart && saveChart(chart, format);
  });
  const heading = html("figcaption", {}, html("h3", {}, caption), actions(buttons));
  return html("figure", {}, heading, frame, ...below);
}
