/*
 * `attnd health`: asks a server's /health, so that a container's check needs no curl in the image.
 */
#include <curl/curl.h>
#include <stdio.h>

#include "server/cli/options.h"

enum { PATIENCE_SECONDS = 5, URL_SIZE = 2048 };

/* Where a server with these same flags and variables can be reached. */
static void own_url(const Options *options, char *url) {
    const char *host = options->host;
    if (strcmp(host, "0.0.0.0") == 0)
        host = "127.0.0.1";
    else if (strcmp(host, "::") == 0 || strcmp(host, "[::]") == 0)
        host = "::1";
    bool needs_brackets = strchr(host, ':') && host[0] != '[';
    snprintf(url, URL_SIZE, needs_brackets ? "http://[%s]:%zu/health" : "http://%s:%zu/health",
             host, options->port);
}

static void given_url(const char *base, char *url) {
    const char *rest = text_ends_with(base, "/") ? "health" : "/health";
    snprintf(url, URL_SIZE, "%s%s", base, text_ends_with(base, "/health") ? "" : rest);
}

static size_t discard(const char *data, size_t size, size_t count, void *context) {
    (void)data, (void)context;
    return size * count;
}

bool command_health(const Options *options, Error *error) {
    char url[URL_SIZE];
    if (options->operands[0])
        given_url(options->operands[0], url);
    else
        own_url(options, url);

    CURL *curl = curl_easy_init();
    if (!curl)
        return error_no_memory(error);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* one set for downloads can't reach this server */
    CURLcode result = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);

    if (result != CURLE_OK)
        return error_set(error, ERROR_UNAVAILABLE, "unhealthy", NULL, "No answer from %s: %s.", url,
                         curl_easy_strerror(result));
    if (status != 200)
        return error_set(error, ERROR_UNAVAILABLE, "unhealthy", NULL,
                         "%s answered with status %ld.", url, status);
    puts("ok");
    return true;
}
