#include "api/endpoint.h"

#include "core/io/json_value.h"

const Endpoint *const ENDPOINTS[] = {
    &ENDPOINT_FORWARD,
    &ENDPOINT_GENERATE,
    &ENDPOINT_EMBEDDINGS,
    &ENDPOINT_ATTENTION,
    &ENDPOINT_POSITIONAL_ENCODING,
    &ENDPOINT_MASK,
    &ENDPOINT_LAYER_NORM,
    &ENDPOINT_FEED_FORWARD,
    &ENDPOINT_LEARNING_RATE,
    &ENDPOINT_TOKENIZE,
    &ENDPOINT_DETOKENIZE,
    &ENDPOINT_MODELS,
    &ENDPOINT_MODEL,
    &ENDPOINT_SELFTEST,
    &ENDPOINT_HEALTH,
    &ENDPOINT_OPENAPI,
    NULL,
};

const Endpoint *endpoint_find(const char *path, const char **tail) {
    for (const Endpoint *const *endpoint = ENDPOINTS; *endpoint; endpoint++) {
        const char *pattern = (*endpoint)->path;
        size_t n_fixed = strcspn(pattern, "{");
        /* A name may hold slashes, as a hub id does. */
        if (strncmp(path, pattern, n_fixed) == 0 && !pattern[n_fixed] == !path[n_fixed]) {
            *tail = path + n_fixed;
            return *endpoint;
        }
    }
    return NULL;
}

Route api_route(const char *path) {
    const char *tail;
    const Endpoint *endpoint = endpoint_find(path, &tail);
    if (!endpoint)
        return (Route){0};
    return (Route){endpoint->path, endpoint->method, !endpoint->is_open, !endpoint->is_instant};
}

bool call_has(const Call *call, const char *key) {
    return json_value_member(call->body, key) != NULL;
}

void call_warn_if_idle(Call *call, const char *key, bool has_effect, const char *needs) {
    if (!has_effect && call_has(call, key))
        document_warn(call->document, "`%s` has no effect without %s.", key, needs);
}

bool call_check_batch(Call *call, const char *param, size_t n_rows) {
    size_t limit = call->service->limits.max_batch;
    return n_rows <= limit || error_set(&call->run->error, ERROR_LIMIT, "batch_too_large", param,
                                        "`%s` has %zu rows, and the limit is %zu (--max-batch). "
                                        "Send them in several requests.",
                                        param, n_rows, limit);
}

bool call_check_tokens(Call *call, const char *param, size_t n_tokens) {
    size_t limit = call->service->limits.max_tokens;
    return n_tokens <= limit || error_set(&call->run->error, ERROR_LIMIT, "too_many_tokens", param,
                                          "`%s` reaches %zu tokens in a row, and the limit is %zu "
                                          "(--max-tokens). Shorten it.",
                                          param, n_tokens, limit);
}
