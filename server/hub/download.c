#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "server/cli/progress.h"
#include "server/hub/download.h"
#include "server/hub/settings.h"

/* The second is from the start, in case what an earlier run left was at fault. */
enum { N_PASSES = 2 };

static bool hashes_to(const char *expected, const EVP_MD *kind, Text header, MappedFile content) {
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned n_bytes = 0;
    bool ok = digest && EVP_DigestInit_ex(digest, kind, NULL) &&
              EVP_DigestUpdate(digest, header.data, header.size) &&
              EVP_DigestUpdate(digest, content.data, content.size) &&
              EVP_DigestFinal_ex(digest, hash, &n_bytes);
    EVP_MD_CTX_free(digest);
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; ok && i < n_bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", hash[i]);
    return strcmp(text, expected) == 0;
}

static bool has_hash(MappedFile content, const char *hash) {
    if (strlen(hash) != SHA1_DIGITS)
        return hashes_to(hash, strlen(hash) == MD5_DIGITS ? EVP_md5() : EVP_sha256(), text_of(""),
                         content);
    char git_header[32];
    size_t size = (size_t)snprintf(git_header, sizeof git_header, "blob %zu", content.size) + 1;
    return hashes_to(hash, EVP_sha1(), (Text){git_header, size}, content) ||
           hashes_to(hash, EVP_sha1(), text_of(""), content);
}

/* Hashes what is on the disk, not what came over the wire, so that a bad write shows too. */
static bool is_intact(const Path *path, const RemoteFile *file) {
    MappedFile content;
    if (!file_map(path->text, &content, &(Error){0}))
        return false;
    bool ok = (file->size == REMOTE_SIZE_UNKNOWN || content.size == file->size) &&
              (!file->has_checksum || has_hash(content, file->hash));
    file_unmap(&content);
    return ok;
}

typedef struct {
    const Remote *remote;
    const RemoteFile *file;
    const HubCache *cache;
    Error *error;
    int descriptor;    /* of the incomplete blob */
    uint64_t n_stored; /* how far it is filled */
    Progress progress;
} Transfer;

static bool store(void *context, Text bytes, uint64_t offset) {
    Transfer *transfer = context;
    if (offset > transfer->n_stored || offset + bytes.size > transfer->file->size)
        return error_set(transfer->error, ERROR_UNAVAILABLE, "download_failed", NULL,
                         "%s sent bytes that are no part of %.200s. Try again, and check "
                         "HF_ENDPOINT and any proxy.",
                         http_origin(transfer->remote->http), transfer->file->name);
    while (bytes.size) {
        ssize_t n_written = pwrite(transfer->descriptor, bytes.data, bytes.size, (off_t)offset);
        if (n_written < 0) {
            cache_explain(transfer->cache, errno, transfer->error);
            return false;
        }
        bytes = (Text){bytes.data + n_written, bytes.size - (size_t)n_written};
        offset += (uint64_t)n_written;
    }
    if (offset > transfer->n_stored)
        transfer->n_stored = offset;
    progress_update(&transfer->progress, offset);
    return true;
}

static bool check_room(const Transfer *transfer) {
    struct statvfs disk;
    /* Some network file systems report no size at all. */
    if (transfer->file->size == REMOTE_SIZE_UNKNOWN || fstatvfs(transfer->descriptor, &disk) != 0 ||
        disk.f_blocks == 0)
        return true;
    uint64_t room = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    uint64_t need = transfer->file->size - transfer->n_stored;
    if (need > room)
        return error_set(transfer->error, ERROR_UNAVAILABLE, "cache_not_writable", NULL,
                         "%.200s needs %s, and the model cache %s has room for %s. Free some "
                         "space, or set HF_HUB_CACHE to another folder.",
                         transfer->file->name, progress_bytes(need).text,
                         transfer->cache->root.text, progress_bytes(room).text);
    return true;
}

static bool receive_rest(Transfer *transfer) {
    const RemoteFile *file = transfer->file;
    bool is_sized = file->size != REMOTE_SIZE_UNKNOWN;
    unsigned n_failures = 0;
    while (transfer->n_stored < file->size) {
        HttpRequest request = {.offset = transfer->n_stored, .receive = store, .context = transfer};
        HttpReply reply;
        transfer->progress = progress_start(file->name, request.offset, is_sized ? file->size : 0,
                                            !settings_is_on("HF_HUB_DISABLE_PROGRESS_BARS"));
        remote_get(transfer->remote, file, request, &reply);
        progress_stop(&transfer->progress);
        if (transfer->error->kind != ERROR_NONE)
            return false;
        bool has_ended = reply.status == 200 || reply.status == 206;
        if (is_sized ? transfer->n_stored == file->size : has_ended)
            break;
        if (has_ended)
            reply =
                (HttpReply){.failure = "it ended early", .is_transient = true, .wait_seconds = -1};
        /* A connection that keeps dropping but keeps delivering gets there in the end. */
        n_failures = transfer->n_stored > request.offset ? 1 : n_failures + 1;
        if (!remote_back_off(transfer->remote, file->name, &reply, n_failures, transfer->error))
            return false;
    }
    return true;
}

/* Fills the incomplete blob up to the file's size, and waits until the disk has it. */
static bool fill(Transfer *transfer, const Path *path) {
    /* Only a size and a checksum together can vouch for what an earlier run left. */
    bool resumes = transfer->file->has_checksum && transfer->file->size != REMOTE_SIZE_UNKNOWN;
    transfer->descriptor = open(
        path->text, O_WRONLY | O_CREAT | (resumes ? 0 : O_TRUNC) | O_CLOEXEC | O_NONBLOCK, 0666);
    struct stat status;
    bool ok = transfer->descriptor >= 0 && fstat(transfer->descriptor, &status) == 0;
    transfer->n_stored = ok ? (uint64_t)status.st_size : 0;
    if (ok && transfer->n_stored < transfer->file->size)
        ok = check_room(transfer) && receive_rest(transfer);
    ok = ok && fsync(transfer->descriptor) == 0;
    if (!ok) /* an earlier error stays */
        cache_explain(transfer->cache, errno, transfer->error);
    if (transfer->descriptor >= 0)
        close(transfer->descriptor);
    return ok;
}

static bool download_blob(Transfer *transfer, const Path *blob) {
    const RemoteFile *file = transfer->file;
    Path draft = cache_blob(transfer->cache, file->hash, ".incomplete");
    for (int pass = 0; pass < N_PASSES; pass++) {
        if (!fill(transfer, &draft))
            return false;
        if (is_intact(&draft, file)) {
            if (rename(draft.text, blob->text) == 0)
                return true;
            cache_explain(transfer->cache, errno, transfer->error);
            return false;
        }
        progress_note("  %s: wrong checksum; discarded", file->name);
        unlink(draft.text);
    }
    return error_set(transfer->error, ERROR_UNAVAILABLE, "download_corrupt", NULL,
                     "%.200s from %s does not match its checksum, and was not kept. Try again, and "
                     "check HF_ENDPOINT and any proxy.",
                     file->name, http_origin(transfer->remote->http));
}

bool download_file(const Remote *remote, const RemoteFile *file, const HubCache *cache,
                   Error *error) {
    Path in_snapshot = cache_file(cache, file->name), blob = cache_blob(cache, file->hash, "");
    cache_unmark(cache, file->name);
    if (is_intact(&in_snapshot, file))
        return true;
    int lock = cache_lock(cache, file->hash, file->name, error);
    if (lock < 0)
        return false;
    /* Whoever held the lock may have finished the job, and may be reading the file by now. */
    bool ok = is_intact(&in_snapshot, file);
    if (!ok) {
        bool is_new = !is_intact(&blob, file);
        ok = (!is_new || download_blob(&(Transfer){remote, file, cache, error}, &blob)) &&
             cache_link(cache, file->name, file->hash, is_new, error);
    }
    close(lock);
    return ok;
}
