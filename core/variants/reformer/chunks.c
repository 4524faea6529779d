#include "core/variants/reformer/chunks.h"

#include <string.h>

#include "core/base/size.h"

static size_t origin_of(const Chunking *chunking, const Sequence *sequence) {
    return chunking->skips_leading ? sequence->n_leading : 0;
}

/* Which chunk a token is in, in the tokens' own order. Not for the padding before the origin. */
static size_t chunk_at(const Chunking *chunking, const Sequence *sequence, size_t index) {
    return (index - origin_of(chunking, sequence)) / chunking->length;
}

static size_t chunk_start(const Chunking *chunking, const Sequence *sequence, size_t chunk) {
    return origin_of(chunking, sequence) + chunk * chunking->length;
}

static Span visible(const Sparsity *sparsity, const Sequence *keys, size_t own, size_t n_behind) {
    const Chunking *chunking = (const Chunking *)sparsity;
    if (own < origin_of(chunking, keys))
        return (Span){0, 0};
    size_t chunk = chunk_at(chunking, keys, own);
    size_t first = chunk_start(chunking, keys, chunk - size_min(chunk, chunking->n_before));
    first = size_max(first, own - size_min(own, n_behind));
    return (Span){first, chunk_start(chunking, keys, chunk + 1 + chunking->n_after) - first};
}

/* Short chunks share a tile. */
static size_t group_end(const Sparsity *sparsity, const Sequence *keys, size_t own) {
    const Chunking *chunking = (const Chunking *)sparsity;
    size_t origin = origin_of(chunking, keys), n = size_max(1, TILE_QUERIES / chunking->length);
    return own < origin ? origin : chunk_start(chunking, keys, chunk_at(chunking, keys, own) + n);
}

const Sparsity CHUNKS_AS_MASK = {visible, group_end};

size_t chunks_padded_length(const Chunking *chunking, const Sequence *sequence) {
    size_t n = sequence->length - origin_of(chunking, sequence);
    bool is_padded = chunking->ring.multiple && n > chunking->ring.least;
    return is_padded ? size_round_up(n, chunking->ring.multiple) : n;
}

Chunks chunks_create(Run *run, const Chunking *chunking, const Sequence *sequence,
                     size_t n_rounds) {
    size_t origin = origin_of(chunking, sequence);
    Chunks chunks = {*chunking,
                     {origin, sequence->length - origin},
                     n_rounds,
                     size_div_up(chunks_padded_length(chunking, sequence), chunking->length)};
    if (chunks.n_per_round <= 1) {
        chunks.n_rounds = 1;
        chunks.chunking.n_before = chunks.chunking.n_after = 0;
    }
    size_t n = chunks.n_rounds * chunks.tokens.count;
    chunks.members = arena_alloc(&run->scratch, n, sizeof(int32_t));
    chunks.chunk_of = arena_alloc(&run->scratch, n, sizeof(int32_t));
    return chunks;
}

enum { DIGIT_BITS = 8, N_DIGITS = 1 << DIGIT_BITS };

static size_t digit_of(View buckets, int32_t token, unsigned shift) {
    return (size_t)*view_row(buckets, (size_t)token) >> shift & (N_DIGITS - 1);
}

/* A stable radix sort of 0 to n - 1 by a column of buckets, which keeps the whole layer linear. */
static void sort_by_bucket(View buckets, size_t n, int32_t *order, int32_t *spare) {
    size_t all_bits = 0;
    for (size_t i = 0; i < n; i++) {
        order[i] = (int32_t)i;
        all_bits |= buckets.data ? (size_t)*view_row(buckets, i) : 0;
    }
    for (unsigned shift = 0; all_bits >> shift; shift += DIGIT_BITS) {
        size_t starts[N_DIGITS + 1] = {0};
        for (size_t i = 0; i < n; i++)
            starts[digit_of(buckets, order[i], shift) + 1]++;
        for (size_t digit = 1; digit < N_DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < n; i++)
            spare[starts[digit_of(buckets, order[i], shift)]++] = order[i];
        memcpy(order, spare, n * sizeof *order);
    }
}

/* Lists each chunk's tokens in rising order. Until a chunk is full, its last slot is its cursor. */
static void list_members(const Chunks *chunks, const int32_t *chunk_of, int32_t *members) {
    size_t n = chunks->tokens.count, length = chunks->chunking.length;
    for (size_t first = 0; first < n; first += length)
        members[size_min(first + length, n) - 1] = (int32_t)first;
    for (size_t i = 0; i < n; i++) {
        int32_t *cursor = &members[size_min(((size_t)chunk_of[i] + 1) * length, n) - 1];
        int32_t slot = (*cursor)++;
        members[slot] = (int32_t)(chunks->tokens.first + i);
    }
}

void chunks_sort(Chunks *chunks, View buckets) {
    size_t n = chunks->tokens.count;
    for (size_t round = 0; round < chunks->n_rounds; round++) {
        int32_t *members = chunks->members + round * n, *chunk_of = chunks->chunk_of + round * n;
        View column = buckets.data
                          ? view_cols(view_rows(buckets, chunks->tokens.first, n), round, 1)
                          : buckets;
        sort_by_bucket(column, n, members, chunk_of);
        for (size_t slot = 0; slot < n; slot++)
            chunk_of[members[slot]] = (int32_t)(slot / chunks->chunking.length);
        list_members(chunks, chunk_of, members);
    }
}

TokenList chunks_members(const Chunks *chunks, size_t round, size_t chunk) {
    size_t n = chunks->tokens.count, first = size_min(chunk * chunks->chunking.length, n);
    return (TokenList){chunks->members + round * n + first,
                       size_min(chunks->chunking.length, n - first)};
}

size_t chunks_widest_view(const Chunks *chunks) {
    const Chunking *chunking = &chunks->chunking;
    size_t n = chunks->tokens.count;
    size_t widest = (chunking->n_before + 1 + chunking->n_after) * size_min(chunking->length, n);
    return chunking->ring.multiple ? widest : size_min(widest, n);
}

/* From the back, so that it needs no other room. */
void tokens_merge(TokenList *into, TokenList more) {
    size_t n_old = into->count, n_new = more.count;
    into->count += more.count;
    while (n_new > 0) {
        size_t last = n_old + n_new - 1;
        bool takes_old = n_old > 0 && into->items[n_old - 1] > more.items[n_new - 1];
        into->items[last] = takes_old ? into->items[--n_old] : more.items[--n_new];
    }
}

void chunks_add_view(const Chunks *chunks, size_t round, size_t chunk, TokenList *view) {
    const Chunking *chunking = &chunks->chunking;
    size_t n = chunks->n_per_round, n_in_ring = chunks->n_rounds * n;
    for (size_t i = 0; i <= chunking->n_before + chunking->n_after; i++) {
        size_t beside = chunk + i - chunking->n_before; /* wraps to a large number before 0 */
        if (chunking->ring.multiple) {
            size_t at = (n_in_ring * CHUNKS_MOST_BESIDE + round * n + beside) % n_in_ring;
            tokens_merge(view, chunks_members(chunks, at / n, at % n));
        } else if (beside < n) {
            tokens_merge(view, chunks_members(chunks, round, beside));
        }
    }
}

static size_t count_below(TokenList tokens, size_t limit) {
    size_t low = 0, high = tokens.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((size_t)tokens.items[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Span tokens_within(TokenList tokens, Span range) {
    size_t first = count_below(tokens, range.first);
    return (Span){first, count_below(tokens, range.first + range.count) - first};
}
