#include "core/tasks/results.h"

#include <string.h>

#include "core/base/size.h"

Result *results_add(Run *run, Results *results, Result result) {
    Result *added = arena_copy(&run->kept, &result, sizeof result);
    if (added) {
        *(results->last ? &results->last->next : &results->first) = added;
        results->last = added;
    }
    return added;
}

size_t element_size(Element element) {
    static const size_t sizes[] = {sizeof(float), sizeof(int32_t), sizeof(bool),
                                   sizeof(Prediction)};
    return sizes[element];
}

/* A prediction is an id, a label and a probability. */
static size_t count_values(const Result *result) {
    return size_mul(shape_count(&result->shape), result->element == ELEMENT_PREDICTION ? 3 : 1);
}

bool results_allocate(Run *run, Results *results, size_t max_values) {
    size_t n_results = 0, n_values = 0, n_bytes = 0;
    const Result *largest = results->first;
    for (const Result *result = results->first; result; result = result->next) {
        n_results++;
        n_values = size_add(n_values, count_values(result));
        n_bytes =
            size_add(n_bytes, size_mul(shape_count(&result->shape), element_size(result->element)));
        largest = count_values(result) > count_values(largest) ? result : largest;
    }
    if (largest && n_values > max_values)
        return error_set(
            &run->error, ERROR_LIMIT, "too_many_values", NULL,
            "The reply would hold %zu values, and the limit is %zu (--max-values). "
            "The largest result is `%s`, of shape %s. Send a smaller input or, where "
            "the route has them, ask for less with `return`, `select`, `reduce` or `ids`.",
            n_values, max_values, largest->name, shape_text(&largest->shape).text);
    arena_reserve(&run->kept, n_results, n_bytes);
    for (Result *result = results->first; result; result = result->next)
        result->data = (result->needs_zeroes ? arena_zeroed : arena_alloc)(
            &run->kept, shape_count(&result->shape), element_size(result->element));
    return run_ok(run);
}

const Result *results_find(const Results *results, const char *name) {
    const Result *result = results->first;
    while (result && strcmp(result->name, name) != 0)
        result = result->next;
    return result;
}

bool results_refuse_overflow(Run *run, const char *name) {
    return run_invalid(
        run, "overflow", NULL,
        "Computing `%s` overflowed float32, whose largest value is 3.4e38, or divided by zero. Use "
        "smaller inputs, weights or edits, and give a norm an eps above 0.",
        name);
}
