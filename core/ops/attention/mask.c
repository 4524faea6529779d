#include "core/ops/attention/mask.h"

#include <math.h>

#include "core/kernels/kernels.h"

Span mask_visible(const Mask *mask, Query query) {
    ptrdiff_t own = mask_diagonal(query), window = (ptrdiff_t)mask->window;
    ptrdiff_t first = 0, end = (ptrdiff_t)(query.keys->length - query.keys->n_trailing);
    if (mask->causal && own + 1 < end)
        end = own + 1;
    if (window > 0 && own + window < end)
        end = own + window;
    if (mask->sparsity) {
        /* With no window, one less wraps round to no limit. */
        Span seen =
            mask->sparsity->visible(mask->sparsity, query.keys, (size_t)own, mask->window - 1);
        first = (ptrdiff_t)seen.first;
        if (first + (ptrdiff_t)seen.count < end)
            end = first + (ptrdiff_t)seen.count;
    } else if (window > 0 && own - window + 1 > first) {
        first = own - window + 1;
    }
    return first < end ? (Span){(size_t)first, (size_t)(end - first)} : (Span){0, 0};
}

static const float *values_for(const Broadcast *tensor, Query query, Span keys) {
    return tensor->data + query.queries->row * tensor->row_stride +
           query.head * tensor->head_stride +
           (query.queries->n_past + query.index) * tensor->query_stride +
           keys.first * tensor->key_stride;
}

static const float *token_biases(const Mask *mask, Query query, Span keys) {
    return view_row(mask->token_bias, query.queries->first + query.index) +
           query.head * mask->token_bias.n_cols + keys.first;
}

void mask_add_bias(const Mask *mask, Query query, Span keys, float *values) {
    View relative = mask->relative_bias;
    if (relative.data && keys.count > 0) {
        const float *at_zero = view_row(relative, query.head) + relative.n_cols / 2;
        kernels.add(values, at_zero + ((ptrdiff_t)keys.first - mask_diagonal(query)), values,
                    keys.count);
    }
    if (mask->bias.data) {
        const float *bias = values_for(&mask->bias, query, keys);
        for (size_t j = 0; j < keys.count; j++)
            values[j] += bias[j * mask->bias.key_stride];
    }
    if (mask->token_bias.data)
        kernels.add(values, token_biases(mask, query, keys), values, keys.count);
    if (!kernels.all_finite(values, keys.count))
        for (size_t j = 0; j < keys.count; j++)
            values[j] = isfinite(values[j]) ? values[j] : NAN;
}

static void hide_where_equal(const Broadcast *tensor, float mark, Query query, Span keys,
                             float *values, float hidden) {
    if (!tensor->data)
        return;
    const float *marks = values_for(tensor, query, keys);
    for (size_t j = 0; j < keys.count; j++)
        if (marks[j * tensor->key_stride] == mark)
            values[j] = hidden;
}

void mask_hide(const Mask *mask, Query query, Span keys, float *values, float hidden) {
    for (size_t j = 0; mask->is_padding && j < keys.count; j++)
        if (mask->is_padding[query.keys->first + keys.first + j])
            values[j] = hidden;
    for (size_t j = 0; mask->token_bias.data && j < keys.count; j++)
        if (token_biases(mask, query, keys)[j] == -INFINITY)
            values[j] = hidden;
    hide_where_equal(&mask->blocked, 1, query, keys, values, hidden);
    hide_where_equal(&mask->allowed, 0, query, keys, values, hidden);
    hide_where_equal(&mask->bias, -INFINITY, query, keys, values, hidden);
}
