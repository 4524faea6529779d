/* Copying a chunk's queries and keys side by side, to score and mask them. */
#include "core/variants/reformer/chunked_attention.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/op.h"

ChunkTile *chunk_tiles_create(Run *run, const Attention *in, size_t most_queries,
                              size_t most_keys) {
    size_t n_workers = pool_width(run->options.pool), d = in->q.n_cols / in->n_heads;
    ChunkTile *tiles = ARENA_NEW(&run->scratch, ChunkTile, n_workers);
    for (size_t i = 0; tiles && i < n_workers; i++) {
        tiles[i].keys.items = arena_alloc(&run->scratch, most_keys, sizeof(int32_t));
        tiles[i].q = op_result(run, most_queries, d);
        tiles[i].k = op_result(run, most_keys, d);
        tiles[i].v = op_result(run, most_keys, d);
        tiles[i].scores = op_result(run, most_queries, most_keys);
    }
    return run_ok(run) ? tiles : NULL;
}

static Query query_of(const ChunkTile *tile, const Attention *in, size_t i) {
    const Sequence *sequence = &in->queries.sequences[tile->sequence];
    return (Query){sequence, sequence, tile->head, (size_t)tile->queries.items[i]};
}

void chunk_tile_trim_keys(ChunkTile *tile, const Attention *in) {
    size_t first = SIZE_MAX, end = 0, n_kept = 0;
    for (size_t i = 0; i < tile->queries.count; i++) {
        Span seen = mask_visible(&in->mask, query_of(tile, in, i));
        first = seen.count ? size_min(first, seen.first) : first;
        end = size_max(end, seen.first + seen.count);
    }
    const bool *is_padding = in->mask.is_padding;
    size_t first_row = in->keys.sequences[tile->sequence].first;
    for (size_t j = 0; j < tile->keys.count; j++) {
        size_t key = (size_t)tile->keys.items[j];
        if (key >= first && key < end && !(is_padding && is_padding[first_row + key]))
            tile->keys.items[n_kept++] = (int32_t)key;
    }
    tile->keys.count = n_kept;
}

View chunk_tile_head(const ChunkTile *tile, const Attention *in, View x) {
    const Sequence *sequence = &in->queries.sequences[tile->sequence];
    size_t d = x.n_cols / in->n_heads;
    return view_cols(view_rows(x, sequence->first, sequence->length), tile->head * d, d);
}

View tokens_gather(TokenList tokens, View x, View room) {
    for (size_t i = 0; i < tokens.count; i++)
        memcpy(view_row(room, i), view_row(x, (size_t)tokens.items[i]), x.n_cols * sizeof(float));
    return view_rows(room, 0, tokens.count);
}

View chunk_tile_multiply(const ChunkTile *tile, const Attention *in) {
    View q = tokens_gather(tile->queries, chunk_tile_head(tile, in, in->q), tile->q);
    View k = tokens_gather(tile->keys, chunk_tile_head(tile, in, in->k), tile->k);
    View scores = view_of(tile->scores.data, q.n_rows, k.n_rows);
    kernel_product_transposed(q, k, in->scale, scores);
    return scores;
}

static bool goes_by_key(const Mask *mask) {
    return mask->blocked.data || mask->allowed.data || mask->bias.data || mask->relative_bias.data;
}

Span chunk_tile_mask(const ChunkTile *tile, const Attention *in, size_t i, float *line,
                     float outside) {
    Query query = query_of(tile, in, i);
    Span seen = tokens_within(tile->keys, mask_visible(&in->mask, query));
    size_t end = seen.first + seen.count;
    view_fill(view_of(line, 1, seen.first), outside);
    view_fill(view_of(line + end, 1, tile->keys.count - end), outside);
    if (goes_by_key(&in->mask) || !kernels.all_finite(line + seen.first, seen.count))
        for (size_t j = seen.first; j < end; j++) {
            Span key = {(size_t)tile->keys.items[j], 1};
            mask_add_bias(&in->mask, query, key, line + j);
            mask_hide(&in->mask, query, key, line + j, -INFINITY);
        }
    Span own = tile->shuns_self ? tokens_within(tile->keys, (Span){query.index, 1}) : (Span){0};
    for (size_t j = own.first; j < own.first + own.count; j++)
        line[j] += LSH_OWN_SCORE;
    return seen;
}
