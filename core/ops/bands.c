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

/* The queries from `first` to the end of their segment, or else of their sequence. */
static Span rest_of_segment(const Attention *in, size_t sequence, size_t first) {
    if (!in->mask->segments.origins)
        return (Span){first, in->queries->sequences[sequence].length - first};
    size_t own = attention_own_key(in, sequence, first);
    Span segment = segments_around(&in->mask->segments, &in->keys->sequences[sequence], own);
    return (Span){first, segment.first + segment.count - own};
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
    size_t segment_length = in->mask->segments.rule.length;
    /* Each segment may add a short band, and a sequence has padding and two part segments. */
    size_t n_most = queries->n_tokens / BAND_QUERIES + 3 * queries->n_sequences +
                    (segment_length ? queries->n_tokens / segment_length : 0);
    Bands bands = {ARENA_NEW(&run->scratch, Band, n_most)};
    for (size_t b = 0; bands.items && b < queries->n_sequences; b++) {
        for (size_t first = 0; first < queries->sequences[b].length;) {
            Span segment = rest_of_segment(in, b, first);
            add_bands(&bands, in, b, segment);
            first += segment.count;
        }
    }
    bands.largest_tile = size_round_up(bands.largest_tile, FLOATS_PER_CACHE_LINE);
    return bands;
}
