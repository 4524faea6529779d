#include "server/hub/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "core/base/size.h"

enum { MAX_TIMEOUT_SECONDS = 24 * 60 * 60 };

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

bool settings_is_on(const char *name) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = either(variable(name), "");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return true;
    return false;
}

/* "~" or "~user" at the start. Empty if the path is too long, or we have no home. */
static Path expand_home(const char *text) {
    Path path = {""};
    size_t n_name = *text == '~' ? strcspn(text, "/") : 0;
    const char *home = n_name == 1 ? variable("HOME") : NULL;
    if (n_name && !home) {
        snprintf(path.text, sizeof path.text, "%.*s", (int)n_name - 1, text + 1);
        const struct passwd *user = n_name == 1 ? getpwuid(geteuid()) : getpwnam(path.text);
        home = user ? user->pw_dir : NULL;
    }
    int size = snprintf(path.text, sizeof path.text, "%s%s", either(home, ""),
                        home ? text + n_name : text);
    return (size_t)size < sizeof path.text && (home || n_name != 1) ? path : (Path){""};
}

/* The value of the $NAME or ${NAME} that `text` starts with, and in *size its length; or NULL. */
static const char *reference_at(const char *text, size_t *size) {
    if (text[0] != '$')
        return NULL;
    size_t n_braces = text[1] == '{', n_name = 0;
    const char *start = text + 1 + n_braces;
    while (isalnum((unsigned char)start[n_name]) || start[n_name] == '_')
        n_name++;
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)n_name, start);
    *size = 1 + n_name + 2 * n_braces;
    return !n_braces || start[n_name] == '}' ? getenv(name) : NULL;
}

/*
 * Service files and manifests pass "~" and "$NAME" on as they are, and Python expands them. Unlike
 * a shell, or wordexp, it leaves alone a variable that is not set, and spaces, quotes and stars.
 */
static Path expand(const char *text) {
    Path given = expand_home(text), path = {""};
    size_t used = 0;
    for (const char *at = given.text; *at;) {
        size_t size = 0;
        const char *value = reference_at(at, &size);
        Text part = value ? text_of(value) : (Text){at, 1};
        if (used + part.size >= sizeof path.text)
            return (Path){""};
        memcpy(path.text + used, part.data, part.size);
        used += part.size;
        at += value ? size : 1;
    }
    return path;
}

/* The path in `override` if that is set, else `name` in Hugging Face's home folder. */
static Path locate(const char *override, const char *name) {
    if (override)
        return expand(override);
    Path usual = path_join(either(variable("XDG_CACHE_HOME"), "~/.cache"), "huggingface");
    return path_join(expand(either(variable("HF_HOME"), usual.text)).text, name);
}

bool settings_cache_folder(Path *folder, Error *error) {
    *folder = locate(either(variable("HF_HUB_CACHE"), variable("HUGGINGFACE_HUB_CACHE")), "hub");
    if (!*folder->text)
        return error_invalid(error, "no_cache", NULL,
                             "The model cache has no usable path. Set HF_HOME to a folder.");
    return true;
}

static bool copy_token(Text text, const char *origin, HubToken *token, Error *error) {
    while (text.size && isspace((unsigned char)text.data[0]))
        text = (Text){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    bool ok = text.size < sizeof token->text;
    for (size_t i = 0; ok && i < text.size; i++)
        ok = isgraph((unsigned char)text.data[i]);
    if (!ok)
        return error_invalid(error, "invalid_token", NULL,
                             "%s does not hold a token, which is one word such as hf_abc. Mend or "
                             "remove it.",
                             origin);
    snprintf(token->text, sizeof token->text, "%.*s", (int)text.size, text.data);
    snprintf(token->origin.text, sizeof token->origin.text, "%s", origin);
    return true;
}

bool settings_token(HubToken *token, Error *error) {
    token->text[0] = '\0';
    if (settings_is_on(SETTINGS_NO_TOKEN))
        return true;
    const char *name = variable("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *value = variable(name);
    if (value && !copy_token(text_of(value), name, token, error))
        return false;
    Path path = locate(variable("HF_TOKEN_PATH"), "token");
    /* A cache shared with a container often comes with a token that only its owner may read. */
    if (*token->text || access(path.text, R_OK) != 0)
        return true;
    MappedFile file;
    bool ok = file_map(path.text, &file, error) &&
              copy_token((Text){file.data, file.size}, path.text, token, error);
    file_unmap(&file);
    return ok;
}

const char *settings_offline_switch(void) {
    const char *name = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return settings_is_on(name) ? name : NULL;
}

const char *settings_endpoint(void) {
    return either(variable("HF_ENDPOINT"), "https://huggingface.co");
}

long settings_seconds(const char *name, long usual) {
    long seconds = strtol(either(variable(name), ""), NULL, 10);
    if (seconds > MAX_TIMEOUT_SECONDS)
        return MAX_TIMEOUT_SECONDS;
    return seconds > 0 ? seconds : usual;
}

const char *settings_ca_file(void) {
    return either(variable("CURL_CA_BUNDLE"),
                  either(variable("SSL_CERT_FILE"), variable("REQUESTS_CA_BUNDLE")));
}

const char *settings_ca_folder(void) {
    return variable("SSL_CERT_DIR");
}
