#include "core/ops/sheet.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"

Sheet *sheets_create(Run *run, const Attention *in, size_t most_queries, size_t most_keys) {
    size_t n_workers = pool_width(run->options.pool), d = in->q.n_cols / in->n_heads;
    Sheet *sheets = ARENA_NEW(&run->scratch, Sheet, n_workers);
    for (size_t i = 0; sheets && i < n_workers; i++) {
        sheets[i].keys.items = arena_alloc(&run->scratch, most_keys, sizeof(int32_t));
        sheets[i].q = op_result(run, most_queries, d);
        sheets[i].k = op_result(run, most_keys, d);
        sheets[i].v = op_result(run, most_keys, d);
        sheets[i].scores = op_result(run, most_queries, most_keys);
    }
    return run_ok(run) ? sheets : NULL;
}

static Query query_of(const Sheet *sheet, const Attention *in, size_t i) {
    const Sequence *sequence = &in->queries->sequences[sheet->sequence];
    return (Query){sequence, sequence, sheet->head, (size_t)sheet->queries.items[i]};
}

void sheet_trim_keys(Sheet *sheet, const Attention *in) {
    size_t first = SIZE_MAX, end = 0, n_kept = 0;
    for (size_t i = 0; i < sheet->queries.count; i++) {
        Span reach = mask_reach(in->mask, query_of(sheet, in, i));
        first = reach.count ? size_min(first, reach.first) : first;
        end = size_max(end, reach.first + reach.count);
    }
    const bool *is_padding = in->mask->is_padding;
    size_t first_row = in->keys->sequences[sheet->sequence].first;
    for (size_t j = 0; j < sheet->keys.count; j++) {
        size_t key = (size_t)sheet->keys.items[j];
        if (key >= first && key < end && !(is_padding && is_padding[first_row + key]))
            sheet->keys.items[n_kept++] = (int32_t)key;
    }
    sheet->keys.count = n_kept;
}

View sheet_head(const Sheet *sheet, const Attention *in, View x) {
    const Sequence *sequence = &in->queries->sequences[sheet->sequence];
    size_t d = x.n_cols / in->n_heads;
    return view_cols(view_rows(x, sequence->first, sequence->length), sheet->head * d, d);
}

View tokens_gather(TokenList tokens, View x, View room) {
    for (size_t i = 0; i < tokens.count; i++)
        memcpy(view_row(room, i), view_row(x, (size_t)tokens.items[i]), x.n_cols * sizeof(float));
    return view_rows(room, 0, tokens.count);
}

View sheet_multiply(const Sheet *sheet, const Attention *in) {
    View q = tokens_gather(sheet->queries, sheet_head(sheet, in, in->q), sheet->q);
    View k = tokens_gather(sheet->keys, sheet_head(sheet, in, in->k), sheet->k);
    View scores = view_of(sheet->scores.data, q.n_rows, k.n_rows);
    kernel_product_transposed(q, k, in->scale, scores);
    return scores;
}

static bool goes_by_key(const Mask *mask) {
    return mask->blocked.data || mask->allowed.data || mask->bias.data || mask->relative_bias.data;
}

Span sheet_mask(const Sheet *sheet, const Attention *in, size_t i, float *line, float outside) {
    Query query = query_of(sheet, in, i);
    Span seen = tokens_within(sheet->keys, mask_reach(in->mask, query));
    size_t end = seen.first + seen.count;
    view_fill(view_of(line, 1, seen.first), outside);
    view_fill(view_of(line + end, 1, sheet->keys.count - end), outside);
    if (goes_by_key(in->mask) || !kernel_all_finite(line + seen.first, seen.count))
        for (size_t j = seen.first; j < end; j++) {
            Span key = {(size_t)sheet->keys.items[j], 1};
            mask_add_bias(in->mask, query, key, line + j);
            mask_hide(in->mask, query, key, line + j, -INFINITY);
        }
    Span own = sheet->shuns_self ? tokens_within(sheet->keys, (Span){query.index, 1}) : (Span){0};
    for (size_t j = own.first; j < own.first + own.count; j++)
        line[j] += SHEET_OWN_SCORE;
    return seen;
}
