/*
 * Standard input as requests, one a line. Nothing is read past the end of the line that is asked
 * for until the next is, so another program may send a request and wait for its answer.
 *
 * Input that opens with a bracket alone on its line was pretty-printed. There a request goes on to
 * the line that closes it.
 */
#pragma once

#include <stdint.h>

#include "core/base/error.h"
#include "core/base/size.h"
#include "core/base/text.h"

typedef enum { LAYOUT_UNKNOWN, LAYOUT_LINES, LAYOUT_INDENTED } InputLayout;

/* Start from `{.max_size = ...}`. */
typedef struct {
    size_t max_size; /* of a request: the rest is counted, and not kept */

    char *body; /* the latest request, */
    size_t size, capacity;
    size_t line;      /* the line where it starts, */
    bool is_unclosed; /* and whether that ended inside a bracket */

    size_t n_lines;
    uint64_t n_bytes;
    InputLayout layout;
    char block[64 * KIB];
    Text unread; /* of the block */
    bool has_ended;
} Requests;

/* False at the end, on an error, and once a signal has been noted. */
bool requests_next(Requests *requests, Error *error);

/* Whether the latest is only white space. */
bool requests_is_blank(const Requests *requests);

/* For the latest, which failed: a sentence if its layout is to blame, and otherwise "". */
const char *requests_advice(const Requests *requests);

void requests_free(Requests *requests);
