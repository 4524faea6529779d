#include "server/hub/hub.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "server/cli/progress.h"
#include "server/hub/download.h"
#include "server/hub/model_files.h"
#include "server/hub/settings.h"

typedef struct {
    ModelId id;
    HubCache cache;
    Remote remote;
    bool is_topping_up; /* takes the cache's word for what it knows, and asks about the rest */
} Pull;

static bool is_settled(const HubCache *cache, const char *name) {
    return cache_has(cache, name) || cache_rules_out(cache, name);
}

static bool fetch(void *context, const char *name, Error *error) {
    const Pull *pull = context;
    if (pull->is_topping_up && is_settled(&pull->cache, name))
        return true;
    RemoteFile file;
    if (!remote_describe(&pull->remote, pull->cache.commit, name, &file, error))
        return false;
    return file.exists ? download_file(&pull->remote, &file, &pull->cache, error)
                       : cache_note_absent(&pull->cache, name, error);
}

/* The reply about the config fixes the commit, so that a push meanwhile cannot mix revisions. */
static bool fetch_model(Pull *pull, Error *error) {
    const char *revision = pull->is_topping_up ? pull->cache.commit : pull->id.revision;
    RemoteFile config;
    if (!remote_describe(&pull->remote, revision, MODEL_CONFIG, &config, error))
        return false;
    if (!config.exists)
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                         "%s is not a folder here, and %s has no " MODEL_CONFIG " for it at "
                         "revision %s. Check the spelling, and that it is a transformers model.",
                         pull->id.repository, http_origin(pull->remote.http), revision);
    memcpy(pull->cache.commit, config.commit, sizeof config.commit);
    pull->remote.is_hurried = false;
    progress_note("fetching %s at commit %.7s from %s", pull->id.repository, config.commit,
                  http_origin(pull->remote.http));

    /* The weights come last, then the revision, so an unfinished pull never looks cached. */
    FileVisitor visitor = {fetch, pull};
    return download_file(&pull->remote, &config, &pull->cache, error) &&
           model_files_visit_settings(&pull->cache, visitor, error) &&
           (pull->is_topping_up || (model_files_visit_weights(&pull->cache, visitor, error) &&
                                    cache_set_revision(&pull->cache, pull->id.revision, error)));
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

typedef struct {
    const HubCache *cache;
    WordList unsettled;
} Survey;

static bool survey_file(void *context, const char *name, Error *error) {
    (void)error;
    Survey *survey = context;
    if (!is_settled(survey->cache, name))
        word_list_add(&survey->unsettled, name);
    return true;
}

static bool has_weights(const HubCache *cache) {
    FileVisitor visitor = {survey_file, &(Survey){cache}};
    return *cache->commit && cache_has(cache, MODEL_CONFIG) &&
           model_files_visit_weights(cache, visitor, &(Error){0});
}

/* The optional files that are neither in the snapshot nor known not to exist. */
static bool list_unsettled(const HubCache *cache, WordList *names, Error *error) {
    Survey survey = {cache};
    bool ok = model_files_visit_settings(cache, (FileVisitor){survey_file, &survey}, error);
    *names = survey.unsettled;
    return ok;
}

/*
 * Python fetches only what its caller uses, so its snapshot may lack a tokenizer or pooling
 * settings. They are worth one try, but not a failure to start.
 */
static bool top_up(Pull *pull, Error *error) {
    WordList names;
    if (!list_unsettled(&pull->cache, &names, error))
        return false;
    pull->is_topping_up = true;
    Error fault = {0};
    if (!*names.text || go_online(pull, &fault))
        return true;
    if (!list_unsettled(&pull->cache, &names, error))
        return false;
    progress_note("warning: using the cached %s without these files, which it may have: %s. %s",
                  pull->id.repository, names.text, fault.message);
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
    if (!start(source, &pull, error) ||
        !(has_weights(&pull.cache) ? top_up(&pull, error) : go_online(&pull, error)))
        return false;
    *folder = cache_snapshot(&pull.cache);
    return true;
}

bool hub_pull(const char *source, Path *folder, Error *error) {
    if (looks_like_path(source))
        return error_invalid(error, "invalid_model_id", NULL,
                             "%.300s is a path, and needs no download. Give a model id such as "
                             "google-bert/bert-base-uncased.",
                             source);
    Pull pull;
    if (!start(source, &pull, error) || !go_online(&pull, error))
        return false;
    *folder = cache_snapshot(&pull.cache);
    return true;
}
