#include "server/hub/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "core/base/size.h"

enum { DEFAULT_TIMEOUT_SECONDS = 30, MAX_TIMEOUT_SECONDS = 24 * 60 * 60 };

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static bool is_on(const char *name) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = either(variable(name), "");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return true;
    return false;
}

/* Service files and manifests pass "~" on unexpanded. Empty if there is no home for it. */
static Path expand_home(const char *text) {
    if (text_starts_with(text, "~/")) {
        const char *home = variable("HOME");
        const struct passwd *user = home ? NULL : getpwuid(geteuid());
        return path_join(user ? user->pw_dir : either(home, ""), text + 2);
    }
    Path path = {""};
    if (strlen(text) < sizeof path.text)
        snprintf(path.text, sizeof path.text, "%s", text);
    return path;
}

/* The path in `override` if that is set, else `name` in Hugging Face's home folder. */
static Path locate(const char *override, const char *name) {
    if (override)
        return expand_home(override);
    const char *home = variable("HF_HOME");
    if (home)
        return path_join(expand_home(home).text, name);
    Path caches = expand_home(either(variable("XDG_CACHE_HOME"), "~/.cache"));
    return path_join(path_join(caches.text, "huggingface").text, name);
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
    return true;
}

bool settings_token(HubToken *token, Error *error) {
    token->text[0] = '\0';
    const char *name = variable("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *value = variable(name);
    if (value)
        return copy_token(text_of(value), name, token, error);
    Path path = locate(variable("HF_TOKEN_PATH"), "token");
    /* A cache shared with a container often comes with a token that only its owner may read. */
    if (access(path.text, R_OK) != 0)
        return true;
    MappedFile file;
    bool ok = file_map(path.text, &file, error) &&
              copy_token((Text){file.data, file.size}, path.text, token, error);
    file_unmap(&file);
    return ok;
}

const char *settings_offline_switch(void) {
    const char *name = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return is_on(name) ? name : NULL;
}

const char *settings_endpoint(void) {
    return either(variable("HF_ENDPOINT"), "https://huggingface.co");
}

long settings_timeout_seconds(void) {
    long seconds = strtol(either(variable("HF_HUB_DOWNLOAD_TIMEOUT"), ""), NULL, 10);
    if (seconds > MAX_TIMEOUT_SECONDS)
        return MAX_TIMEOUT_SECONDS;
    return seconds > 0 ? seconds : DEFAULT_TIMEOUT_SECONDS;
}

const char *settings_ca_file(void) {
    return either(variable("CURL_CA_BUNDLE"),
                  either(variable("SSL_CERT_FILE"), variable("REQUESTS_CA_BUNDLE")));
}

const char *settings_ca_folder(void) {
    return variable("SSL_CERT_DIR");
}
