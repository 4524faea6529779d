#include "core/ops/bands.h"

#include "core/base/size.h"

/* Enough queries to repay packing the keys; few enough to skip most of what a mask hides. */
enum { BAND_QUERIES = 96 };
enum { FLOATS_PER_CACHE_LINE = 16 };

/* The smallest range that holds every query's reach. */
static Span reach_of(const Attention *in, size_t sequence, Span queries) {
    size_t first = SIZE_MAX, end = 0;
    for (size_t i = 0; i < queries.count; i++) {
        Span reach = mask_reach(in->mask, attention_query(in, sequence, 0, queries.first + i));
        if (reach.count > 0) {
            first = size_min(first, reach.first);
            end = size_max(end, reach.first + reach.count);
        }
    }
    return end > 0 ? (Span){first, end - first} : (Span){0, 0};
}

/* Short chunks share a band. */
static size_t chunks_per_stretch(const Chunking *chunks) {
    return size_max(1, BAND_QUERIES / chunks->length);
}

/* Of a whole stretch; 0 if only a sequence's end ends one. */
static size_t stretch_length(const Mask *mask) {
    if (mask->segments.origins || !mask->chunks.length)
        return mask->segments.rule.length;
    return chunks_per_stretch(&mask->chunks) * mask->chunks.length;
}

/*
 * The queries from `first` to the end of their stretch: their segment, their chunks, or else their
 * sequence. A band that went on would multiply keys that most of its queries cannot see.
 */
static Span rest_of_stretch(const Attention *in, size_t sequence, size_t first) {
    const Mask *mask = in->mask;
    const Sequence *keys = &in->keys->sequences[sequence];
    size_t own = attention_own_key(in, sequence, first);
    size_t count = in->queries->sequences[sequence].length - first;
    if (mask->segments.origins) {
        Span segment = segments_around(&mask->segments, keys, own);
        count = segment.first + segment.count - own;
    } else if (mask->chunks.length) {
        size_t end = chunks_end(&mask->chunks, keys, own, chunks_per_stretch(&mask->chunks));
        count = size_min(count, end - own);
    }
    return (Span){first, count};
}

/* Cuts the queries into bands of about one size. */
static void add_bands(Bands *bands, const Attention *in, size_t sequence, Span queries) {
    size_t length = queries.count, n = size_div_up(length, BAND_QUERIES);
    for (size_t i = 0; i < n; i++) {
        Span span = {queries.first + length * i / n, length * (i + 1) / n - length * i / n};
        Band band = {sequence, span, reach_of(in, sequence, span)};
        bands->items[bands->count++] = band;
        /* Each query meets one distance that the one before it does not. */
        size_t n_cols = band.keys.count + (in->relative.queries.data ? span.count : 0);
        bands->largest_tile = size_max(bands->largest_tile, span.count * n_cols);
    }
}

Bands bands_plan(Run *run, const Attention *in) {
    const Layout *queries = in->queries;
    size_t length = stretch_length(in->mask);
    /* Each stretch may add a short band, and a sequence has padding and two part stretches. */
    size_t n_most = queries->n_tokens / BAND_QUERIES + 3 * queries->n_sequences +
                    (length ? queries->n_tokens / length : 0);
    Bands bands = {ARENA_NEW(&run->scratch, Band, n_most)};
    for (size_t b = 0; bands.items && b < queries->n_sequences; b++) {
        for (size_t first = 0; first < queries->sequences[b].length;) {
            Span stretch = rest_of_stretch(in, b, first);
            add_bands(&bands, in, b, stretch);
            first += stretch.count;
        }
    }
    bands.largest_tile = size_round_up(bands.largest_tile, FLOATS_PER_CACHE_LINE);
    return bands;
}
