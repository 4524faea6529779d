#include "server/http/headers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/size.h"

static const struct {
    const char *name;
    size_t offset;
} KNOWN[] = {
    {"Accept-Encoding", offsetof(Headers, accept_encoding)},
    {"Access-Control-Request-Headers", offsetof(Headers, preflight_headers)},
    {"Access-Control-Request-Private-Network", offsetof(Headers, preflight_network)},
    {"Authorization", offsetof(Headers, authorization)},
    {"Content-Encoding", offsetof(Headers, content_encoding)},
    {"Content-Length", offsetof(Headers, content_length)},
    {"Expect", offsetof(Headers, expect)},
    {"If-None-Match", offsetof(Headers, if_none_match)},
    {"Origin", offsetof(Headers, origin)},
    {"Transfer-Encoding", offsetof(Headers, transfer_encoding)},
    {"X-Request-Id", offsetof(Headers, request_id)},
};

static enum MHD_Result note(void *context, enum MHD_ValueKind kind, const char *name,
                            const char *value) {
    (void)kind;
    Headers *headers = context;
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++) {
        if (strcasecmp(name, KNOWN[i].name) != 0)
            continue;
        const char **field = (const char **)((char *)headers + KNOWN[i].offset);
        if (field == &headers->content_length || field == &headers->transfer_encoding)
            headers->has_two_lengths |= headers->content_length || headers->transfer_encoding;
        if (!*field)
            *field = value;
        break;
    }
    return MHD_YES;
}

Headers headers_read(struct MHD_Connection *connection) {
    Headers headers = {0};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, note, &headers);
    return headers;
}

bool headers_check_framing(const Headers *headers, Error *error) {
    if (headers->has_two_lengths)
        return error_set(error, ERROR_SYNTAX, "ambiguous_length", NULL,
                         "The body's length is given twice. Send one Content-Length or one "
                         "Transfer-Encoding header.");
    if (headers->transfer_encoding && strcasecmp(headers->transfer_encoding, "chunked") != 0)
        return error_set(error, ERROR_SYNTAX, "unsupported_encoding", NULL,
                         "Transfer-Encoding is \"%.40s\". Send \"chunked\", or a Content-Length.",
                         headers->transfer_encoding);
    return true;
}

/* The header is a list such as "br, gzip;q=0.8", in which a quality of 0 means "never". */
bool headers_accept_gzip(const char *accept_encoding) {
    for (const char *item = accept_encoding; item && *item; item += strcspn(item, ",")) {
        item += strspn(item, ", \t");
        size_t n_name = strcspn(item, ",; \t");
        if (n_name == strlen("gzip") && strncasecmp(item, "gzip", n_name) == 0) {
            const char *quality = memchr(item, '=', strcspn(item, ","));
            return !quality || strtod(quality + 1, NULL) > 0;
        }
    }
    return false;
}
