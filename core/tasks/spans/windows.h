/*
 * Windows of a request's rows, and the passes over them. They are cut as `tokenizers` cuts what
 * overflows: the pair, or else the text, slides through, and every other token is in them all.
 */
#pragma once

#include "core/tasks/spans/spans.h"

static inline size_t span_end(Span span) {
    return span.first + span.count;
}

static inline bool span_contains(Span span, size_t i) {
    return span.first <= i && i < span_end(span);
}

/* Its Spans count the tokens of its row. */
typedef struct {
    size_t row;
    Span sliding; /* the tokens that the row's windows share out */
    Span part;    /* those that this one has */
    Span masked;  /* read as the mask token */
} Window;

typedef struct {
    Window *items; /* by row, and in a row from the start */
    size_t count;
} Windows;

/* In run->scratch. Refuses a stride that would never move on. */
Windows windows_cut(Run *run, const Reading *reading);

static inline size_t window_length(const Reading *reading, const Window *window) {
    return reading->rows[window->row].n_tokens - window->sliding.count + window->part.count;
}

/* Which of the row's tokens is a window's i-th. */
static inline size_t window_token(const Window *window, size_t i) {
    if (i < window->sliding.first)
        return i;
    i += window->part.first - window->sliding.first;
    size_t end = span_end(window->part);
    return i < end ? i : i - end + span_end(window->sliding);
}

/* The windows of one pass, and what it made of them. */
typedef struct {
    const Window *windows;
    const Batch *batch; /* a sequence for each */
    View output;        /* (tokens, D) */
} Wave;

/* The scratch that it takes is released after it. */
typedef void WaveReader(Run *run, const Wave *wave, void *context);

/* Runs them in order, some at a time, with the request's masks and edits. */
void windows_run(Run *run, Reading *reading, Windows windows, WaveReader *read, void *context);

/* The head's result for each of a wave's tokens. It refuses an overflow. */
View wave_logits(Run *run, const Model *model, const Wave *wave);
