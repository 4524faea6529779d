#include "core/tasks/generate/generate_table.h"

#include <math.h>

#include "core/base/size.h"
#include "core/tasks/attention/reduce.h"

static const char *const WEIGHT_NAMES[N_GAZES] = {"attention", "cross_attention"};
static const char *const KEY_NAMES[N_GAZES] = {"attention_keys", "cross_attention_keys"};

static size_t count_rows(const TableForm *form, size_t n_tokens) {
    return form->is_last_only ? 1 : indices_count(form->positions, n_tokens);
}

static Shape attention_shape(const TableForm *form, size_t n_tokens, size_t n_keys) {
    size_t width = form->top_k ? size_min(form->top_k, n_keys) : n_keys;
    return form->is_last_only
               ? SHAPE(form->n_layers, form->n_heads, width)
               : SHAPE(form->n_layers, form->n_heads, count_rows(form, n_tokens), width);
}

static Shape logprobs_shape(const TableForm *form, size_t n_tokens) {
    return form->is_last_only ? (Shape){0} : SHAPE(count_rows(form, n_tokens));
}

Table generate_table_plan(Run *run, TableForm form, Results *results) {
    Table table = {form};
    for (Gaze gaze = 0; gaze < N_GAZES; gaze++) {
        if (form.n_keys[gaze] == 0)
            continue;
        Shape shape = attention_shape(&form, form.n_tokens, form.n_keys[gaze]);
        Result weights = {.name = WEIGHT_NAMES[gaze], .shape = shape};
        Result keys = {.name = KEY_NAMES[gaze], .shape = shape, .element = ELEMENT_INDEX};
        table.weights[gaze] = results_add(run, results, weights);
        table.keys[gaze] = form.top_k ? results_add(run, results, keys) : NULL;
    }
    Result logprobs = {.name = form.is_last_only ? "logprob" : "logprobs",
                       .shape = logprobs_shape(&form, form.n_tokens),
                       .has_nulls = form.positions.count > 0};
    table.logprobs = form.has_logprobs ? results_add(run, results, logprobs) : NULL;
    return table;
}

/* The link of each row of the table, or NULL for a chosen position that the trail did not reach. */
static const Link **choose_links(Run *run, const TableForm *form, const Link *last) {
    size_t n = form->is_last_only ? 1 : last->n_tokens, n_rows = count_rows(form, n);
    const Link **all = ARENA_NEW(&run->scratch, const Link *, n);
    const Link **chosen = ARENA_NEW(&run->scratch, const Link *, n_rows);
    for (size_t i = n; chosen && i-- > 0; last = last->previous)
        all[i] = last;
    for (size_t i = 0; chosen && i < n_rows; i++) {
        size_t at = indices_at(form->positions, i, n);
        chosen[i] = at < n ? all[at] : NULL;
    }
    return chosen;
}

static void fill_attention(Run *run, const Table *table, Gaze gaze, const Link **links,
                           const Link *last) {
    Result *weights = table->weights[gaze], *keys = table->keys[gaze];
    size_t n_keys = last->attention[gaze].n_cols, n_rows = count_rows(&table->form, last->n_tokens);
    weights->shape = attention_shape(&table->form, last->n_tokens, n_keys);
    if (keys)
        keys->shape = weights->shape;
    size_t width = weights->shape.dims[weights->shape.rank - 1], at = 0;
    float *line = arena_alloc(&run->scratch, n_keys, sizeof *line);
    for (size_t head = 0; head < last->attention[gaze].n_rows && run_continue(run); head++) {
        for (size_t i = 0; i < n_rows; i++, at += width) {
            memset(line, 0, n_keys * sizeof *line);
            if (links[i])
                memcpy(line, view_row(links[i]->attention[gaze], head),
                       links[i]->attention[gaze].n_cols * sizeof *line);
            reduce_store(line, n_keys, width, (float *)weights->data + at,
                         keys ? (int32_t *)keys->data + at : NULL);
        }
    }
}

void generate_table_fill(Run *run, const Table *table, const Link *last) {
    ArenaMark mark = arena_mark(&run->scratch);
    const Link **links = choose_links(run, &table->form, last);
    for (Gaze gaze = 0; links && gaze < N_GAZES; gaze++)
        if (table->weights[gaze])
            fill_attention(run, table, gaze, links, last);
    if (links && table->logprobs) {
        table->logprobs->shape = logprobs_shape(&table->form, last->n_tokens);
        for (size_t i = 0; i < count_rows(&table->form, last->n_tokens); i++)
            ((float *)table->logprobs->data)[i] = links[i] ? links[i]->logprob : -INFINITY;
    }
    arena_release(&run->scratch, mark);
}
