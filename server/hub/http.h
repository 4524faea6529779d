/* Requests to the hub. Redirects are followed, and the token goes to the hub's own origin alone. */
#pragma once

#include <stdint.h>

#include "core/base/error.h"
#include "core/base/text.h"

typedef struct Http Http;

/* Reads the endpoint, token and certificates from the environment. Connects to nothing yet. */
Http *http_open(Error *error);
void http_close(Http *http); /* accepts NULL */

/* "https://huggingface.co", for messages: it never includes a password. */
const char *http_origin(const Http *http);

/* The variable or the file whose token is sent; NULL if none is. */
const char *http_token_origin(const Http *http);

typedef struct {
    const char *path; /* below the endpoint, already escaped */
    bool is_hurried;  /* gives up after a few seconds */
    uint64_t offset;  /* the first byte wanted */
    /* Takes the body's bytes with their offset in the file; false stops. NULL for a HEAD request.
     */
    bool (*receive)(void *context, Text bytes, uint64_t offset);
    void *context;
} HttpRequest;

typedef struct {
    char text[200];
} HeaderValue;

/* Headers that are absent or too long are empty. */
typedef struct {
    long status;       /* 0 if no whole reply came */
    char failure[240]; /* why not, or the status in words */
    bool is_transient; /* whether trying again may help */
    long wait_seconds; /* how long the hub asks us to wait first, or -1 */
    HeaderValue commit, etag, size, error_code, error_message;
} HttpReply;

void http_send(Http *http, const HttpRequest *request, HttpReply *reply);
