#include "server/http/access.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <strings.h>

static bool set_key(Key *key, Text text, bool is_from_file, Error *error) {
    const char *flag = is_from_file ? "--api-key-file" : "--api-key";
    const char *code = is_from_file ? "bad_key" : CODE_USAGE;
    if (text.size == 0 || text.size >= sizeof key->padded)
        return error_invalid(error, code, NULL, "%s: a key has 1 to %zu characters.", flag,
                             sizeof key->padded - 1);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return error_invalid(error, code, NULL,
                                 "%s: character %zu can't travel in a header. A key is printable "
                                 "ASCII with no spaces.",
                                 flag, i + 1);
    memcpy(key->padded, text.data, text.size);
    return true;
}

static bool read_key(Key *key, const char *path, Error *error) {
    char text[2 * sizeof key->padded];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause)
        return error_invalid(error, "bad_key", NULL, "--api-key-file: could not read %s: %s.", path,
                             strerror(cause));
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    return set_key(key, (Text){text, size}, true, error);
}

bool key_load(Key *key, const Options *options, Error *error) {
    *key = (Key){0};
    if (options->api_key && options->api_key_file)
        return usage_error(error,
                           "Both --api-key and --api-key-file are set, as flags or as variables. "
                           "Keep one.");
    if (options->api_key)
        return set_key(key, text_of(options->api_key), false, error);
    return !options->api_key_file || read_key(key, options->api_key_file, error);
}

bool key_is_set(const Key *key) {
    return key->padded[0] != '\0';
}

bool key_check(const Key *key, const char *authorization, Error *error) {
    static const char SCHEME[] = "Bearer ";
    if (!key_is_set(key))
        return true;
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return error_set(error, ERROR_UNAUTHORIZED, "missing_api_key", NULL,
                         "This server needs a key. Send the header `Authorization: Bearer KEY`.");
    const char *token = authorization + strlen(SCHEME);
    token += strspn(token, " ");
    size_t size = strlen(token);
    while (size > 0 && isblank((unsigned char)token[size - 1]))
        size--;
    /* One that is too long fills the last byte, which is zero in every key. */
    Key offered = {0};
    memcpy(offered.padded, token, size_min(size, sizeof offered.padded));
    return CRYPTO_memcmp(offered.padded, key->padded, sizeof key->padded) == 0 ||
           error_set(error, ERROR_UNAUTHORIZED, "invalid_api_key", NULL,
                     "The key in the Authorization header is not this server's.");
}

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
