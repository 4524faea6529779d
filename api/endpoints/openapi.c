/* GET /openapi.json, written from the tables that also check requests. */
#include <ctype.h>
#include <stdio.h>

#include "api/endpoints/endpoint.h"

/* Whether a table has a field of that name, in itself or in a group. */
static bool has_field(const Field *fields, const char *name) {
    for (const Field *field = fields; field && field->type != FIELD_END; field++)
        if (field->type == FIELD_GROUP ? has_field(field->fields, name)
                                       : strcmp(field->name, name) == 0)
            return true;
    return false;
}

typedef struct {
    char text[64];
} SchemaName;

/* "LayerNormRequest", from the operation "layerNorm". */
static SchemaName name_of(const Endpoint *endpoint, const char *part) {
    SchemaName name;
    snprintf(name.text, sizeof name.text, "%c%s%s", toupper((unsigned char)endpoint->operation[0]),
             endpoint->operation + 1, part);
    return name;
}

static json_t *refer_to(const char *name) {
    return json_pack("{s:s+}", "$ref", "#/components/schemas/", name);
}

static json_t *response(const char *meaning, json_t *schema) {
    return json_pack("{s:s,s:{s:{s:o}}}", "description", meaning, "content", "application/json",
                     "schema", schema);
}

static json_t *describe_success(Document *document, const Endpoint *endpoint) {
    const char *meaning =
        endpoint->event ? "Done. With `stream`, each event's data is one object, and the last is "
                          "[DONE] or an error."
                        : "Done.";
    json_t *success = response(meaning, refer_to(name_of(endpoint, "Reply").text));
    json_t *content = json_object_get(success, "content");
    if (has_field(endpoint->fields, "encoding"))
        document_set(document, content, SAFETENSORS_TYPE, json_object());
    /* OpenAPI 3.1 cannot describe a stream's items. This is what 3.2 calls `itemSchema`. */
    if (endpoint->event)
        document_set(document, content, "text/event-stream",
                     json_pack("{s:o}", "x-itemSchema", refer_to(name_of(endpoint, "Event").text)));
    return success;
}

static json_t *describe_responses(Document *document, const Endpoint *endpoint) {
    bool is_post = endpoint->fields != NULL;
    const struct {
        const char *status, *meaning;
        bool applies;
    } errors[] = {
        {"400", is_post ? "Not JSON, a repeated key, or malformed HTTP." : "Malformed HTTP.", true},
        {"401", "The server has a key, and the request lacks it.", !endpoint->is_open},
        {"403", "The server was started without --serve-weights.", endpoint->gives_weights},
        {"404", "No such model.",
         has_field(endpoint->fields, "model") || strchr(endpoint->path, '{')},
        {"413", "Past a limit of the server. The message names its flag.", is_post},
        {"422", "JSON that asks for something invalid.", is_post},
        {"429", "The server is full. Retry-After says when to try again.", is_post},
        {"503", "The server is draining or out of memory.", true},
        {"504", "Past the deadline.", is_post},
    };
    json_t *all = json_pack("{s:o}", "200", describe_success(document, endpoint));
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].applies)
            document_set(document, all, errors[i].status,
                         response(errors[i].meaning, refer_to("Error")));
    if (endpoint->is_selftest)
        document_set(document, all, "503",
                     response("A check failed, or the server is draining or out of memory.",
                              json_pack("{s:[o,o]}", "anyOf", refer_to("Error"),
                                        refer_to(name_of(endpoint, "Reply").text))));
    return all;
}

static json_t *describe(Document *document, const Endpoint *endpoint) {
    json_t *operation = json_pack("{s:s,s:s,s:s}", "operationId", endpoint->operation, "summary",
                                  endpoint->summary, "description", endpoint->description);
    if (endpoint->is_open)
        document_set(document, operation, "security", json_array());
    if (strchr(endpoint->path, '{'))
        document_set(document, operation, "parameters",
                     json_pack("[{s:s,s:s,s:b,s:{s:s},s:s}]", "name", "name", "in", "path",
                               "required", true, "schema", "type", "string", "example", "tiny"));
    if (endpoint->fields)
        document_set(document, operation, "requestBody",
                     json_pack("{s:b,s:{s:{s:o,s:o}}}", "required", true, "content",
                               "application/json", "schema",
                               refer_to(name_of(endpoint, "Request").text), "example",
                               json_loads(endpoint->example, 0, NULL)));
    document_set(document, operation, "responses", describe_responses(document, endpoint));
    return operation;
}

static void add_schemas(Document *document, const Endpoint *endpoint, json_t *schemas) {
    const ReplyField of_post[] = {
        {.fields = endpoint->reply},
        {"shapes", SCHEMA_MAP(SCHEMA_INTEGERS), "The shape of each tensor, by name."},
        {"warnings", SCHEMA_STRINGS, "What the caller may not have meant."},
        {0},
    };
    if (endpoint->fields)
        document_set(document, schemas, name_of(endpoint, "Request").text,
                     schema_of_request(document, endpoint->fields));
    document_set(document, schemas, name_of(endpoint, "Reply").text,
                 schema_of_reply(document, endpoint->fields ? of_post : endpoint->reply));
    if (endpoint->event)
        document_set(document, schemas, name_of(endpoint, "Event").text,
                     schema_of_reply(document, endpoint->event));
}

/* The routes that the server answers itself, and not in JSON. */
static const struct {
    const char *path, *operation, *summary, *description, *media_type;
    bool is_open;
} PAGES[] = {
    {"/metrics", "metrics", "Prometheus metrics",
     "Requests, tokens, the queue and memory, in Prometheus's text format.", "text/plain"},
    {"/", "viewer", "The viewer", "A page that draws what these routes return.", "text/html", true},
};

static void add_pages(Document *document, json_t *paths) {
    for (size_t i = 0; i < COUNT_OF(PAGES); i++) {
        json_t *responses =
            json_pack("{s:{s:s,s:{s:{}}},s:o}", "200", "description", "Done.", "content",
                      PAGES[i].media_type, "default", response("An error.", refer_to("Error")));
        document_set(document, paths, PAGES[i].path,
                     json_pack("{s:{s:s,s:s,s:s,s:o*,s:o}}", "get", "operationId",
                               PAGES[i].operation, "summary", PAGES[i].summary, "description",
                               PAGES[i].description, "security",
                               PAGES[i].is_open ? json_array() : NULL, "responses", responses));
    }
}

static const char ABOUT[] =
    "Shows what a Transformer computes. In shapes, B is the batch, T query positions, S key "
    "positions, D the model's width, H heads, L layers and V the vocabulary. null for an optional "
    "field means absent.";

static void handle(Call *call, void *fields) {
    (void)fields;
    Document *document = call->document;
    document_put(document, "openapi", json_string("3.1.0"));
    document_put(document, "info",
                 json_pack("{s:s,s:s,s:s,s:{s:s,s:s}}", "title", "attnd", "version", ATTND_VERSION,
                           "description", ABOUT, "license", "name", "MIT", "identifier", "MIT"));
    document_put(document, "security", json_pack("[{},{s:[]}]", "key"));
    json_t *paths = document_put(document, "paths", json_object());
    json_t *components = document_put(document, "components",
                                      json_pack("{s:{s:{s:s,s:s}}}", "securitySchemes", "key",
                                                "type", "http", "scheme", "bearer"));
    json_t *schemas = document_set(document, components, "schemas", schema_components(document));
    for (const Endpoint *const *each = ENDPOINTS; *each; each++) {
        add_schemas(document, *each, schemas);
        document_set(
            document, paths, (*each)->path,
            json_pack("{s:o}", (*each)->fields ? "post" : "get", describe(document, *each)));
    }
    add_pages(document, paths);
}

static const ReplyField REPLY[] = {
    {"openapi", SCHEMA_TYPE("string"), "The version of the format."},
    {0},
};

const Endpoint ENDPOINT_OPENAPI = {
    .path = "/openapi.json",
    .operation = "openapi",
    .summary = "This document",
    .description = "Every route, field, default and bound, as OpenAPI 3.1.",
    .reply = REPLY,
    .is_open = true,
    .is_instant = true,
    .handle = handle,
};
