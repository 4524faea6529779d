/* Calls the API as a server would, with no socket. Anything unexpected fails the test. */
#pragma once

#include <jansson.h>

#include "api/api.h"

#define FIXTURE_MODELS "tests/fixtures/models/"

/* A service on two threads, until the next call or the test's end. Both arguments may be NULL. */
const Service *client_serve(const char *fixture_model, const Limits *limits);

/* The same, of the fixture `llama` as "m", with this template. */
const Service *client_serve_chat(const Limits *limits);
#define TEST_CHAT_TEMPLATE \
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}a:"

/* The same, of the model in temp_folder(), as "m". */
void client_serve_temp_folder(void);

typedef struct {
    int status;
    Text body;    /* with a NUL after it */
    json_t *json; /* NULL if the body is of another type */
} Answer;

/* Answers, and the texts and arrays below, are freed when the test ends. A NULL body makes it a
 * GET. */
Answer client_send(const char *path, const char *body);

/* Posts a printf-formatted body in which ' stands for ", and returns the reply of a 200. */
json_t *client_post(const char *path, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Posts likewise, and returns the list of a stream's events, which must end with [DONE]. */
json_t *client_stream(const char *path, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Posts likewise, and expects this error. `param` may be NULL; `words` is part of the message. */
void client_expect_error(const char *path, const char *body, int status, const char *param,
                         const char *words);

/* The value at a path such as "results.0.text", which must exist. Keys may hold dots. */
json_t *json_at(const json_t *root, const char *path);

/* Any value as compact JSON, to put in a request or to compare. */
const char *json_text(const json_t *value);

typedef struct {
    float *values; /* null is -inf */
    size_t count;
} Floats;

/* Nested lists of numbers, flattened. */
Floats json_floats(const json_t *lists);

/* Fails unless the two hold as many numbers, each pair within `tolerance`. */
void expect_same_floats(const json_t *found, const json_t *expected, double tolerance);

/*
 * Sends each case of a file, and checks the reply. A case has a `name`, a `path`, a `request` (or
 * `raw` text; with neither it is a GET), and either `expect`, a part of the reply, or an error's
 * `status` and the start of its `param`. Integers must match exactly, and reals within `atol`
 * (2e-5 unless given) plus 2e-5 of their size.
 */
void client_run_cases(const char *file);

/* The same for each file that a pattern matches, on the fixture model that its one `*` names. */
void client_run_cases_of_models(const char *pattern);
