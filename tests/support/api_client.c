#include "tests/support/api_client.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/service.h"
#include "core/base/arena.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static Service *service;
static Pool *pool;
static json_t *trees;
static Error memory_error;
static Arena memory = {.error = &memory_error};

__attribute__((destructor)) static void release_all(void) {
    service_free(service);
    pool_free(pool);
    json_decref(trees);
    arena_free(&memory);
}

static json_t *keep(json_t *tree) {
    trees = trees ? trees : json_array();
    json_array_append_new(trees, tree);
    return tree;
}

const Service *client_serve(const char *fixture_model, const Limits *limits) {
    Error error = {0};
    service_free(service);
    pool = pool ? pool : pool_create(2, &error);
    service = service_create(limits ? limits : &(Limits)LIMITS_DEFAULT, pool, NULL, &error);
    if (service && fixture_model)
        service_load(service, fixture_model,
                     arena_printf(&memory, FIXTURE_MODELS "%s", fixture_model), &error);
    EXPECT(error.kind == ERROR_NONE, "%s", error.message);
    return service;
}

const Service *client_serve_chat(const Limits *limits) {
    Error error = {0};
    client_serve(NULL, limits);
    service->chat_template = text_of(TEST_CHAT_TEMPLATE);
    EXPECT(service_load(service, "m", FIXTURE_MODELS "llama", &error), "%s", error.message);
    return service;
}

void client_serve_temp_folder(void) {
    Error error = {0};
    client_serve(NULL, NULL);
    EXPECT(service_load(service, "m", temp_folder(), &error), "%s", error.message);
}

/* In reads of an odd size, so that every boundary inside a reply is crossed mid-way. */
static Text read_all(Reply *reply) {
    char *bytes = NULL, buffer[40961];
    size_t size = 0;
    FILE *all = open_memstream(&bytes, &size);
    ssize_t n;
    while ((n = reply_read(reply, buffer, sizeof buffer)) > 0)
        fwrite(buffer, 1, (size_t)n, all);
    fclose(all);
    Text body = {arena_copy(&memory, bytes, size), size};
    free(bytes);
    size_t promised = reply_info(reply)->size;
    EXPECT(n == 0 && (promised == size || promised == REPLY_SIZE_UNKNOWN), "read %zu of %zu bytes",
           size, promised);
    return body;
}

/* Programs depend on the codes, so none may reach them without a line in the manual. */
static void expect_documented(const char *code) {
    static const char *manual;
    manual = manual ? manual : file_read("docs/api.md", &memory).data;
    EXPECT(manual && strstr(manual, arena_printf(&memory, "`%s`", code)),
           "docs/api.md does not list the code %s", code);
}

Answer client_send(const char *path, const char *body) {
    Request request = {body ? "POST" : "GET", path, text_of(body ? body : "")};
    Reply *reply = api_handle(service ? service : client_serve(NULL, NULL), &request);
    EXPECT(reply, "no reply");
    Answer answer = {reply_info(reply)->status, read_all(reply)};
    if (strcmp(reply_info(reply)->content_type, "application/json") == 0) {
        json_error_t failure;
        answer.json = keep(json_loadb(answer.body.data, answer.body.size,
                                      JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &failure));
        EXPECT(answer.json, "the reply is not JSON: %s: %.300s", failure.text, answer.body.data);
    }
    if (reply_info(reply)->error_code)
        expect_documented(reply_info(reply)->error_code);
    reply_free(reply);
    return answer;
}

static Answer send_quoted(const char *path, const char *body) {
    char *copy = arena_printf(&memory, "%s", body);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return client_send(path, copy);
}

static Answer post_formatted(const char *path, const char *format, va_list args) {
    char *body;
    EXPECT(vasprintf(&body, format, args) >= 0, "out of memory");
    Answer answer = send_quoted(path, body);
    EXPECT(answer.status == 200, "%.500s gave %.900s", body, answer.body.data);
    free(body);
    return answer;
}

json_t *client_post(const char *path, const char *format, ...) {
    va_list args;
    va_start(args, format);
    Answer answer = post_formatted(path, format, args);
    va_end(args);
    return answer.json;
}

json_t *client_stream(const char *path, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *at = post_formatted(path, format, args).body.data;
    va_end(args);
    json_t *events = keep(json_array());
    for (; strcmp(at, "data: [DONE]\n\n") != 0; at = strstr(at, "\n\n") + 2) {
        EXPECT(text_starts_with(at, "data: {"), "the stream goes on with \"%.300s\"", at);
        json_array_append_new(events, json_loads(at + strlen("data: "),
                                                 JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));
    }
    return events;
}

void client_expect_error(const char *path, const char *body, int status, const char *param,
                         const char *words) {
    Answer answer = send_quoted(path, body);
    EXPECT(answer.status == status, "%.500s gave %d: %.900s", body, answer.status,
           answer.body.data);
    const char *found = json_string_value(json_at(answer.json, "error.param"));
    EXPECT(param ? found && strcmp(found, param) == 0 : !found, "%.500s gave %s", body,
           answer.body.data);
    EXPECT_CONTAINS(json_string_value(json_at(answer.json, "error.message")), words);
}

static json_t *descend(const json_t *node, const char *path) {
    for (size_t size = 1; node && size <= strlen(path); size++) {
        if (path[size] != '.' && path[size] != '\0')
            continue;
        json_t *child = json_is_array(node) ? json_array_get(node, strtoul(path, NULL, 10))
                                            : json_object_getn(node, path, size);
        if (child)
            return path[size] ? descend(child, path + size + 1) : child;
    }
    return NULL;
}

json_t *json_at(const json_t *root, const char *path) {
    json_t *value = descend(root, path);
    EXPECT(value, "there is no %s", path);
    return value;
}

const char *json_text(const json_t *value) {
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY, size = json_dumpb(value, NULL, 0, flags);
    char *text = ARENA_NEW(&memory, char, size + 1);
    json_dumpb(value, text, size, flags);
    return text;
}

static size_t flatten(const json_t *node, float *values, size_t count) {
    if (!json_is_array(node)) {
        EXPECT(json_is_number(node) || json_is_null(node), "not a number");
        if (values)
            values[count] = json_is_null(node) ? -INFINITY : (float)json_number_value(node);
        return count + 1;
    }
    for (size_t i = 0; i < json_array_size(node); i++)
        count = flatten(json_array_get(node, i), values, count);
    return count;
}

Floats json_floats(const json_t *lists) {
    float *values = ARENA_NEW(&memory, float, flatten(lists, NULL, 0));
    return (Floats){values, flatten(lists, values, 0)};
}

void expect_same_floats(const json_t *found, const json_t *expected, double tolerance) {
    Floats a = json_floats(found), b = json_floats(expected);
    EXPECT(a.count == b.count, "%zu values, not %zu", a.count, b.count);
    for (size_t i = 0; i < a.count; i++)
        EXPECT(a.values[i] == b.values[i] || fabs((double)a.values[i] - b.values[i]) <= tolerance,
               "value %zu is %.9g, not %.9g", i, (double)a.values[i], (double)b.values[i]);
}

static void expect_part(const json_t *want, const json_t *got, double atol, const char *where) {
    char inner[400];
    const char *key;
    const json_t *value;
    EXPECT(got, "%s is missing", where);
    if (json_is_object(want)) {
        json_object_foreach ((json_t *)want, key, value) {
            snprintf(inner, sizeof inner, "%s.%s", where, key);
            expect_part(value, json_object_get(got, key), atol, inner);
        }
    } else if (json_is_array(want)) {
        EXPECT(json_is_array(got) && json_array_size(got) == json_array_size(want),
               "%s has %zu items, not %zu", where, json_array_size(got), json_array_size(want));
        for (size_t i = 0; i < json_array_size(want); i++) {
            snprintf(inner, sizeof inner, "%s[%zu]", where, i);
            expect_part(json_array_get(want, i), json_array_get(got, i), atol, inner);
        }
    } else if (json_is_number(want)) {
        double a = json_number_value(want), b = json_number_value(got);
        double tolerance = json_is_real(want) ? atol + 2e-5 * fabs(a) : 0;
        EXPECT(json_is_number(got) && fabs(a - b) <= tolerance, "%s is %.9g, not %.9g", where, b,
               a);
    } else {
        EXPECT(json_equal(want, got), "%s is not as expected", where);
    }
}

static void run_case(const char *file, const json_t *test) {
    const char *name =
        arena_printf(&memory, "%s: %s: reply", file, json_string_value(json_at(test, "name")));
    const json_t *request = json_object_get(test, "request");
    Answer answer =
        client_send(json_string_value(json_at(test, "path")),
                    request ? json_text(request) : json_string_value(json_object_get(test, "raw")));
    const json_t *status = json_object_get(test, "status"), *atol = json_object_get(test, "atol");
    EXPECT(answer.status == (status ? json_integer_value(status) : 200), "%s is %d: %.900s", name,
           answer.status, answer.body.data);
    if (answer.status == 200) {
        expect_part(json_at(test, "expect"), answer.json, atol ? json_number_value(atol) : 2e-5,
                    name);
        return;
    }
    const char *param = json_string_value(json_object_get(test, "param"));
    const char *found = json_string_value(json_at(answer.json, "error.param"));
    EXPECT(json_string_length(json_at(answer.json, "error.code")) &&
               json_string_length(json_at(answer.json, "error.message")) &&
               (!param || (found && text_starts_with(found, param))),
           "%s is %s", name, answer.body.data);
}

void client_run_cases(const char *file) {
    const json_t *cases = keep(json_load_file(file, JSON_ALLOW_NUL, NULL));
    EXPECT(json_array_size(cases) > 0, "%s has no cases", file);
    for (size_t i = 0; i < json_array_size(cases); i++)
        run_case(file, json_array_get(cases, i));
}

void client_run_cases_of_models(const char *pattern) {
    size_t n_before = strcspn(pattern, "*"), n_around = strlen(pattern) - 1;
    glob_t files;
    ck_assert_int_eq(glob(pattern, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *file = files.gl_pathv[i];
        client_serve(arena_copy(&memory, file + n_before, strlen(file) - n_around), NULL);
        client_run_cases(file);
    }
    globfree(&files);
}
