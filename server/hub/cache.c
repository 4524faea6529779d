#include "server/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/io/output.h"
#include "server/cli/progress.h"
#include "server/hub/settings.h"

static Path below(const HubCache *cache, const char *folder, const char *name) {
    return path_join(path_join(cache->model.text, folder).text, name);
}

/* Leaves `commit` alone unless the revision is in the cache. */
static void read_revision(const HubCache *cache, const char *revision, char *commit) {
    MappedFile file;
    char text[SHA1_DIGITS + 1] = "";
    if (file_map(below(cache, "refs", revision).text, &file, &(Error){0}) &&
        file.size >= SHA1_DIGITS)
        memcpy(text, file.data, SHA1_DIGITS);
    file_unmap(&file);
    if (model_id_is_hash(text, SHA1_DIGITS))
        memcpy(commit, text, sizeof text);
}

bool cache_open(HubCache *cache, const ModelId *id, Error *error) {
    *cache = (HubCache){.repository = id->repository};
    if (!settings_cache_folder(&cache->root, error))
        return false;
    const char *slash = strchr(id->repository, '/');
    char name[2 * sizeof id->repository + sizeof "models----"];
    snprintf(name, sizeof name, "models--%.*s%s%s", (int)strcspn(id->repository, "/"),
             id->repository, slash ? "--" : "", slash ? slash + 1 : "");
    cache->model = path_join(cache->root.text, name);
    cache->locks = path_join(path_join(cache->root.text, ".locks").text, name);
    if (model_id_is_hash(id->revision, SHA1_DIGITS))
        memcpy(cache->commit, id->revision, SHA1_DIGITS);
    else
        read_revision(cache, id->revision, cache->commit);
    return true;
}

Path cache_snapshot(const HubCache *cache) {
    return below(cache, "snapshots", cache->commit);
}

Path cache_file(const HubCache *cache, const char *name) {
    return path_join(cache_snapshot(cache).text, name);
}

static Path hash_path(const char *folder, const char *hash, const char *suffix) {
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%s%s", hash, suffix);
    return path_join(folder, name);
}

Path cache_blob(const HubCache *cache, const char *hash, const char *suffix) {
    return hash_path(path_join(cache->model.text, "blobs").text, hash, suffix);
}

static Path absence_mark(const HubCache *cache, const char *name) {
    return path_join(below(cache, ".no_exist", cache->commit).text, name);
}

bool cache_has(const HubCache *cache, const char *name) {
    struct stat status;
    return stat(cache_file(cache, name).text, &status) == 0 && S_ISREG(status.st_mode);
}

bool cache_rules_out(const HubCache *cache, const char *name) {
    if (file_exists(absence_mark(cache, name).text))
        return true;
    Path path = hash_path(path_join(cache->model.text, "trees").text, cache->commit, ".json");
    json_t *tree = file_read_json(path.text, &(Error){0});
    const json_t *files = json_object_get(tree, "files");
    bool is_unlisted = json_integer_value(json_object_get(tree, "format_version")) == 1 &&
                       json_is_object(files) && !json_object_get(files, name);
    json_decref(tree);
    return is_unlisted;
}

void cache_explain(const HubCache *cache, int cause, Error *error) {
    bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    error_record(error, ERROR_UNAVAILABLE, "cache_not_writable", NULL,
                 "User %u cannot write to the model cache %s: %s. %s, or set HF_HUB_CACHE to "
                 "another folder.",
                 (unsigned)geteuid(), cache->root.text, strerror(cause),
                 is_full ? "Free some space" : "Make it writable");
}

static bool write_failed(const HubCache *cache, Error *error) {
    cache_explain(cache, errno, error);
    return false;
}

int cache_lock(const HubCache *cache, const char *hash, const char *name, Error *error) {
    Path path = hash_path(cache->locks.text, hash, ".lock");
    int lock = output_make_parents(path) && output_make_parents(cache_blob(cache, hash, ""))
                   ? open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                   : -1;
    if (lock < 0) {
        cache_explain(cache, errno, error);
        return -1;
    }
    /* Where a file system has no locks we go on without: the checksum still guards the blob. */
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        progress_note("  %s: waiting for another process that is downloading it", name);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
            continue;
    }
    return lock;
}

bool cache_link(const HubCache *cache, const char *name, const char *hash, Error *error) {
    /* Relative, so that the cache can be moved or mounted elsewhere. */
    Path up = {"../.."};
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        up = path_join(up.text, "..");
    Path target = path_join(path_join(up.text, "blobs").text, hash), link = cache_file(cache, name);
    if (!output_make_parents(link) || (unlink(link.text) != 0 && errno != ENOENT))
        return write_failed(cache, error);
    if (symlink(target.text, link.text) != 0) {
        bool has_no_links = errno == EPERM || errno == EOPNOTSUPP;
        if (!has_no_links || rename(cache_blob(cache, hash, "").text, link.text) != 0)
            return write_failed(cache, error);
    }
    unlink(absence_mark(cache, name).text);
    return true;
}

bool cache_note_absent(const HubCache *cache, const char *name, Error *error) {
    Path mark = absence_mark(cache, name);
    return cache_rules_out(cache, name) || output_create(mark, NULL, 0) ||
           write_failed(cache, error);
}

bool cache_set_revision(const HubCache *cache, const char *revision, Error *error) {
    char known[sizeof cache->commit] = "";
    read_revision(cache, revision, known);
    if (strcmp(revision, cache->commit) == 0 || strcmp(known, cache->commit) == 0)
        return true;
    /* Renamed into place, so that no reader sees it empty. Containers share process ids. */
    unsigned long long unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return write_failed(cache, error);
    char suffix[40];
    snprintf(suffix, sizeof suffix, ".%llx.incomplete", unique);
    Path draft = cache_blob(cache, cache->commit, suffix), ref = below(cache, "refs", revision);
    Text commit = text_of(cache->commit);
    if (output_create(draft, &commit, 1) && output_make_parents(ref) &&
        rename(draft.text, ref.text) == 0)
        return true;
    cache_explain(cache, errno, error);
    unlink(draft.text);
    return false;
}
