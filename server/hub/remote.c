#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

#include "server/cli/progress.h"
#include "server/hub/remote.h"
#include "server/hub/settings.h"

enum { MAX_ATTEMPTS = 6, FIRST_WAIT_MS = 250, MAX_WAIT_SECONDS = 300 };

typedef struct {
    char text[3 * PATH_MAX];
    size_t size;
} UrlPath;

/* Appends `text`, percent-encoding all but letters, digits and the characters in `plain`. */
static void append(UrlPath *path, const char *text, const char *plain) {
    for (; *text && path->size + sizeof "%00" <= sizeof path->text; text++) {
        unsigned char c = (unsigned char)*text;
        const char *format = isalnum(c) || strchr(plain, c) ? "%c" : "%%%02X";
        path->size += (size_t)snprintf(path->text + path->size, sizeof "%00", format, c);
    }
}

static UrlPath file_path(const Remote *remote, const char *revision, const char *name) {
    UrlPath path = {""};
    append(&path, remote->id->repository, "-._/");
    append(&path, "/resolve/", "/");
    append(&path, revision, "-._");
    append(&path, "/", "/");
    append(&path, name, "-._/");
    return path;
}

static bool says(const HttpReply *reply, const char *error_code) {
    return strcmp(reply->error_code.text, error_code) == 0;
}

static bool explain(const Remote *remote, const char *name, const HttpReply *reply, Error *error) {
    const char *origin = http_origin(remote->http), *repository = remote->id->repository;
    const char *token = http_token_origin(remote->http);
    const char *token_cure = token ? "check that your token (HF_TOKEN) is valid and may read it"
                             : settings_is_on(SETTINGS_NO_TOKEN)
                                 ? "unset " SETTINGS_NO_TOKEN
                                   ", which keeps your token from being sent"
                                 : "set HF_TOKEN to a token that may read it";
    bool blames_model = says(reply, "GatedRepo") || says(reply, "RepoNotFound");
    if (token && reply->status == 401 &&
        (!blames_model || text_starts_with(reply->error_message.text, "Invalid credentials")))
        return error_set(error, ERROR_UNAUTHORIZED, "invalid_token", NULL,
                         "%s rejects the token in %.200s (%s). Replace it, or remove it: a public "
                         "model needs none.",
                         origin, token, reply->failure);
    if (text_starts_with(reply->error_message.text, "Access to this resource is disabled"))
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                         "%s has disabled access to %s. Use another model.", origin, repository);
    if (says(reply, "GatedRepo"))
        return error_set(error, ERROR_UNAUTHORIZED, "model_gated", NULL,
                         "%s is gated. Accept its terms at %s/%s, and %s.", repository, origin,
                         repository, token_cure);
    if (says(reply, "RevisionNotFound"))
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                         "%s has no revision \"%s\". Give a branch, a tag or a commit after the @.",
                         repository, remote->id->revision);
    /* So as not to reveal private models, the hub answers 401 for those that do not exist. */
    if (reply->status == 401 || reply->status == 403 || says(reply, "RepoNotFound"))
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", NULL,
                         "%s is not a folder here, and %s does not offer it (%s). Check the "
                         "spelling; if the model is private, %s.",
                         repository, origin, reply->failure, token_cure);
    if (reply->status == 429)
        return error_set(error, ERROR_BUSY, "hub_rate_limit", NULL,
                         "%s limits the rate of downloads (HTTP 429). Try again later%s.", origin,
                         token ? "" : ", or set HF_TOKEN for a higher limit");
    return error_set(error, ERROR_UNAVAILABLE, "download_failed", NULL,
                     "Cannot get %.200s of %s from %s (%s). Check the network and HF_ENDPOINT, and "
                     "try again: a download resumes where it stopped.",
                     name, repository, origin, reply->failure);
}

bool remote_back_off(const Remote *remote, const char *name, const HttpReply *reply,
                     unsigned n_failures, Error *error) {
    if (!reply->is_transient || remote->is_hurried || n_failures >= MAX_ATTEMPTS ||
        reply->wait_seconds > MAX_WAIT_SECONDS)
        return explain(remote, name, reply, error);
    long ms = reply->wait_seconds >= 0 ? reply->wait_seconds * 1000
                                       : (long)FIRST_WAIT_MS << (n_failures - 1);
    progress_note("  %s: %s; trying again in %g s", name, reply->failure, (double)ms / 1000);
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    return true;
}

/*
 * An ETag that is no checksum, such as a time and a size, may be the same for two files. Such a
 * blob is named after its commit and its file instead.
 */
static void name_blob(const char *etag, RemoteFile *file) {
    char bare[sizeof(HeaderValue)];
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(etag, "\""), etag);
    file->has_checksum = model_id_is_hash(bare, SHA256_DIGITS) ||
                         model_id_is_hash(bare, SHA1_DIGITS) || model_id_is_hash(bare, MD5_DIGITS);
    if (file->has_checksum)
        memcpy(file->hash, bare, strlen(bare));
    else
        snprintf(file->hash, sizeof file->hash, "%s-%016" PRIx64, file->commit,
                 XXH3_64bits(file->name, strlen(file->name)));
}

/* The commit becomes a name in the cache, so nothing but hexadecimal digits will do. */
static bool read_description(const HttpReply *reply, RemoteFile *file) {
    const char *etag = reply->etag.text, *size = reply->size.text;
    etag += text_starts_with(etag, "W/") ? 2 : 0;
    etag += *etag == '"';
    if (!*etag || strchr(etag, '/') || !model_id_is_hash(reply->commit.text, SHA1_DIGITS))
        return false;
    memcpy(file->commit, reply->commit.text, SHA1_DIGITS);
    name_blob(etag, file);
    file->size = *size ? strtoull(size, NULL, 10) : REMOTE_SIZE_UNKNOWN;
    return !*size || (!size[strspn(size, "0123456789")] && file->size <= INT64_MAX);
}

bool remote_describe(const Remote *remote, const char *revision, const char *name, RemoteFile *file,
                     Error *error) {
    *file = (RemoteFile){.name = name};
    UrlPath path = file_path(remote, revision, name);
    HttpRequest request = {.path = path.text, .is_hurried = remote->is_hurried};
    HttpReply reply;
    for (unsigned n_attempts = 1;; n_attempts++) {
        http_send(remote->http, &request, &reply);
        if (reply.status == 200)
            break;
        file->is_known_absent =
            says(&reply, "EntryNotFound") && strcmp(reply.commit.text, revision) == 0;
        /* Some mirrors leave the code out. */
        if (reply.status == 404 && (says(&reply, "EntryNotFound") || says(&reply, "")))
            return true;
        if (!remote_back_off(remote, name, &reply, n_attempts, error))
            return false;
    }
    *file = (RemoteFile){name, .exists = true};
    if (!read_description(&reply, file) ||
        (model_id_is_hash(revision, SHA1_DIGITS) && strcmp(file->commit, revision) != 0))
        return error_set(error, ERROR_UNAVAILABLE, "download_failed", NULL,
                         "%s does not answer like a model hub: it gives no valid commit, checksum "
                         "and size for %.200s. Check HF_ENDPOINT, and any proxy or sign-in page.",
                         http_origin(remote->http), name);
    return true;
}

void remote_get(const Remote *remote, const RemoteFile *file, HttpRequest request,
                HttpReply *reply) {
    UrlPath path = file_path(remote, file->commit, file->name);
    request.path = path.text;
    http_send(remote->http, &request, reply);
}
