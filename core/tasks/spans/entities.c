/*
 * A token classifier's entities, by the rules of transformers' pipeline with
 * aggregation_strategy="first". A word takes the class of its first token. Neighbouring words of
 * one type join unless the later is marked "B-", and score the mean of their probabilities. Where
 * windows disagree, the longer entity wins, and then the likelier.
 */
#include <stdlib.h>

#include "core/kernels/kernels.h"
#include "core/ops/rank.h"
#include "core/tasks/spans/windows.h"

typedef struct {
    size_t row, first, last; /* its tokens, as far as its window had them */
    const char *class_name;  /* of its first word, such as "B-PER" */
    double sum;              /* of its words' probabilities */
    size_t n_words;
} Entity;

typedef struct {
    const Reading *reading;
    Entity *items;
    size_t count;
} Entities;

/* Without WordPiece's marks, the pipeline goes by spaces, so that punctuation joins its word. */
static bool continues_word(const Reading *reading, size_t b, size_t i) {
    const TextRow *row = &reading->rows[b];
    Token token = row->tokens[i];
    if (i == 0 || token.sequence < 0 || row->tokens[i - 1].sequence != token.sequence)
        return false;
    if (tokenizer_marks_words(reading->forward->model->tokenizer))
        return tokens_share_word(row->tokens[i - 1], token);
    if (token.start < row->tokens[i - 1].end) /* bytes of one character */
        return true;
    Text text = row->texts[token.sequence].text;
    return token.start > 0 && spaces_before(text, token.start, token.start - 1) == token.start &&
           spaces_after(text_slice(text, 0, token.end), token.start) == token.start;
}

static const char *type_of(const char *class_name) {
    bool has_mark = text_starts_with(class_name, "B-") || text_starts_with(class_name, "I-");
    return class_name + (has_mark ? 2 : 0);
}

static const char *label_of(const Entity *entity) {
    const char *dash = strchr(entity->class_name, '-');
    return dash ? dash + 1 : entity->class_name;
}

/* A word that began before the window is left to the window that has its first token. */
static void read_window(Entities *entities, const Window *window, View logits) {
    const Reading *reading = entities->reading;
    const Token *tokens = reading->rows[window->row].tokens;
    Entity *open = NULL;
    for (size_t i = 0; i < logits.n_rows; i++) {
        size_t token = window_token(window, i);
        if (tokens[token].sequence < 0 ||
            (open && tokens[open->first].sequence != tokens[token].sequence))
            open = NULL;
        if (tokens[token].sequence >= 0 && !continues_word(reading, window->row, token)) {
            float best;
            int32_t class_id;
            rank_top_k(view_row(logits, i), logits.n_cols, 1, &best, &class_id);
            const char *name = reading->forward->model->labels[class_id];
            if (!open || text_starts_with(name, "B-") ||
                strcmp(type_of(name), type_of(open->class_name)) != 0) {
                open = &entities->items[entities->count++];
                *open = (Entity){window->row, token, token, name};
            }
            open->sum += expf(best - kernels.log_sum_exp(view_row(logits, i), logits.n_cols));
            open->n_words++;
        }
        if (open)
            open->last = token;
    }
}

static void read_wave(Run *run, const Wave *wave, void *context) {
    Entities *entities = context;
    View logits = wave_logits(run, entities->reading->forward->model, wave);
    const Layout *layout = &wave->batch->layout;
    for (size_t w = 0; w < layout->n_sequences && run_continue(run); w++)
        read_window(entities, &wave->windows[w],
                    view_rows(logits, layout->sequences[w].first, layout->sequences[w].length));
}

static double score_of(const Entity *entity) {
    return entity->sum / (double)entity->n_words;
}

/* By place, and then the likelier first. */
static int compare_entities(const void *one, const void *other) {
    const Entity *a = one, *b = other;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    return (score_of(a) < score_of(b)) - (score_of(a) > score_of(b));
}

static size_t size_of(const Reading *reading, const Entity *entity) {
    Range range = text_row_range(&reading->rows[entity->row], entity->first, entity->last);
    return range.end - range.start;
}

/* Drops what is outside every entity, and of those that overlap all but the best. */
static void keep_best(Entities *entities) {
    qsort(entities->items, entities->count, sizeof(Entity), compare_entities);
    Entity *best = NULL;
    for (size_t i = 0; i < entities->count; i++) {
        Entity entity = entities->items[i];
        size_t size = size_of(entities->reading, &entity);
        if (size == 0 || strcmp(label_of(&entity), "O") == 0)
            continue;
        if (!best || best->row != entity.row || best->last < entity.first) {
            best = best ? best + 1 : entities->items;
            *best = entity;
        }
        size_t best_size = size_of(entities->reading, best);
        if (size > best_size || (size == best_size && score_of(&entity) > score_of(best)))
            *best = entity;
    }
    entities->count = best ? (size_t)(best - entities->items) + 1 : 0;
}

static TextSpan span_of(const Reading *reading, const Entity *entity) {
    const TextRow *row = &reading->rows[entity->row];
    size_t last = entity->last;
    while (last + 1 < row->n_tokens && continues_word(reading, entity->row, last + 1))
        last++; /* its window ended within a word */
    return (TextSpan){row->tokens[last].sequence, text_row_range(row, entity->first, last),
                      score_of(entity), label_of(entity)};
}

TextSpans *spans_of_entities(Run *run, Reading *reading) {
    Windows windows = windows_cut(run, reading);
    size_t n_most = 0, n_rows = reading->forward->sides[0].batch.layout.n_sequences;
    for (size_t w = 0; w < windows.count; w++)
        n_most += window_length(reading, &windows.items[w]);
    Entities entities = {reading, arena_alloc(&run->scratch, n_most, sizeof(Entity))};
    windows_run(run, reading, windows, read_wave, &entities);
    if (!run_ok(run))
        return NULL;
    keep_best(&entities);

    TextSpan *room = ARENA_NEW(&run->scratch, TextSpan, entities.count);
    TextSpans *spans = ARENA_NEW(&run->scratch, TextSpans, n_rows);
    for (size_t i = 0; spans && i < entities.count; i++) {
        TextSpans *own = &spans[entities.items[i].row];
        if (own->count++ == 0)
            own->items = &room[i];
        room[i] = span_of(reading, &entities.items[i]);
    }
    return spans;
}
