#include "server/hub/hub.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/size.h"
#include "server/cli/progress.h"
#include "server/hub/download.h"
#include "server/hub/model_files.h"
#include "server/hub/settings.h"

typedef struct {
    ModelId id;
    HubCache cache;
    Remote remote;
    bool is_topping_up; /* keeps the cached commit and the files that it has */
    WordList unsettled; /* the files that are neither in the snapshot nor known not to exist */
} Pull;

/* Asks even where there is a mark, which may be wrong: the first release wrote one for any 404. */
static bool fetch(void *context, const char *name, Error *error) {
    const Pull *pull = context;
    if (pull->is_topping_up && cache_has(&pull->cache, name))
        return true;
    RemoteFile file;
    if (!remote_describe(&pull->remote, pull->cache.commit, name, &file, error))
        return false;
    if (file.is_known_absent)
        cache_mark_absent(&pull->cache, name);
    return !file.exists || download_file(&pull->remote, &file, &pull->cache, error);
}

/* The first reply fixes the commit, so that a push meanwhile cannot mix revisions. */
static bool find_commit(Pull *pull, Error *error) {
    static const char *const SIGNS_OF_A_MODEL[] = {MODEL_CONFIG, MODEL_ADAPTER, MODEL_MODULES};
    const char *revision = pull->is_topping_up ? pull->cache.commit : pull->id.revision;
    for (size_t i = 0; i < COUNT_OF(SIGNS_OF_A_MODEL); i++) {
        RemoteFile file;
        if (!remote_describe(&pull->remote, revision, SIGNS_OF_A_MODEL[i], &file, error))
            return false;
        if (file.exists) {
            memcpy(pull->cache.commit, file.commit, sizeof file.commit);
            return true;
        }
    }
    return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                     "%s is not a folder here, and %s has no " MODEL_CONFIG " for it at "
                     "revision %s. Check the spelling, and that it is a transformers model.",
                     pull->id.repository, http_origin(pull->remote.http), revision);
}

/* The revision is set last, so that an unfinished pull never looks cached. */
static bool fetch_model(Pull *pull, Error *error) {
    if (!find_commit(pull, error))
        return false;
    pull->remote.is_hurried = false;
    progress_note("fetching %s at commit %.7s from %s", pull->id.repository, pull->cache.commit,
                  http_origin(pull->remote.http));
    FileWalk walk = {&pull->cache, fetch, pull, .keeps_format = pull->is_topping_up};
    if (!model_files_walk(&walk, error))
        return false;
    if (!walk.has_weights)
        return error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                         "%s has no weights that attnd reads: neither model.safetensors nor "
                         "pytorch_model.bin, whole or in shards. Use another model or revision.",
                         pull->id.repository);
    return pull->is_topping_up || cache_set_revision(&pull->cache, pull->id.revision, error);
}

static bool go_online(Pull *pull, Error *error) {
    const char *offline = settings_offline_switch();
    if (offline)
        return error_set(error, ERROR_NOT_FOUND, "model_not_cached", NULL,
                         "%s forbids downloading %s@%s into %s. Unset it, or copy the cache from a "
                         "machine where `attnd pull` has run.",
                         offline, pull->id.repository, pull->id.revision, pull->cache.root.text);
    pull->remote = (Remote){http_open(error), &pull->id, .is_hurried = pull->is_topping_up};
    bool ok = pull->remote.http && fetch_model(pull, error);
    http_close(pull->remote.http);
    return ok;
}

static bool note_if_unsettled(void *context, const char *name, Error *error) {
    (void)error;
    Pull *pull = context;
    if (!cache_has(&pull->cache, name) && !cache_rules_out(&pull->cache, name))
        word_list_add(&pull->unsettled, name);
    return true;
}

/* Lists what is unsettled, and returns whether the snapshot has its weights. */
static bool survey(Pull *pull) {
    pull->unsettled = (WordList){0};
    FileWalk walk = {&pull->cache, note_if_unsettled, pull, .keeps_format = true,
                     .skips_rare = true};
    return *pull->cache.commit && model_files_walk(&walk, &(Error){0}) && walk.has_weights;
}

/*
 * Python fetches only what its caller uses, and so does each release of attnd. So a snapshot may
 * lack a tokenizer or a prompt: worth one try and a warning, but not a failure to start.
 */
static bool complete(Pull *pull, Path *folder, Error *error) {
    Error fault = {0};
    if (!go_online(pull, pull->is_topping_up ? &fault : error) && !pull->is_topping_up)
        return false;
    survey(pull);
    if (*pull->unsettled.text)
        progress_note("warning: using the cached %s without these files, which it may have, and "
                      "which could change its results: %s. %s",
                      pull->id.repository, pull->unsettled.text,
                      fault.kind != ERROR_NONE
                          ? fault.message
                          : "The hub answered 404 for them without saying that they do not "
                            "exist, so they will be asked for again at the next start.");
    *folder = cache_snapshot(&pull->cache);
    return true;
}

static bool start(const char *source, Pull *pull, Error *error) {
    *pull = (Pull){0};
    if (text_starts_with(source, "https://") || text_starts_with(source, "http://"))
        return error_invalid(error, "invalid_model_id", NULL,
                             "A model is named by its id, such as google-bert/bert-base-uncased, "
                             "not by a web address. HF_ENDPOINT chooses the hub.");
    return model_id_parse(source, &pull->id, error) && cache_open(&pull->cache, &pull->id, error);
}

static bool looks_like_path(const char *source) {
    size_t size = strcspn(source, "@"), n_slashes = 0;
    for (size_t i = 0; i < size; i++)
        n_slashes += source[i] == '/';
    return size && !strstr(source, "://") &&
           (strchr("/.~", source[0]) || source[size - 1] == '/' || n_slashes > 1);
}

bool hub_resolve(const char *source, Path *folder, Error *error) {
    struct stat status;
    bool exists = stat(source, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        snprintf(folder->text, sizeof folder->text, "%s", source);
        return true;
    }
    if (exists)
        return error_invalid(error, "invalid_model_id", NULL,
                             "%s is a file. Name the folder that holds the model's " MODEL_CONFIG
                             " and weights.",
                             source);
    if (looks_like_path(source))
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                         "Cannot open the folder %.300s: %s. Check the path, or give a model id "
                         "such as google-bert/bert-base-uncased.",
                         source, strerror(errno));
    Pull pull;
    if (!start(source, &pull, error))
        return false;
    pull.is_topping_up = survey(&pull);
    *folder = cache_snapshot(&pull.cache);
    return (pull.is_topping_up && !*pull.unsettled.text) || complete(&pull, folder, error);
}

bool hub_pull(const char *source, Path *folder, Error *error) {
    if (looks_like_path(source))
        return error_invalid(error, "invalid_model_id", NULL,
                             "%.300s is a path, and needs no download. Give a model id such as "
                             "google-bert/bert-base-uncased.",
                             source);
    Pull pull;
    return start(source, &pull, error) && complete(&pull, folder, error);
}
