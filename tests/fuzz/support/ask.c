#include "tests/fuzz/support/ask.h"

#include <jansson.h>
#include <stdio.h>

#include "core/io/safetensors.h"
#include "core/text/unicode.h"
#include "tests/fuzz/support/fuzz.h"

static const Limits SMALL = {.max_body = 64 * KIB,
                             .max_depth = 32,
                             .max_batch = 8,
                             .max_tokens = 80,
                             .max_values = 20000,
                             .max_memory = 16 * MIB,
                             .max_parameters = 20000,
                             .timeout = 2};

static Budget budget = {.limit = GIB};

Service *ask_create_service(void) {
    Service *service = service_create(&SMALL, NULL, &budget, &(Error){0});
    require(service);
    return service;
}

/* An object, and if it is an error, then one with a message that does not blame the server. */
static bool is_good_json(Text text) {
    json_t *tree = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    const json_t *error = json_object_get(tree, "error");
    const char *type = json_string_value(json_object_get(error, "type"));
    bool ok = json_is_object(tree) &&
              (!error || (type && strcmp(type, "server_error") != 0 &&
                          json_string_length(json_object_get(error, "message")) > 0));
    json_decref(tree);
    return ok;
}

static bool is_good_events(Text text) {
    static const char lead[] = "data: ", done[] = "data: [DONE]\n\n";
    while (text.size > 0 && strcmp(text.data, done) != 0) {
        const char *end = strstr(text.data, "\n\n");
        if (!end || !text_starts_with(text.data, lead) ||
            !is_good_json(text_slice(text, strlen(lead), (size_t)(end - text.data))))
            return false;
        text = text_slice(text, (size_t)(end - text.data) + 2, text.size);
    }
    return true;
}

static bool is_good_safetensors(Text bytes) {
    Arena arena = {.error = &(Error){0}};
    bool ok = safetensors_parse(bytes, "reply", &arena, &(TensorList){0});
    arena_free(&arena);
    return ok;
}

static bool is_good(const ReplyInfo *info, Text body) {
    if (info->status == 500 || (info->size != REPLY_SIZE_UNKNOWN && info->size != body.size))
        return false;
    if (info->is_events)
        return is_good_events(body);
    bool is_json = strcmp(info->content_type, "application/json") == 0;
    return is_json ? is_good_json(body) : is_good_safetensors(body);
}

int ask(const Service *service, const char *path, Text body) {
    const char *method = api_route(path).method;
    Reply *reply = api_handle(service, &(Request){method ? method : "POST", path, body});
    char *bytes = NULL, buffer[4093];
    size_t size = 0;
    FILE *all = open_memstream(&bytes, &size);
    require(reply && all);
    ssize_t n_read;
    while ((n_read = reply_read(reply, buffer, sizeof buffer)) > 0)
        fwrite(buffer, 1, (size_t)n_read, all);
    require(fclose(all) == 0 && n_read == 0);

    int status = reply_info(reply)->status;
    if (!is_good(reply_info(reply), (Text){bytes, size})) {
        fprintf(stderr, "%s gave a bad reply, with status %d: %.2000s\n", path, status, bytes);
        abort();
    }
    free(bytes);
    reply_free(reply);
    require(budget.used == 0);
    return status;
}
