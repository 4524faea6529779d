/* Any request gets a well-formed reply, never a 500. The input is a path, a newline and a body. */
#include "api/endpoints/endpoint.h"
#include "core/io/file.h"
#include "tests/fuzz/support/ask.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/mutator.h"

/* Keep in step with seeds.py. */
static const char *const MODELS[] = {"bert",
                                     "gpt2",
                                     "t5",
                                     "llama",
                                     "bart-sequence",
                                     "sentence-mean",
                                     "transfo-xl-pre",
                                     "reformer",
                                     "../folders/cross-encoder",
                                     "../words/roberta-tagger",
                                     "../words/roberta-reader"};

static void offer_fields(const char *parent, const Field *fields);

/* The request tables are the dictionary, so a new field is tried without a change here. */
static void offer_field(const char *parent, const Field *field) {
    static const char *const starts[FIELD_MISTAKE + 1] = {
        [FIELD_BOOL] = "[true, false]",
        [FIELD_TRISTATE] = "[true, false]",
        [FIELD_INTEGER] = "[1, 2, 3]",
        [FIELD_NUMBER] = "[0.5, 2]",
        [FIELD_INTEGERS] = "[[0], [-1, 0]]",
        [FIELD_TEXTS] = "[\"the cat\", [\"a\", \"the cat sat\"]]",
        [FIELD_ROWS] = "[[1, 2, 3], [[1, 1, 1], [1]]]",
        [FIELD_TENSOR] = "[1, [0, 0, 1], [[1]]]",
        [FIELD_OBJECT] = "[{}]",
        [FIELD_OBJECTS] = "[[{}]]",
    };
    json_t *values = json_loads(starts[field->type] ? starts[field->type] : "[]", 0, NULL);
    if (field->type == FIELD_INTEGER || field->type == FIELD_NUMBER) {
        json_array_append_new(values, json_real(field->min));
        json_array_append_new(values, json_real(field->max));
    }
    for (size_t i = 0; field->choices && field->choices[i]; i++)
        json_array_append_new(
            values, json_pack(field->type == FIELD_CHOICES ? "[s]" : "s", field->choices[i]));
    if (json_array_size(values) == 0)
        json_array_append_new(values, json_string("a"));
    for (size_t i = 0; i < json_array_size(values); i++)
        mutator_offer(parent, field->name, json_incref(json_array_get(values, i)));
    json_decref(values);
    offer_fields(field->name, field->fields);
}

static void offer_fields(const char *parent, const Field *fields) {
    for (const Field *field = fields; field && field->type != FIELD_END; field++)
        if (field->type == FIELD_GROUP)
            offer_fields(parent, field->fields);
        else
            offer_field(parent, field);
}

static Service *start(void) {
    Service *service = ask_create_service();
    service->serve_weights = true;
    service->chat_template = text_of("{% for m in messages %}{{ m.content }}\n{% endfor %}");
    for (size_t i = 0; i < COUNT_OF(MODELS); i++)
        require(service_load(service, MODELS[i], path_join("tests/fixtures/models", MODELS[i]).text,
                             &(Error){0}));
    for (const Endpoint *const *endpoint = ENDPOINTS; *endpoint; endpoint++)
        offer_fields((*endpoint)->path, (*endpoint)->fields);
    return service;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Service *service;
    service = service ? service : start();
    Input input = input_split((Text){(const char *)data, size});
    if (ask(service, input.line, input.json) == 200)
        mutator_learn(&input);
    return 0;
}
