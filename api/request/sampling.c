#include "api/request/sampling.h"

#include <stdlib.h>
#include <sys/random.h>

#define IN(member) offsetof(SamplingRequest, member)

const Field SAMPLING_FIELDS[] = {
    {"top_k", FIELD_INTEGER, IN(top_k),
     "Samples among this many of the likeliest tokens; 0 is all.", .initial = 0,
     .max = FIELD_LARGE},
    {"top_p", FIELD_NUMBER, IN(top_p),
     "Samples among the fewest of the likeliest tokens that hold this share.", .initial = 1,
     .max = 1},
    {"min_p", FIELD_NUMBER, IN(min_p),
     "Samples among the tokens that have at least this share of the likeliest one's probability. "
     "Without it, the checkpoint's or 0.",
     .initial = FIELD_UNSET, .max = 1},
    {"repetition_penalty", FIELD_NUMBER, IN(repetition_penalty),
     "Above 1, discourages every token so far, the prompt's too, as in transformers. Without it, "
     "the checkpoint's or 1.",
     .initial = FIELD_UNSET, .min = LEAST_REPETITION_PENALTY, .max = MOST_REPETITION_PENALTY},
    {"presence_penalty", FIELD_NUMBER, IN(presence_penalty),
     "Taken from the logit of each token that has been generated.", .initial = 0, .min = -2,
     .max = 2},
    {"frequency_penalty", FIELD_NUMBER, IN(frequency_penalty),
     "Taken from a token's logit once for each time that it has been generated.", .initial = 0,
     .min = -2, .max = 2},
    {"logit_bias", FIELD_ANY, IN(logit_bias),
     "By the model's own token id, a number to add to its logit, as in {\"262\": -100}.",
     .schema = "{\"type\":\"object\",\"propertyNames\":{\"pattern\":\"^(0|[1-9][0-9]*)$\"},"
               "\"additionalProperties\":{\"type\":\"number\",\"minimum\":-100,\"maximum\":100}}"},
    {0},
};

/* An id has one spelling, so that no two keys name the same token. */
static bool read_id(Run *run, const char *key, size_t vocab_size, int32_t *id) {
    size_t n_digits = strspn(key, "0123456789");
    if (n_digits == 0 || key[n_digits] || (key[0] == '0' && n_digits > 1))
        return field_refuse(run, PATH("logit_bias"), "invalid_value",
                            "has the key \"%.40s\", but a key must be a token's id, such as "
                            "\"262\". /v1/tokenize gives a text's ids.",
                            key);
    unsigned long long number = strtoull(key, NULL, 10);
    if (number >= vocab_size)
        return field_refuse(run, PATH("logit_bias"), "out_of_range",
                            "has the key \"%.40s\", but this model's vocabulary has ids 0 to %zu. "
                            "/v1/tokenize gives a text's ids.",
                            key, vocab_size - 1);
    *id = (int32_t)number;
    return true;
}

static bool read_biases(Run *run, const json_t *object, Generate *generate) {
    static const Field as_bias = {.type = FIELD_NUMBER, .min = -100, .max = 100};
    const FieldPath *path = PATH("logit_bias");
    if (!json_is_object(object))
        return field_refuse_value(run, path, "invalid_type", object,
                                  "an object of ids and numbers, such as {\"262\": -100}");
    GenerationSettings *settings = &generate->settings;
    LogitBias *biases = ARENA_NEW(&run->kept, LogitBias, json_object_size(object));
    settings->biases = biases;
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        int32_t id = 0;
        double bias = 0;
        if (!run_continue_at(run, settings->n_biases) ||
            !read_id(run, key, generate->model->arch.head.n_outputs, &id) ||
            !field_read(run, PATH_KEY(path, key), value, &as_bias, &bias))
            return false;
        biases[settings->n_biases++] = (LogitBias){id, (float)bias};
    }
    return run_ok(run);
}

static bool choose_seed(Call *call, const SamplingRequest *request, Generate *generate) {
    /* OpenAI's seeds have 64 bits. One that fits in 32 stays as it is. */
    uint64_t bits = (uint64_t)request->seed;
    generate->seed = (uint32_t)bits + (uint32_t)(bits >> 32) * 0x85EBCA6BU;
    if (!call_has(call, "seed") && getentropy(&generate->seed, sizeof generate->seed) != 0)
        return error_set(&call->run->error, ERROR_UNAVAILABLE, "no_randomness", "seed",
                         "The system gave no random numbers. Send a `seed`.");
    return document_put(call->document, "seed", json_integer(generate->seed));
}

bool sampling_resolve(Call *call, const SamplingRequest *request, Generate *generate) {
    static const char *const of_the_draw[] = {"top_k", "top_p", "min_p", "seed"};
    GenerationSettings *settings = &generate->settings;
    bool draws = request->temperature > 0;
    if (draws && settings->sampling_obstacle)
        return run_invalid(call->run, "unsupported_setting", "temperature",
                           "This model cannot sample: %s.", settings->sampling_obstacle);
    for (size_t i = 0; i < COUNT_OF(of_the_draw); i++)
        call_warn_if_idle(call, of_the_draw[i], draws, "a `temperature` above 0");

    generate->sampling = (Sampling){
        .temperature = request->temperature,
        .top_k = (size_t)request->top_k,
        .top_p = request->top_p,
        .min_p = request->min_p == FIELD_UNSET ? settings->min_p : request->min_p,
    };
    if (request->repetition_penalty != FIELD_UNSET)
        settings->repetition_penalty = (float)request->repetition_penalty;
    settings->presence_penalty = (float)request->presence_penalty;
    settings->frequency_penalty = (float)request->frequency_penalty;
    return (!request->logit_bias || read_biases(call->run, request->logit_bias, generate)) &&
           (!draws || choose_seed(call, request, generate));
}
