/** API: the reference, drawn from /openapi.json. */
import { call, listModels } from "../api/client.js";
import { canChat } from "../model/conversation.js";
import { predictsNext } from "../model/kinds.js";
import { toggled } from "../state.js";
import { card, note } from "../ui/controls.js";
import { html, prose } from "../ui/dom.js";
import { warning } from "../ui/feedback.js";
import { actions } from "../ui/takeaway.js";
import { requestForm } from "./request.js";

/** @import { Model } from "../api/types.js" */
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

/**
 * Examples that the default model may not answer, by path: which models can, and one to get if no
 * built-in one can.
 * @type {Record<string, {suits: (model: Model) => boolean, published?: string}>}
 */
const NEEDS = {
  "/v1/tokenize": { suits: ({ tokenizer }) => tokenizer },
  "/v1/detokenize": { suits: ({ tokenizer }) => tokenizer },
  "/v1/completions": { suits: (model) => model.tokenizer && predictsNext(model) },
  "/v1/chat/completions": { suits: canChat, published: "HuggingFaceTB/SmolLM2-135M-Instruct" },
  "/v1/rerank": {
    suits: ({ tokenizer, head, sizes }) => tokenizer && head === "sequence" && sizes.outputs === 1,
    published: "cross-encoder/ms-marco-MiniLM-L6-v2",
  },
};

/**
 * A route's example with a model that can answer it, or else a note of how to get one.
 * @param {string} path
 * @param {Model[]} models  None before the key is given. `dates` is on every server.
 * @param {object} [example]
 */
function fitExample(path, models, example) {
  if (!Object.hasOwn(NEEDS, path)) return { example };
  const { suits, published } = NEEDS[path];
  const model = models.find(suits)?.id ?? (published ? null : "dates");
  if (model) return { example: { model, ...example } };
  const advice = `No built-in model can answer this. Start the server with one that can: \`attnd --model ${published}\``;
  return { example, lack: warning(advice) };
}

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
 * @param {{schemas: Record<string, Schema>, models: Model[]}} server
 */
function route(page, method, path, operation, { schemas, models }) {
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
  const { example, lack } = fitExample(path, models, request?.example);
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
      lack,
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
  const models = await listModels(page.signal).catch(() => []);
  const { info, paths, components } = await call({ path: "openapi.json" }, page.signal);
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) =>
      route(page, method, path, operation, { schemas: components.schemas, models }),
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
