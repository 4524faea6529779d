/*
 * The request headers that the server acts on, gathered in one walk, which also sees a length that
 * is given twice.
 */
#pragma once

#include <microhttpd.h>

#include "core/base/error.h"

/* Each is NULL if absent, and lives until the request has ended. */
typedef struct {
    const char *accept_encoding, *authorization, *content_encoding, *content_length, *expect;
    const char *if_none_match, *origin, *request_id, *transfer_encoding;
    const char *preflight_headers, *preflight_network;
    bool has_two_lengths;
} Headers;

Headers headers_read(struct MHD_Connection *connection);

/* Fails if a proxy in front of us might see the body end somewhere else than we do. */
bool headers_check_framing(const Headers *headers, Error *error);

/* Whether the Accept-Encoding header, which may be NULL, takes gzip. */
bool headers_accept_gzip(const char *accept_encoding);
