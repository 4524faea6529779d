#include "server/hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "server/cli/progress.h"

/* The second is from the start, in case what an earlier run left was at fault. */
enum { N_PASSES = 2 };

static bool digest_content(MappedFile content, bool is_git_blob, EVP_MD_CTX *digest) {
    char header[32];
    size_t n_header = (size_t)snprintf(header, sizeof header, "blob %zu", content.size) + 1;
    return EVP_DigestInit_ex(digest, is_git_blob ? EVP_sha1() : EVP_sha256(), NULL) &&
           EVP_DigestUpdate(digest, header, is_git_blob ? n_header : 0) &&
           EVP_DigestUpdate(digest, content.data, content.size);
}

/* Hashes what is on the disk, not what came over the wire, so that a bad write shows too. */
static bool is_intact(const Path *path, const RemoteFile *file) {
    MappedFile content;
    if (!file_map(path->text, &content, &(Error){0}))
        return false;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned n_bytes = 0;
    bool ok = digest && content.size == file->size &&
              digest_content(content, strlen(file->hash) == SHA1_DIGITS, digest) &&
              EVP_DigestFinal_ex(digest, hash, &n_bytes);
    EVP_MD_CTX_free(digest);
    file_unmap(&content);
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; ok && i < n_bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", hash[i]);
    return strcmp(text, file->hash) == 0;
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
    if (fstatvfs(transfer->descriptor, &disk) != 0 || disk.f_blocks == 0)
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
    unsigned n_failures = 0;
    while (transfer->n_stored < file->size) {
        HttpRequest request = {.offset = transfer->n_stored, .receive = store, .context = transfer};
        HttpReply reply;
        transfer->progress = progress_start(file->name, request.offset, file->size);
        remote_get(transfer->remote, file, request, &reply);
        progress_stop(&transfer->progress);
        if (transfer->error->kind != ERROR_NONE)
            return false;
        if (transfer->n_stored == file->size)
            break;
        if (reply.status == 200 || reply.status == 206)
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
    transfer->descriptor = open(path->text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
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
    if (is_intact(&in_snapshot, file))
        return true;
    int lock = cache_lock(cache, file->hash, file->name, error);
    if (lock < 0)
        return false;
    /* Whoever held the lock may have finished the job, and may be reading the file by now. */
    bool ok = is_intact(&in_snapshot, file) ||
              ((is_intact(&blob, file) ||
                download_blob(&(Transfer){remote, file, cache, error}, &blob)) &&
               cache_link(cache, file->name, file->hash, error));
    close(lock);
    return ok;
}
