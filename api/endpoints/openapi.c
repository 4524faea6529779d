/* GET /openapi.json, written from the tables that also check requests. */
#include <stdio.h>

#include "api/schema.h"

typedef enum { ALWAYS, IF_KEYED, IF_POST } When;

static const struct {
    const char *status, *meaning;
    When when;
} ERRORS[] = {
    {"400", "Not JSON, or a repeated key.", ALWAYS},
    {"401", "The server has a key, and the request lacks it.", IF_KEYED},
    {"404", "No such model.", IF_KEYED},
    {"413", "Past a limit of the server. The message names its flag.", IF_POST},
    {"422", "JSON that asks for something invalid.", IF_POST},
    {"429", "The server is full. Retry-After says when to try again.", IF_POST},
    {"504", "Past the deadline.", IF_POST},
};

static json_t *refer_to(const char *name, const char *suffix) {
    return json_pack("{s:s++}", "$ref", "#/components/schemas/", name, suffix);
}

static json_t *response(const char *meaning, json_t *schema) {
    return json_pack("{s:s,s:{s:{s:o}}}", "description", meaning, "content", "application/json",
                     "schema", schema);
}

static json_t *describe_responses(Document *document, const Endpoint *endpoint) {
    json_t *all = json_object();
    json_t *success = document_set(document, all, "200",
                                   response("Done.", refer_to(endpoint->operation, "Reply")));
    for (size_t i = 0; i < COUNT_OF(endpoint->media_types) && endpoint->media_types[i]; i++)
        document_set(document, json_object_get(success, "content"), endpoint->media_types[i],
                     json_object());
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (ERRORS[i].when == ALWAYS ||
            (ERRORS[i].when == IF_POST ? endpoint->fields != NULL : !endpoint->is_open))
            document_set(document, all, ERRORS[i].status,
                         response(ERRORS[i].meaning, refer_to("Error", "")));
    json_t *failure =
        json_pack("{s:[o,o]}", "anyOf", refer_to("Error", ""), refer_to("health", "Reply"));
    document_set(
        document, all, "503",
        response("The server is draining or out of memory, or a self-test failed.", failure));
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
                               refer_to(endpoint->operation, "Request"), "example",
                               json_loads(endpoint->example, 0, NULL)));
    document_set(document, operation, "responses", describe_responses(document, endpoint));
    return operation;
}

static void add_endpoint(Document *document, const Endpoint *endpoint, json_t *paths,
                         json_t *schemas) {
    char name[64];
    snprintf(name, sizeof name, "%sRequest", endpoint->operation);
    if (endpoint->fields)
        document_set(document, schemas, name, schema_of_request(document, endpoint->fields));
    snprintf(name, sizeof name, "%sReply", endpoint->operation);
    document_set(document, schemas, name, schema_of_reply(document, endpoint));
    document_set(
        document, paths, endpoint->path,
        json_pack("{s:o}", endpoint->fields ? "post" : "get", describe(document, endpoint)));
}

/* The two routes that the server answers itself. */
static const char OTHER_PATHS[] =
    "{\"/metrics\":{\"get\":{\"operationId\":\"metrics\",\"summary\":\"Prometheus "
    "metrics\",\"responses\":{"
    "\"200\":{\"description\":\"Done.\",\"content\":{\"text/"
    "plain\":{}}},\"default\":{\"description\":\"An error.\"}}}},"
    "\"/\":{\"get\":{\"operationId\":\"viewer\",\"summary\":\"The "
    "viewer\",\"security\":[],\"responses\":{"
    "\"200\":{\"description\":\"Done.\",\"content\":{\"text/"
    "html\":{}}},\"default\":{\"description\":\"An error.\"}}}}}";

static void handle(Call *call, void *fields) {
    (void)fields;
    Document *document = call->document;
    document_put(document, "openapi", json_string("3.1.0"));
    document_put(document, "info",
                 json_pack("{s:s,s:s,s:s,s:{s:s,s:s}}", "title", "attnd", "version", ATTND_VERSION,
                           "description",
                           "Shows what a Transformer computes. In shapes, B is the batch, T query "
                           "positions, S key "
                           "positions, D the model's width, H heads, L layers and V the "
                           "vocabulary. null for an optional field means absent.",
                           "license", "name", "MIT", "identifier", "MIT"));
    document_put(document, "security", json_pack("[{},{s:[]}]", "key"));
    json_t *paths = document_put(document, "paths", json_object());
    json_t *components = document_put(document, "components",
                                      json_pack("{s:{s:{s:s,s:s}}}", "securitySchemes", "key",
                                                "type", "http", "scheme", "bearer"));
    json_t *schemas = document_set(document, components, "schemas", schema_components(document));
    for (const Endpoint *const *endpoint = ENDPOINTS; *endpoint; endpoint++)
        add_endpoint(document, *endpoint, paths, schemas);
    if (json_object_update_new(paths, json_loads(OTHER_PATHS, 0, NULL)) != 0)
        error_no_memory(&call->run->error);
}

static const ReplyField REPLY[] = {{"openapi", SCHEMA_TYPE("string"), "The version of the format."},
                                   {0}};

const Endpoint ENDPOINT_OPENAPI = {
    "GET",          "/openapi.json", "openapi",          "This document",  "OpenAPI 3.1.",
    .reply = REPLY, .is_open = true, .is_instant = true, .handle = handle,
};
