#include "server/cors.h"

#include <strings.h>

static bool is_origin(const char *text) {
    const char *separator = strstr(text, "://");
    if (!separator || separator == text)
        return false;
    const char *host = separator + strlen("://");
    return *host && !strpbrk(host, "/*?#, ");
}

bool cors_validate(const StringList *origins, Error *error) {
    for (size_t i = 0; i < origins->count; i++) {
        const char *origin = origins->items[i];
        bool is_word = strcmp(origin, "*") == 0 || strcmp(origin, "none") == 0;
        if (is_word ? origins->count > 1 : !is_origin(origin))
            return usage_error(error,
                               "--cors-origin: \"%s\" won't do. Give * alone, none alone, or "
                               "origins such as https://example.org:8443, with no path or slash.",
                               origin);
    }
    return true;
}

bool cors_allows_any(const StringList *origins) {
    return origins->count == 0 || strcmp(origins->items[0], "*") == 0;
}

const char *cors_grant(const StringList *origins, const char *origin) {
    if (cors_allows_any(origins))
        return "*";
    for (size_t i = 0; origin && i < origins->count; i++)
        if (strcasecmp(origins->items[i], origin) == 0 && is_origin(origin))
            return origin;
    return NULL;
}
