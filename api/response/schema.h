/* The tables that describe replies, and JSON Schema from those and from the tables of requests. */
#pragma once

#include "api/response/document.h"

/*
 * A field of a reply, for the OpenAPI document. A row with `fields` alone is a group: they stand
 * among its neighbours. A table ends with a row of zeros.
 */
typedef struct ReplyField ReplyField;
struct ReplyField {
    const char *name;
    const char *schema; /* JSON text */
    const char *doc;
    const ReplyField *fields; /* of the object that `schema` is, or is a list of; may be NULL */
    bool is_required;
};

#define SCHEMA_REF(name) "{\"$ref\":\"#/components/schemas/" name "\"}"
#define SCHEMA_TYPE(type) "{\"type\":\"" type "\"}"
#define SCHEMA_NULLABLE(type) "{\"type\":[\"" type "\",\"null\"]}"
#define SCHEMA_LIST(items) "{\"type\":\"array\",\"items\":" items "}"
#define SCHEMA_MAP(values) "{\"type\":\"object\",\"additionalProperties\":" values "}"
#define SCHEMA_ROWS(items) SCHEMA_LIST(SCHEMA_LIST(items))
#define SCHEMA_TENSOR SCHEMA_REF("Tensor")
#define SCHEMA_INTEGERS SCHEMA_LIST(SCHEMA_TYPE("integer"))
#define SCHEMA_STRINGS SCHEMA_LIST(SCHEMA_TYPE("string"))
#define SCHEMA_OBJECTS SCHEMA_LIST(SCHEMA_TYPE("object"))

#define REPLY_PRECISION                                                    \
    {                                                                      \
        "precision", "{\"const\":\"int8\"}",                               \
            "Of the products, under --quantize. Otherwise all is float32." \
    }

json_t *schema_of_request(Document *document, const Field *fields);
json_t *schema_of_reply(Document *document, const ReplyField *fields);

/* The named schemas that those refer to. */
json_t *schema_components(Document *document);
