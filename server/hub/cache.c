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
    Path path = hash_path(path_join(cache->model.text, "trees").text, cache->commit, ".json");
    json_t *tree = file_read_json(path.text, &(Error){0});
    const json_t *files = json_object_get(tree, "files");
    bool has_listing =
        json_integer_value(json_object_get(tree, "format_version")) == 1 && json_is_object(files);
    bool is_absent =
        has_listing ? !json_object_get(files, name) : file_exists(absence_mark(cache, name).text);
    json_decref(tree);
    return is_absent;
}

void cache_mark_absent(const HubCache *cache, const char *name) {
    if (!cache_rules_out(cache, name))
        output_create(absence_mark(cache, name), NULL, 0);
}

void cache_unmark(const HubCache *cache, const char *name) {
    unlink(absence_mark(cache, name).text);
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

/* `hf cache` takes a model with no snapshots folder for a damaged one. */
static bool make_folders(const HubCache *cache, const char *hash, const char *name) {
    if (!output_make_parents(cache_blob(cache, hash, "")) ||
        !output_make_parents(cache_file(cache, name)))
        return false;
    Path tag = path_join(cache->root.text, "CACHEDIR.TAG");
    Text signature = text_of("Signature: 8a477f597d28d172789f06886806bc55\n");
    if (!file_exists(tag.text))
        output_create(tag, &signature, 1);
    return true;
}

int cache_lock(const HubCache *cache, const char *hash, const char *name, Error *error) {
    enum { LOCK_MODE = 0664 }; /* whatever the umask, so that a group can share the cache */
    Path path = hash_path(cache->locks.text, hash, ".lock");
    int lock = output_make_parents(path) && make_folders(cache, hash, name)
                   ? open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, LOCK_MODE)
                   : -1;
    if (lock < 0) {
        cache_explain(cache, errno, error);
        return -1;
    }
    fchmod(lock, LOCK_MODE);
    /* Where a file system has no locks we go on without: the checksum still guards the blob. */
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        progress_note("  %s: waiting for another process that is downloading it", name);
        while (flock(lock, LOCK_EX) != 0 && errno == EINTR)
            continue;
    }
    return lock;
}

/* A blob that was there before stays, since other snapshots may link to it. */
static bool put_without_link(const HubCache *cache, Path blob, Path file, bool is_new,
                             Error *error) {
    if (is_new)
        return rename(blob.text, file.text) == 0 || write_failed(cache, error);
    MappedFile content;
    bool ok = file_map(blob.text, &content, error) &&
              output_write_all(&(OutputFile){file.text, &(Text){content.data, content.size}, 1}, 1,
                               error);
    file_unmap(&content);
    return ok;
}

bool cache_link(const HubCache *cache, const char *name, const char *hash, bool is_new,
                Error *error) {
    /* Relative, so that the cache can be moved or mounted elsewhere. */
    Path up = {"../.."};
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        up = path_join(up.text, "..");
    Path target = path_join(path_join(up.text, "blobs").text, hash), link = cache_file(cache, name);
    if (unlink(link.text) != 0 && errno != ENOENT)
        return write_failed(cache, error);
    if (!settings_is_on("HF_HUB_DISABLE_SYMLINKS")) {
        if (symlink(target.text, link.text) == 0)
            return true;
        if (errno != EPERM && errno != EOPNOTSUPP)
            return write_failed(cache, error);
    }
    return put_without_link(cache, cache_blob(cache, hash, ""), link, is_new, error);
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
