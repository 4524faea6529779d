/** API: the reference, drawn from /openapi.json. */
import { call, listModels } from "../api/client.js";
import { toggled } from "../state.js";
import { card, note } from "../ui/controls.js";
import { html, prose } from "../ui/dom.js";
import { actions } from "../ui/takeaway.js";
import { requestForm } from "./request.js";

/** @import { Page } from "./context.js" */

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
 * @property {{example: string}[]} [parameters]
 * @property {Part} [requestBody]
 * @property {Record<string, Part>} responses
 */

/** These need a tokenizer, which the default model may lack. `dates` is on every server. */
const NEED_TEXT = ["completions", "tokenize", "detokenize"];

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

/**
 * @param {Page} page
 * @param {string} method
 * @param {string} path
 * @param {Operation} operation
 * @param {Record<string, Schema>} schemas
 */
function route(page, method, path, operation, schemas) {
  const { operationId: id, summary, description, parameters, requestBody, responses } = operation;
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
  const example = NEED_TEXT.includes(id)
    ? { model: "dates", ...request?.example }
    : request?.example;
  const address = path.slice(1).replace(/{\w+}/, parameters?.[0].example ?? "");
  const onclick = () => page.keep(({ routes }) => ({ routes: toggled(routes, id) }));
  return html(
    "details",
    { id: `route-${id}`, class: "route", open: page.state.routes.includes(id) },
    html(
      "summary",
      { onclick },
      html("span", { class: `method ${method}` }, method.toUpperCase()),
      html("code", {}, path),
      html("span", { class: "note" }, summary),
    ),
    html(
      "div",
      { class: "stack" },
      html("p", {}, prose(description)),
      address !== "" && requestForm(page, id, address, example),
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
 * @param {Page} page
 */
export async function reference(page) {
  // A refusal shows that the commands need a key.
  await listModels(page.signal).catch(() => {});
  const { info, paths, components } = await call({ path: "openapi.json" }, page.signal);
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) =>
      route(page, method, path, operation, components.schemas),
    ),
  );
  const heading = {
    id: "reference",
    title: `${info.title} ${info.version}`,
    about: info.description,
    actions: actions(html("a", { href: "openapi.json" }, "openapi.json")),
  };
  const origin = note("Every picture in this viewer is drawn from these routes and no others.");
  page.show(card(heading, html("div", {}, routes), origin));
}
