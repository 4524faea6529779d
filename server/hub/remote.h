/* A model's files as the hub describes and sends them, with retries, and refusals in words. */
#pragma once

#include "server/hub/http.h"
#include "server/hub/model_id.h"

#define REMOTE_SIZE_UNKNOWN UINT64_MAX

typedef struct {
    const char *name; /* within the repository */
    bool exists;
    bool is_known_absent; /* the hub says so of this commit. A bare 404 may be a proxy's slip. */
    char commit[SHA1_DIGITS + 1];
    /*
     * The blob's name: the ETag, where that is a checksum. The hub gives the SHA-256 of a large
     * file and Git's SHA-1 of a small one, and mirrors also a plain SHA-1 or an MD5.
     */
    char hash[SHA256_DIGITS + 1];
    bool has_checksum;
    uint64_t size; /* or REMOTE_SIZE_UNKNOWN */
} RemoteFile;

/* Start from `{http, &id}`. */
typedef struct {
    Http *http;
    const ModelId *id;
    bool is_hurried; /* one quick attempt, for when we can do without */
} Remote;

/* Asks about a file, whose name must pass path_is_inside. That it does not exist is no error. */
bool remote_describe(const Remote *remote, const char *revision, const char *name, RemoteFile *file,
                     Error *error);

/* One attempt at the file's bytes. The request's path is filled in here. */
void remote_get(const Remote *remote, const RemoteFile *file, HttpRequest request,
                HttpReply *reply);

/*
 * After the `n_failures`th failure in a row: waits and returns true if another attempt is
 * worthwhile, else records why not.
 */
bool remote_back_off(const Remote *remote, const char *name, const HttpReply *reply,
                     unsigned n_failures, Error *error);
