#include "api/endpoints/endpoint.h"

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
