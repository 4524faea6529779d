#include "api/request/selection.h"

#include <stdlib.h>

#include "api/response/schema.h"

enum { MOST_INDICES = 16384 };

const Field LAYER_AND_HEAD_FIELDS[] = {
    {"layers", FIELD_INTEGERS, offsetof(Selection, layers),
     "The layers to keep, in this order. Negative ones count from the end.", ANY_INDEX},
    {"heads", FIELD_INTEGERS, offsetof(Selection, heads), "The heads to keep, likewise.",
     ANY_INDEX},
    {0},
};

const char *const MERGE_NAMES[] = {"mean", "max", NULL};

#define RANGE                                                                            \
    "{\"type\":\"array\",\"items\":{\"type\":\"integer\",\"minimum\":0},\"minItems\":2," \
    "\"maxItems\":2}"

const Field REDUCE_FIELDS[] = {
    {"heads", FIELD_CHOICE, offsetof(ReduceRequest, heads),
     "Merges the chosen heads, leaving an axis of 1.", .initial = FIELD_UNSET,
     .choices = MERGE_NAMES},
    {"layers", FIELD_CHOICE, offsetof(ReduceRequest, layers), "Merges the chosen layers, likewise.",
     .initial = FIELD_UNSET, .choices = MERGE_NAMES},
    {"words", FIELD_BOOL, offsetof(ReduceRequest, words),
     "Sums each word's keys and averages its queries, and adds `words`."},
    {"groups", FIELD_ANY, offsetof(ReduceRequest, groups),
     "The same for each of Unicode's \"words\" or \"sentences\", each of the \"messages\", or each "
     "[start, end] in a list, with a list for each row if there are several. Other tokens make one "
     "last group. Adds `groups`.",
     .schema = "{\"anyOf\":[{\"enum\":[\"words\",\"sentences\",\"messages\"]}," SCHEMA_LIST(
         RANGE) "," SCHEMA_ROWS(RANGE) "]}"},
    {"top_k", FIELD_INTEGER, offsetof(ReduceRequest, top_k),
     "Keeps the largest weights of each row, best first, and adds their positions as "
     "`attention_keys`.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {0},
};

Merging selection_merging(int choice) {
    static const Merging mergings[] = {MERGE_MEAN, MERGE_MAX}; /* as in MERGE_NAMES */
    return choice == FIELD_UNSET ? MERGE_NONE : mergings[choice];
}

Reduction selection_reduction(const ReduceRequest *request) {
    return (Reduction){selection_merging(request->heads), selection_merging(request->layers),
                       request->words || request->groups,
                       request->top_k == FIELD_UNSET ? 0 : (size_t)request->top_k};
}

bool selection_check_count(Run *run, const FieldPath *path, size_t count, size_t most) {
    return count <= most || field_refuse(run, path, "out_of_range",
                                         "has %zu items, but may have at most %zu.", count, most);
}

static int compare_indices(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Repeats would let a small request multiply the work on one tile, which no deadline can cut. */
static bool check_distinct(Run *run, const FieldPath *path, Indices indices) {
    ArenaMark mark = arena_mark(&run->scratch);
    int64_t *sorted = arena_copy(&run->scratch, indices.items, indices.count * sizeof *sorted);
    if (sorted)
        qsort(sorted, indices.count, sizeof *sorted, compare_indices);
    for (size_t i = 1; sorted && i < indices.count; i++)
        if (sorted[i] == sorted[i - 1])
            field_error(run, path, "invalid_value", "lists %lld twice. Give each index once.",
                        (long long)sorted[i]);
    arena_release(&run->scratch, mark);
    return run_ok(run);
}

bool selection_check_indices(Run *run, const FieldPath *path, Indices indices, size_t n,
                             const char *things) {
    for (size_t i = 0; i < indices.count; i++)
        if (indices_at(indices, i, n) >= n)
            return field_refuse(
                run, PATH_ITEM(path, i), "out_of_range",
                "is %lld, but the number of %s is %zu. Use 0 to %zu, or -%zu to -1 from the end.",
                (long long)indices.items[i], things, n, n - 1, n);
    return selection_check_count(run, path, indices.count, MOST_INDICES) &&
           check_distinct(run, path, indices);
}

bool selection_check_row(Run *run, const FieldPath *path, Indices positions, const Layout *layout,
                         size_t row, bool is_named, const char *things) {
    const Sequence *sequence = &layout->sequences[row];
    for (size_t i = 0; i < positions.count; i++) {
        bool is_from_end = positions.items[i] < 0;
        size_t n = sequence->length - (is_from_end ? sequence->n_trailing : 0);
        if ((is_named || is_from_end) && positions_at(positions, i, sequence) >= sequence->length)
            return field_refuse(run, PATH_ITEM(path, i), "out_of_range",
                                "is %lld, but row %zu has only %zu %.*s before its end.",
                                (long long)positions.items[i], row, n,
                                (int)strlen(things) - (n == 1), things);
    }
    return true;
}

bool selection_check_positions(Run *run, const FieldPath *path, Indices positions,
                               const Layout *layout, Indices rows, const char *things) {
    bool ok = selection_check_indices(run, path, positions, layout->longest, things);
    for (size_t b = 0; ok && positions.count && b < layout->n_sequences; b++)
        if (indices_contain(rows, b, layout->n_sequences))
            ok = selection_check_row(run, path, positions, layout, b, rows.count > 0, things);
    return ok;
}

bool selection_check(Run *run, const char *param, const Selection *select, const Arch *arch,
                     size_t stack) {
    const FieldPath *path = PATH(param);
    return selection_check_indices(run, PATH_KEY(path, "layers"), select->layers,
                                   arch->n_layers[stack], "layers") &&
           selection_check_indices(run, PATH_KEY(path, "heads"), select->heads,
                                   arch_n_heads(arch, stack), "heads");
}

bool selection_check_features(Run *run, const FieldPath *path, Indices features, const char *name,
                              size_t width) {
    if (features.count == 0)
        return run_ok(run);
    if (width == 0)
        return field_refuse(run, path, "conflicting_fields",
                            "chooses neurons or dimensions, but the last axis of `%s` is the keys.",
                            name);
    ArenaMark mark = arena_mark(&run->scratch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, width);
    for (size_t i = 0; is_chosen && i < features.count && run_ok(run); i++) {
        size_t feature = indices_at(features, i, width);
        if (feature >= width)
            field_error(run, PATH_ITEM(path, i), "out_of_range",
                        "is %lld, but `%s` has features 0 to %zu.", (long long)features.items[i],
                        name, width - 1);
        else if (is_chosen[feature])
            field_error(run, path, "invalid_value", "lists feature %zu twice. Give each once.",
                        feature);
        else
            is_chosen[feature] = true;
    }
    arena_release(&run->scratch, mark);
    return run_ok(run);
}
