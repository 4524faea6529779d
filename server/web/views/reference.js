/** API: the reference, drawn from /openapi.json. */
import { callAfresh, get } from "../api/client.js";
import { curlCommand } from "../api/curl.js";
import { card, note } from "../ui/controls.js";
import { html, prose } from "../ui/dom.js";
import { withKey } from "../ui/key.js";
import { actions, curlButton } from "../ui/takeaway.js";

/** @import { ApiRequest } from "../api/types.js" */

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string | string[]} [type]
 * @property {string} [description]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {Schema} [items]
 * @property {Schema[]} [anyOf]
 * @property {unknown[]} [enum]
 * @property {unknown} [default]
 *
 * @typedef {{schema?: Schema, "x-itemSchema"?: Schema, example?: any}} Media
 * @typedef {{content?: Record<string, Media>, description?: string}} Part
 *
 * @typedef {object} Operation
 * @property {string} operationId
 * @property {string} summary
 * @property {string} [description]
 * @property {Part} [requestBody]
 * @property {Record<string, Part>} responses
 */

const MOST_REPLY_CHARACTERS = 4000;

/** @param {string} ref */
const refName = (ref) => ref.slice(ref.lastIndexOf("/") + 1);

/**
 * @param {Schema} schema
 * @returns {string}
 */
function typeName({ $ref, enum: choices, anyOf, items, type }) {
  if ($ref) return refName($ref);
  if (choices) return choices.map((choice) => JSON.stringify(choice)).join(" | ");
  if (anyOf) return anyOf.map(typeName).join(" or ");
  return items ? `list of ${typeName(items)}` : [type ?? "any"].flat().join(" or ");
}

/**
 * @param {Schema} schema
 * @returns {HTMLElement}
 */
function fieldList({ properties = {}, required = [] }) {
  const rows = Object.entries(properties).map(([name, field]) => {
    const inner = [field, field.items].find((schema) => schema?.properties);
    const fallback = field.default === undefined ? "" : ` = ${JSON.stringify(field.default)}`;
    return html(
      "div",
      {},
      html(
        "dt",
        {},
        html("code", {}, name),
        required.includes(name) && html("small", {}, " required"),
      ),
      html(
        "dd",
        {},
        html("span", { class: "type" }, typeName(field) + fallback),
        html("p", {}, prose(field.description)),
        inner && html("details", {}, html("summary", {}, "Fields"), fieldList(inner)),
      ),
    );
  });
  return html("dl", { class: "fields" }, rows);
}

/** @param {ApiRequest} request */
function example(request) {
  const reply = html("pre", { class: "reply", tabindex: 0, hidden: true });
  async function send() {
    const text = JSON.stringify(await callAfresh(request));
    const isLong = text.length > MOST_REPLY_CHARACTERS;
    reply.textContent = isLong ? `${text.slice(0, MOST_REPLY_CHARACTERS)}…` : text;
  }
  async function onclick() {
    await withKey(send).catch((error) => (reply.textContent = error.message));
    reply.hidden = false;
  }
  const buttons = actions(html("button", { onclick }, "Send"), curlButton(request));
  return html("div", { class: "stack" }, html("pre", {}, curlCommand(request)), buttons, reply);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Operation} operation
 * @param {Record<string, Schema>} schemas
 */
function route(method, path, operation, schemas) {
  const { operationId, summary, description, requestBody, responses } = operation;
  const [request, reply] = [requestBody, responses[200]].map(
    (p) => p?.content?.["application/json"],
  );
  /** @type {(title: string, schema?: Schema) => (HTMLElement)[]} */
  const section = (title, schema) => {
    const resolved = schema?.$ref ? schemas[refName(schema.$ref)] : schema;
    return resolved?.properties ? [html("h3", {}, title), fieldList(resolved)] : [];
  };
  const statuses = Object.entries(responses).map(([status, part]) =>
    html(
      "div",
      {},
      html("dt", {}, html("code", {}, status)),
      html("dd", {}, prose(part.description)),
    ),
  );
  const canSend = reply && !path.includes("{") && (method === "get" || request?.example);
  return html(
    "details",
    { id: `route-${operationId}`, class: "route" },
    html(
      "summary",
      {},
      html("span", { class: `method ${method}` }, method.toUpperCase()),
      html("code", {}, path),
      html("span", { class: "note" }, summary),
    ),
    html(
      "div",
      { class: "stack" },
      html("p", {}, prose(description)),
      canSend && example({ path: path.slice(1), body: request?.example }),
      section("Request", request?.schema),
      section("Reply", reply?.schema),
      section(
        "Each event of a stream",
        responses[200]?.content?.["text/event-stream"]?.["x-itemSchema"],
      ),
      html("h3", {}, "Statuses"),
      html("dl", { class: "fields" }, statuses),
    ),
  );
}

/**
 * Needs neither a model nor a key.
 * @param {(...nodes: Node[]) => void} show
 */
export async function reference(show) {
  const { info, paths, components } = await get("openapi.json");
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) =>
      route(method, path, operation, components.schemas),
    ),
  );
  const heading = {
    id: "reference",
    title: `${info.title} ${info.version}`,
    about: info.description,
    actions: actions(html("a", { href: "openapi.json" }, "openapi.json")),
  };
  const origin = note("Every picture in this viewer is drawn from these routes and no others.");
  show(card(heading, html("div", {}, routes), origin));
}
