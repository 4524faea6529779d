#include "core/tasks/generate/row_results.h"

#include <math.h>

#include "core/base/size.h"
#include "core/tasks/attention/reduce.h"

static const char *const WEIGHT_NAMES[N_ATTENTION_TYPES] = {"attention", "cross_attention"};
static const char *const KEY_NAMES[N_ATTENTION_TYPES] = {"attention_keys", "cross_attention_keys"};

static size_t count_rows(const RowForm *form, size_t n_tokens) {
    return form->is_last_only ? 1 : indices_count(form->positions, n_tokens);
}

static Shape attention_shape(const RowForm *form, size_t n_tokens, size_t n_keys) {
    size_t width = form->top_k ? size_min(form->top_k, n_keys) : n_keys;
    return form->is_last_only
               ? SHAPE(form->n_layers, form->n_heads, width)
               : SHAPE(form->n_layers, form->n_heads, count_rows(form, n_tokens), width);
}

static Shape logprobs_shape(const RowForm *form, size_t n_tokens) {
    return form->is_last_only ? (Shape){0} : SHAPE(count_rows(form, n_tokens));
}

RowResults row_results_plan(Run *run, RowForm form, Results *results) {
    RowResults table = {form};
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++) {
        if (form.n_keys[type] == 0)
            continue;
        size_t n_columns = groups_count_columns(&form.groups[type], form.n_keys[type]);
        Shape shape = attention_shape(&form, form.n_tokens, n_columns);
        Result weights = {.name = WEIGHT_NAMES[type], .shape = shape};
        Result keys = {.name = KEY_NAMES[type], .shape = shape, .element = ELEMENT_INDEX};
        table.weights[type] = results_add(run, results, weights);
        table.keys[type] = form.top_k ? results_add(run, results, keys) : NULL;
    }
    Result logprobs = {.name = form.is_last_only ? "logprob" : "logprobs",
                       .shape = logprobs_shape(&form, form.n_tokens),
                       .has_nulls = form.positions.count > 0};
    table.logprobs = form.has_logprobs ? results_add(run, results, logprobs) : NULL;
    return table;
}

/* The step for each row of a result, or NULL for a chosen position that was not reached. */
static const Hypothesis **choose_steps(Run *run, const RowForm *form, const Hypothesis *last) {
    size_t n = form->is_last_only ? 1 : last->n_tokens, n_rows = count_rows(form, n);
    const Hypothesis **all = ARENA_NEW(&run->scratch, const Hypothesis *, n);
    const Hypothesis **chosen = ARENA_NEW(&run->scratch, const Hypothesis *, n_rows);
    for (size_t i = n; chosen && i-- > 0; last = last->previous)
        all[i] = last;
    for (size_t i = 0; chosen && i < n_rows; i++) {
        size_t at = indices_at(form->positions, i, n);
        chosen[i] = at < n ? all[at] : NULL;
    }
    return chosen;
}

static void fill_attention(Run *run, const RowResults *table, AttentionType type,
                           const Hypothesis **steps, const Hypothesis *last) {
    Result *weights = table->weights[type], *keys = table->keys[type];
    size_t n_keys = last->attention[type].n_cols, n_rows = count_rows(&table->form, last->n_tokens);
    const RowGroups *groups = &table->form.groups[type];
    size_t n_columns = groups_count_columns(groups, n_keys);
    weights->shape = attention_shape(&table->form, last->n_tokens, n_columns);
    if (keys)
        keys->shape = weights->shape;
    size_t width = weights->shape.dims[weights->shape.rank - 1], at = 0;
    float *line = arena_alloc(&run->scratch, size_max(n_keys, n_columns), sizeof *line);
    double *sums = arena_alloc(&run->scratch, n_columns, sizeof *sums);
    for (size_t head = 0; head < last->attention[type].n_rows && run_continue(run); head++) {
        for (size_t i = 0; i < n_rows && run_continue(run); i++, at += width) {
            memset(line, 0, n_keys * sizeof *line);
            if (steps[i])
                memcpy(line, view_row(steps[i]->attention[type], head),
                       steps[i]->attention[type].n_cols * sizeof *line);
            if (groups->n_groups > 0)
                groups_merge(view_of(line, 1, n_keys), NULL, 0, groups, sums, line);
            reduce_store(line, n_columns, width, (float *)weights->data + at,
                         keys ? (int32_t *)keys->data + at : NULL);
        }
    }
}

void row_results_fill(Run *run, const RowResults *table, const Hypothesis *last) {
    ArenaMark mark = arena_mark(&run->scratch);
    const Hypothesis **steps = choose_steps(run, &table->form, last);
    for (AttentionType type = 0; steps && type < N_ATTENTION_TYPES; type++)
        if (table->weights[type])
            fill_attention(run, table, type, steps, last);
    if (steps && table->logprobs) {
        table->logprobs->shape = logprobs_shape(&table->form, last->n_tokens);
        for (size_t i = 0; i < count_rows(&table->form, last->n_tokens); i++)
            ((float *)table->logprobs->data)[i] = steps[i] ? steps[i]->logprob : -INFINITY;
    }
    arena_release(&run->scratch, mark);
}
