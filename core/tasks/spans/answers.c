/*
 * The best answers that a span head finds in the passage, which is the text's pair. A span scores
 * the probability of its start times that of its end. Each is a softmax over the window's part of
 * the passage and over [CLS], on which a model that finds no answer there puts its weight.
 */
#include <stdlib.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/tasks/spans/windows.h"

enum { START, END };

typedef struct {
    const Reading *reading;
    TextSpans *best; /* (B), so far */
} Answers;

static int compare_places(const void *one, const void *other) {
    const TextSpan *a = one, *b = other;
    if (a->range.start != b->range.start)
        return a->range.start < b->range.start ? -1 : 1;
    return (a->range.end > b->range.end) - (a->range.end < b->range.end);
}

/* The best first, and of equals the earlier. */
static int compare_scores(const void *one, const void *other) {
    const TextSpan *a = one, *b = other;
    return a->score == b->score ? compare_places(a, b) : a->score > b->score ? -1 : 1;
}

/* Sorts them by score, and keeps each place once, at its best. */
static void rank_spans(TextSpans *spans) {
    qsort(spans->items, spans->count, sizeof(TextSpan), compare_places);
    size_t n = 0;
    for (size_t i = 0; i < spans->count; i++) {
        if (n == 0 || compare_places(&spans->items[n - 1], &spans->items[i]) != 0)
            spans->items[n++] = spans->items[i];
        spans->items[n - 1].score = fmax(spans->items[n - 1].score, spans->items[i].score);
    }
    spans->count = n;
    qsort(spans->items, n, sizeof(TextSpan), compare_scores);
}

/* The log of the softmax's denominator, for the start or the end. `room` has a float a token. */
static double log_total(const TextRow *row, const Window *window, View logits, size_t side,
                        float *room) {
    size_t n = 0;
    for (size_t i = 0; i < logits.n_rows; i++) {
        int32_t sequence = row->tokens[window_token(window, i)].sequence;
        if (sequence == 1 || (i == 0 && sequence < 0))
            room[n++] = view_row(logits, i)[side];
    }
    return n ? kernels.log_sum_exp(room, n) : 0;
}

static void read_window(Run *run, const Answers *answers, const Window *window, View logits) {
    const TextRow *row = &answers->reading->rows[window->row];
    TextSpans *best = &answers->best[window->row];
    float *room = ARENA_NEW(&run->scratch, float, logits.n_rows);
    TextSpans all = {
        arena_alloc(&run->scratch, best->count + logits.n_rows * LONGEST_ANSWER, sizeof(TextSpan))};
    if (!all.items)
        return;
    double total =
        log_total(row, window, logits, START, room) + log_total(row, window, logits, END, room);
    for (; all.count < best->count; all.count++)
        all.items[all.count] = best->items[all.count];
    for (size_t i = 0; i < logits.n_rows && run_continue_at(run, i); i++) {
        for (size_t j = i; j < size_min(i + LONGEST_ANSWER, logits.n_rows); j++) {
            size_t first = window_token(window, i), last = window_token(window, j);
            if (row->tokens[last].sequence != 1)
                break;
            Range range = text_row_range(row, first, last);
            double logit = (double)view_row(logits, i)[START] + view_row(logits, j)[END];
            if (range.start < range.end)
                all.items[all.count++] = (TextSpan){1, range, exp(logit - total)};
        }
    }
    rank_spans(&all);
    best->count = size_min(all.count, answers->reading->n_answers);
    memcpy(best->items, all.items, best->count * sizeof(TextSpan));
}

static void read_wave(Run *run, const Wave *wave, void *context) {
    const Answers *answers = context;
    View logits = wave_logits(run, answers->reading->forward->model, wave);
    const Layout *layout = &wave->batch->layout;
    for (size_t w = 0; w < layout->n_sequences && run_continue(run); w++) {
        ArenaMark mark = arena_mark(&run->scratch);
        read_window(run, answers, &wave->windows[w],
                    view_rows(logits, layout->sequences[w].first, layout->sequences[w].length));
        arena_release(&run->scratch, mark);
    }
}

TextSpans *spans_of_answers(Run *run, Reading *reading) {
    size_t n_rows = reading->forward->sides[0].batch.layout.n_sequences;
    Answers answers = {reading, ARENA_NEW(&run->scratch, TextSpans, n_rows)};
    for (size_t b = 0; answers.best && b < n_rows; b++)
        answers.best[b].items = arena_alloc(
            &run->scratch, size_min(reading->n_answers, reading->rows[b].n_tokens * LONGEST_ANSWER),
            sizeof(TextSpan));
    windows_run(run, reading, windows_cut(run, reading), read_wave, &answers);
    return run_ok(run) ? answers.best : NULL;
}
