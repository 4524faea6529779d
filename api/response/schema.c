#include "api/response/schema.h"

static json_t *parse(const char *text) {
    return json_loads(text, 0, NULL);
}

static json_t *number_schema(const Field *field) {
    if (field->type == FIELD_NUMBER)
        return json_pack("{s:s,s:f,s:f}", "type", "number", "minimum", field->min, "maximum",
                         field->max);
    return json_pack("{s:s,s:I,s:I}", "type", "integer", "minimum", (json_int_t)field->min,
                     "maximum", (json_int_t)field->max);
}

static json_t *choice_schema(Document *document, const Field *field) {
    json_t *names = json_array();
    for (size_t i = 0; field->choices[i]; i++)
        document_append(document, names, json_string(field->choices[i]));
    return json_pack("{s:s,s:o}", "type", "string", "enum", names);
}

static json_t *list_of(json_t *items, int n_least) {
    return json_pack("{s:s,s:o,s:i}", "type", "array", "items", items, "minItems", n_least);
}

static json_t *either(json_t *a, json_t *b) {
    return json_pack("{s:[o,o]}", "anyOf", a, b);
}

static json_t *value_schema(Document *document, const Field *field) {
    switch (field->type) {
    case FIELD_BOOL:
    case FIELD_TRISTATE:
        return parse(SCHEMA_TYPE("boolean"));
    case FIELD_INTEGER:
    case FIELD_NUMBER:
        return number_schema(field);
    case FIELD_STRING:
        return parse(SCHEMA_TYPE("string"));
    case FIELD_CHOICE:
        return choice_schema(document, field);
    case FIELD_CHOICES:
        return list_of(choice_schema(document, field), 0);
    case FIELD_INTEGERS:
        return field->may_be_one ? either(number_schema(field), list_of(number_schema(field), 1))
                                 : list_of(number_schema(field), 1);
    case FIELD_TEXTS:
        return either(parse(SCHEMA_TYPE("string")),
                      list_of(parse(SCHEMA_TYPE("string")), !field->may_be_empty));
    case FIELD_ROWS:
        return either(list_of(number_schema(field), !field->may_be_empty),
                      list_of(list_of(number_schema(field), !field->may_be_empty), 1));
    case FIELD_TENSOR:
        return parse(SCHEMA_TENSOR);
    case FIELD_TENSORS:
        return parse(SCHEMA_MAP(SCHEMA_TENSOR));
    case FIELD_OBJECT:
        return schema_of_request(document, field->fields);
    case FIELD_OBJECTS:
        return list_of(schema_of_request(document, field->fields), 0);
    default:
        return parse(field->schema);
    }
}

static void add_default(Document *document, const Field *field, json_t *schema) {
    if (field->is_required || field->initial == FIELD_UNSET)
        return;
    if (field->type == FIELD_BOOL)
        document_set(document, schema, "default", json_boolean(field->initial != 0));
    else if (field->type == FIELD_INTEGER || field->type == FIELD_NUMBER)
        document_set(document, schema, "default", json_real(field->initial));
    else if (field->type == FIELD_CHOICE)
        document_set(document, schema, "default", json_string(field->choices[(int)field->initial]));
}

static void add_fields(Document *document, const Field *fields, json_t *properties,
                       json_t *required) {
    for (const Field *field = fields; field->type != FIELD_END; field++) {
        if (field->type == FIELD_GROUP)
            add_fields(document, field->fields, properties, required);
        if (field->type == FIELD_GROUP || field->type == FIELD_MISTAKE)
            continue;
        json_t *schema =
            document_set(document, properties, field->name, value_schema(document, field));
        document_set(document, schema, "description", json_string(field->doc));
        add_default(document, field, schema);
        if (field->alias)
            document_set(
                document,
                document_set(document, properties, field->alias, value_schema(document, field)),
                "description", json_sprintf("Another name for `%s`.", field->name));
        else if (field->is_required)
            document_append(document, required, json_string(field->name));
    }
}

static json_t *closed_object(void) {
    return json_pack("{s:s,s:{},s:[],s:b}", "type", "object", "properties", "required",
                     "additionalProperties", false);
}

json_t *schema_of_request(Document *document, const Field *fields) {
    json_t *schema = closed_object();
    add_fields(document, fields, json_object_get(schema, "properties"),
               json_object_get(schema, "required"));
    return schema;
}

/* The member of that name, after adding `empty()` if there is none. */
static json_t *member_of(Document *document, json_t *object, const char *key,
                         json_t *(*empty)(void)) {
    json_t *member = json_object_get(object, key);
    return member ? member : document_set(document, object, key, empty());
}

static void add_reply_fields(Document *document, const ReplyField *fields, json_t *object) {
    for (const ReplyField *field = fields; field->name || field->fields; field++) {
        if (!field->name) {
            add_reply_fields(document, field->fields, object);
            continue;
        }
        json_t *properties = member_of(document, object, "properties", json_object);
        json_t *schema = document_set(document, properties, field->name, parse(field->schema));
        document_set(document, schema, "description", json_string(field->doc));
        json_t *items = json_object_get(schema, "items");
        if (field->fields)
            add_reply_fields(document, field->fields, items ? items : schema);
        if (field->is_required)
            document_append(document, member_of(document, object, "required", json_array),
                            json_string(field->name));
    }
}

/* Left open, since a later release may add fields. */
json_t *schema_of_reply(Document *document, const ReplyField *fields) {
    json_t *schema = parse(SCHEMA_TYPE("object"));
    add_reply_fields(document, fields, schema);
    return schema;
}

static const ReplyField PREDICTION[] = {
    {"id", SCHEMA_TYPE("integer"), "The token or class.", .is_required = true},
    {"label", SCHEMA_TYPE("string"), "Its text or name.", .is_required = true},
    {"prob", SCHEMA_TYPE("number"), "Its probability.", .is_required = true},
    {0},
};

static const ReplyField FAULT[] = {
    {"type", SCHEMA_TYPE("string"),
     "`invalid_request_error`, `authentication_error`, `overloaded_error`, `timeout_error` or "
     "`server_error`.",
     .is_required = true},
    {"code", SCHEMA_TYPE("string"), "A stable word for programs, such as `shape_mismatch`.",
     .is_required = true},
    {"param", SCHEMA_NULLABLE("string"), "The path of the field at fault, such as `tokens[0][2]`.",
     .is_required = true},
    {"message", SCHEMA_TYPE("string"), "What was found, what is expected, and how to mend it.",
     .is_required = true},
    {0},
};

static const ReplyField FAILURE[] = {
    {"error", SCHEMA_TYPE("object"), "The first thing that went wrong.", FAULT, true},
    {0},
};

#define ANY_OF(a, b, c) "{\"anyOf\":[" a "," b "," c "]}"
#define CELL "{\"type\":[\"number\",\"boolean\",\"null\"]}"
#define NESTED_ITEM ANY_OF(CELL, "{\"const\":\"-inf\"}", SCHEMA_REF("NestedLists"))

static const ReplyField COMPONENTS[] = {
    {"Tensor", ANY_OF(SCHEMA_REF("NestedLists"), SCHEMA_REF("PackedTensor"), SCHEMA_TYPE("number")),
     "Nested lists, or an object with base64 data."},
    {"NestedLists", "{\"type\":\"array\",\"minItems\":1,\"items\":" NESTED_ITEM "}",
     "Lists of equal length at each depth."},
    {"Predictions",
     SCHEMA_LIST("{\"anyOf\":[" SCHEMA_REF("Prediction") "," SCHEMA_REF("Predictions") "]}"),
     "Nested lists of predictions, best first."},
    {"Prediction", SCHEMA_NULLABLE("object"), "A token or a class; null past the end of a row.",
     PREDICTION},
    {"Error", SCHEMA_TYPE("object"), "Why a request was not answered.", FAILURE},
    {0},
};

json_t *schema_components(Document *document) {
    json_t *holder = json_pack("{s:{s:o}}", "properties", "PackedTensor",
                               schema_of_request(document, PACKED_TENSOR_FIELDS));
    add_reply_fields(document, COMPONENTS, holder);
    json_t *schemas = json_incref(json_object_get(holder, "properties"));
    json_decref(holder);
    return schemas;
}
