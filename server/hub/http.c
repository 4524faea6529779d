#include "server/hub/http.h"

#include <curl/curl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "core/base/size.h"
#include "server/hub/settings.h"

enum {
    MAX_REDIRECTS = 10,
    CONNECT_SECONDS = 10,
    HURRIED_SECONDS = 5,
    SILENT_SECONDS = 30,
    MAX_IGNORED_BODY = 1 << 16
};

typedef struct {
    char text[16 * 1024]; /* signed addresses are long */
} Url;

typedef struct {
    char text[300];
} Origin;

struct Http {
    CURL *curl;
    Url endpoint;
    Origin origin;
    HubToken token;
    struct curl_slist *authorization; /* NULL without a token */
};

typedef struct {
    HeaderValue commit, linked_etag, linked_size, etag, length, error_code, error_message;
    HeaderValue content_range, retry_after, rate_limit;
} Headers;

static const struct {
    const char *name;
    size_t offset;
} HEADERS[] = {
    {"x-repo-commit:", offsetof(Headers, commit)},
    {"x-linked-etag:", offsetof(Headers, linked_etag)},
    {"x-linked-size:", offsetof(Headers, linked_size)},
    {"etag:", offsetof(Headers, etag)},
    {"content-length:", offsetof(Headers, length)},
    {"x-error-code:", offsetof(Headers, error_code)},
    {"x-error-message:", offsetof(Headers, error_message)},
    {"content-range:", offsetof(Headers, content_range)},
    {"retry-after:", offsetof(Headers, retry_after)},
    {"ratelimit:", offsetof(Headers, rate_limit)},
};

/* One request and its reply: a single step of a chain of redirects. */
typedef struct {
    CURL *curl;
    const HttpRequest *request;
    Headers headers;
    uint64_t n_received;
    bool is_body_ignored;
} Hop;

/* Scheme, host and any unusual port, as the parser that libcurl connects with reads them. */
static bool origin_of(const char *url, Origin *origin) {
    CURLU *parts = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool ok = parts && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
              !curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
              !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
              (strcmp(scheme, "https") == 0 || strcmp(scheme, "http") == 0);
    if (ok) {
        CURLUcode code = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        int size = snprintf(origin->text, sizeof origin->text, "%s://%s%s%s", scheme, host,
                            port ? ":" : "", port ? port : "");
        ok = (!code || code == CURLUE_NO_PORT) && (size_t)size < sizeof origin->text;
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return ok;
}

static size_t on_header(char *line, size_t one, size_t size, void *context) {
    Hop *hop = context;
    for (size_t i = 0; i < COUNT_OF(HEADERS); i++) {
        size_t start = strlen(HEADERS[i].name), end = size;
        if (size < start || strncasecmp(line, HEADERS[i].name, start) != 0)
            continue;
        while (start < end && (unsigned char)line[start] <= ' ')
            start++;
        while (start < end && (unsigned char)line[end - 1] <= ' ')
            end--;
        HeaderValue *value = (HeaderValue *)((char *)&hop->headers + HEADERS[i].offset);
        *value = (HeaderValue){""};
        if (end - start < sizeof value->text)
            memcpy(value->text, line + start, end - start);
    }
    return one * size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context) {
    Hop *hop = context;
    long status = 0;
    curl_easy_getinfo(hop->curl, CURLINFO_RESPONSE_CODE, &status);
    uint64_t offset = hop->n_received;
    hop->n_received += size;
    /* A short error page is read to its end, which keeps the connection. */
    hop->is_body_ignored = status != 200 && status != 206;
    if (hop->is_body_ignored)
        return hop->n_received <= MAX_IGNORED_BODY ? one * size : 0;
    /* The reply says where its bytes belong: a server may ignore the range and send everything. */
    if (status == 206 && text_starts_with(hop->headers.content_range.text, "bytes "))
        offset += strtoull(hop->headers.content_range.text + strlen("bytes "), NULL, 10);
    return hop->request->receive(hop->request->context, (Text){data, size}, offset) ? size : 0;
}

static bool configure(Http *http, Error *error) {
    const char *endpoint = settings_endpoint();
    size_t size = strlen(endpoint);
    while (size && endpoint[size - 1] == '/')
        size--;
    if (size >= PATH_MAX || !origin_of(endpoint, &http->origin))
        return error_invalid(error, "invalid_endpoint", NULL,
                             "HF_ENDPOINT is not an address such as https://huggingface.co. Mend "
                             "or unset it.");
    memcpy(http->endpoint.text, endpoint, size);

    if (!settings_token(&http->token, error))
        return false;
    char header[sizeof http->token.text + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %s", http->token.text);
    if (*http->token.text && !(http->authorization = curl_slist_append(NULL, header)))
        return error_no_memory(error);

    CURL *curl = http->curl = curl_easy_init();
    const char *ca_file = settings_ca_file(), *ca_folder = settings_ca_folder();
    if (!curl || curl_easy_setopt(curl, CURLOPT_USERAGENT, "attnd") ||
        (ca_file && curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file)) ||
        (ca_folder && curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder) == CURLE_OUT_OF_MEMORY))
        return error_no_memory(error);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L * 1024);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     settings_seconds("HF_HUB_DOWNLOAD_TIMEOUT", SILENT_SECONDS));
    return true;
}

Http *http_open(Error *error) {
    Http *http = calloc(1, sizeof *http);
    if (!http || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(http);
        error_no_memory(error);
        return NULL;
    }
    if (configure(http, error))
        return http;
    http_close(http);
    return NULL;
}

void http_close(Http *http) {
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->authorization);
    curl_global_cleanup();
    free(http);
}

const char *http_origin(const Http *http) {
    return http->origin.text;
}

const char *http_token_origin(const Http *http) {
    return http->authorization ? http->token.origin.text : NULL;
}

static CURLcode perform(Http *http, const Url *url, bool is_hub, Hop *hop) {
    const HttpRequest *request = hop->request;
    char range[32];
    snprintf(range, sizeof range, "%ju-", (uintmax_t)request->offset);
    if (curl_easy_setopt(http->curl, CURLOPT_URL, url->text) ||
        curl_easy_setopt(http->curl, CURLOPT_RANGE, request->offset ? range : NULL))
        return CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, is_hub ? http->authorization : NULL);
    curl_easy_setopt(http->curl, CURLOPT_NOBODY, request->receive ? 0L : 1L);
    long patience = request->is_hurried ? HURRIED_SECONDS : 0;
    curl_easy_setopt(http->curl, CURLOPT_TIMEOUT,
                     request->receive ? patience
                                      : settings_seconds("HF_HUB_ETAG_TIMEOUT", patience));
    curl_easy_setopt(http->curl, CURLOPT_HEADERDATA, hop);
    curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, hop);
    CURLcode code = curl_easy_perform(http->curl);
    return code == CURLE_WRITE_ERROR && hop->is_body_ignored ? CURLE_OK : code;
}

/* From Retry-After, in seconds or as a date, or the hub's `RateLimit: "resolvers";r=0;t=55`. */
static long requested_wait(const Headers *headers) {
    const char *text = headers->retry_after.text;
    if (*text && !text[strspn(text, "0123456789")])
        return strtol(text, NULL, 10);
    time_t date = curl_getdate(text, NULL), now = time(NULL);
    if (date >= 0)
        return date > now ? (long)(date - now) : 0;
    const char *reset = strstr(headers->rate_limit.text, ";r=0;t=");
    return reset ? strtol(reset + strlen(";r=0;t="), NULL, 10) : -1;
}

static void keep_first(HeaderValue *kept, const HeaderValue *offered) {
    if (!*kept->text)
        *kept = *offered;
}

/* A large file is described on the hub's redirect: the store behind it has ETags of its own. */
static void read_reply(const Headers *headers, long status, HttpReply *reply) {
    keep_first(&reply->commit, &headers->commit);
    keep_first(&reply->etag, &headers->linked_etag);
    keep_first(&reply->size, &headers->linked_size);
    if (status == 200) {
        keep_first(&reply->etag, &headers->etag);
        keep_first(&reply->size, &headers->length);
    }
    reply->status = status;
    reply->error_code = headers->error_code;
    reply->error_message = headers->error_message;
    reply->wait_seconds = requested_wait(headers);
    reply->is_transient = status == 408 || status == 429 || (status >= 500 && status != 501);
    snprintf(reply->failure, sizeof reply->failure, "HTTP %ld%s%s", status,
             *headers->error_message.text ? ": " : "", headers->error_message.text);
}

static void fail(HttpReply *reply, const char *why, bool is_transient) {
    *reply = (HttpReply){.is_transient = is_transient, .wait_seconds = -1};
    snprintf(reply->failure, sizeof reply->failure, "%s", why);
}

static void fail_with_code(HttpReply *reply, CURLcode code) {
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        fail(reply, "its certificate is not trusted; SSL_CERT_FILE names the authorities to trust",
             false);
    else
        fail(reply, curl_easy_strerror(code), true);
}

void http_send(Http *http, const HttpRequest *request, HttpReply *reply) {
    *reply = (HttpReply){0};
    Url url;
    int size = snprintf(url.text, sizeof url.text, "%s/%s", http->endpoint.text, request->path);
    bool needs_tls = text_starts_with(http->origin.text, "https:");
    /* libcurl's own following passes headers on to other ports, or did before 7.83. */
    for (int i = 0; i <= MAX_REDIRECTS; i++) {
        Origin origin;
        if ((size_t)size >= sizeof url.text || !origin_of(url.text, &origin) ||
            (needs_tls && !text_starts_with(origin.text, "https:"))) {
            fail(reply, "a redirect to an address that is not safe to follow", false);
            return;
        }
        Hop hop = {.curl = http->curl, .request = request};
        CURLcode code = perform(http, &url, strcasecmp(origin.text, http->origin.text) == 0, &hop);
        if (code != CURLE_OK) {
            fail_with_code(reply, code);
            return;
        }
        long status = 0;
        char *location = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &location);
        read_reply(&hop.headers, status, reply);
        if (!location)
            return;
        if (!request->receive && *reply->commit.text && *reply->etag.text && *reply->size.text) {
            reply->status = 200; /* all that a HEAD request is after */
            return;
        }
        size = snprintf(url.text, sizeof url.text, "%s", location);
    }
    fail(reply, "too many redirects", false);
}
