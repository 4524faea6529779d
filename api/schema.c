#include "api/schema.h"

#define INTEGER SCHEMA_TYPE("integer")
#define STRING SCHEMA_TYPE("string")
#define NULLABLE(type) "{\"type\":[\"" type "\",\"null\"]}"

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
        return parse(STRING);
    case FIELD_CHOICE:
        return choice_schema(document, field);
    case FIELD_CHOICES:
        return list_of(choice_schema(document, field), 0);
    case FIELD_INTEGERS:
        return list_of(number_schema(field), 1);
    case FIELD_TEXTS:
        return either(parse(STRING), list_of(parse(STRING), 1));
    case FIELD_ROWS:
        return either(list_of(number_schema(field), 1),
                      list_of(list_of(number_schema(field), 1), 1));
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

static void add_reply_fields(Document *document, const ReplyField *fields, json_t *schema) {
    for (const ReplyField *field = fields; field->name; field++)
        document_set(document,
                     document_set(document, json_object_get(schema, "properties"), field->name,
                                  parse(field->schema)),
                     "description", json_string(field->doc));
}

/* Left open, since a later release may add fields. */
json_t *schema_of_reply(Document *document, const Endpoint *endpoint) {
    static const ReplyField of_every_post[] = {
        {"shapes", SCHEMA_MAP(SCHEMA_LIST(INTEGER)), "The shape of each tensor, by name."},
        {"warnings", SCHEMA_LIST(STRING), "What the caller may not have meant."},
        {0},
    };
    json_t *schema = json_pack("{s:s,s:{}}", "type", "object", "properties");
    add_reply_fields(document, endpoint->reply, schema);
    if (endpoint->fields)
        add_reply_fields(document, of_every_post, schema);
    return schema;
}

static const ReplyField COMPONENTS[] = {
    {"Tensor",
     "{\"anyOf\":[" SCHEMA_REF("NestedLists") "," SCHEMA_REF("PackedTensor") "," SCHEMA_TYPE(
         "number") "]}",
     "Nested lists, or an object with base64 data."},
    {"NestedLists",
     "{\"type\":\"array\",\"minItems\":1,\"items\":{\"anyOf\":[{\"type\":[\"number\",\"boolean\","
     "\"null\"]},{\"const\":\"-inf\"}," SCHEMA_REF("NestedLists") "]}}",
     "Lists of equal length at each depth."},
    {"Predictions",
     SCHEMA_LIST("{\"anyOf\":[" SCHEMA_REF("Prediction") "," SCHEMA_REF("Predictions") "]}"),
     "Nested lists of predictions, best first."},
    {"Prediction",
     "{\"type\":[\"object\",\"null\"],\"required\":[\"id\",\"label\",\"prob\"],\"properties\":{"
     "\"id\":" INTEGER ",\"label\":" STRING ",\"prob\":" SCHEMA_TYPE("number") "}}",
     "A token or a class; null past the end of a row."},
    {"Error",
     "{\"type\":\"object\",\"required\":[\"error\"],\"properties\":{\"error\":{\"type\":\"object\","
     "\"required\":[\"type\",\"code\",\"param\",\"message\"],"
     "\"properties\":{\"type\":" STRING ",\"code\":" STRING
     ",\"param\":" NULLABLE("string") ",\"message\":" STRING "}}}}",
     "`param` is the path of the field at fault. The message says what was found and how to mend "
     "it."},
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
