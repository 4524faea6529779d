#include "server/hub/model_id.h"

#include <stdio.h>
#include <string.h>

#include "core/io/file.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

/* The hub's own rules. "--" is out because it stands for "/" in the cache. */
static bool is_repository(const char *name) {
    return name[strspn(name, NAME_CHARACTERS)] == '\0' && path_is_inside(name) &&
           strchr(name, '/') == strrchr(name, '/') && !strchr("-.", name[0]) &&
           !strstr(name, "--") && !strstr(name, "..");
}

static bool is_revision(const char *name) {
    return name[strspn(name, NAME_CHARACTERS "+=,")] == '\0' && path_is_inside(name);
}

bool model_id_parse(const char *text, ModelId *id, Error *error) {
    size_t size = strcspn(text, "@");
    const char *revision = text[size] ? text + size + 1 : "main";
    bool fits = size < sizeof id->repository && strlen(revision) < sizeof id->revision;
    if (fits) {
        snprintf(id->repository, sizeof id->repository, "%.*s", (int)size, text);
        snprintf(id->revision, sizeof id->revision, "%s", revision);
    }
    if (!fits || !is_repository(id->repository) || !is_revision(id->revision))
        return error_invalid(error, "invalid_model_id", NULL,
                             "\"%.300s\" is neither a folder nor a model id. An id looks like "
                             "google-bert/bert-base-uncased, with an optional @revision.",
                             text);
    return true;
}

bool model_id_is_hash(const char *text, unsigned n_digits) {
    return strspn(text, "0123456789abcdef") == n_digits && text[n_digits] == '\0';
}
