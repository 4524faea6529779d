#include "core/ops/relative.h"

#include <string.h>

#include "core/base/size.h"

static ptrdiff_t clamp(ptrdiff_t value, ptrdiff_t least, ptrdiff_t most) {
    return value < least ? least : value > most ? most : value;
}

Relative relative_distances(Run *run, Segmenting rule, bool looks_ahead, size_t n_keys,
                            Sinusoid sinusoid, size_t max_distance, size_t d_model) {
    size_t n_segment = rule.length ? size_min(rule.length, n_keys) : n_keys;
    size_t n_seen = size_min(rule.memory_length + (rule.slides ? 0 : n_segment), n_keys);
    size_t n_behind = size_max(n_seen, 1) - 1, n = n_behind + (looks_ahead ? n_segment : 1);
    ptrdiff_t most = max_distance ? (ptrdiff_t)max_distance : INT32_MAX;
    int32_t *distances = ARENA_NEW(&run->scratch, int32_t, n);
    for (size_t i = 0; distances && i < n; i++)
        distances[i] = (int32_t)clamp((ptrdiff_t)n_behind - (ptrdiff_t)i, -most, most);
    return (Relative){.keys = op_sinusoid(run, sinusoid, distances, n, d_model), n_behind};
}

Shift relative_shift(const Relative *relative, const Origin *origin, const Tile *tile, size_t own) {
    ptrdiff_t n_rows = (ptrdiff_t)relative->keys.n_rows;
    ptrdiff_t row0 = (ptrdiff_t)relative->n_behind - origin_place(origin, own);
    /* The last query is the furthest from the first key, and the first is the nearest the last. */
    ptrdiff_t first =
        row0 - (ptrdiff_t)(tile->queries.count - 1) + origin_place(origin, tile->keys.first);
    ptrdiff_t end = row0 + origin_place(origin, tile->keys.first + tile->keys.count - 1) + 1;
    first = clamp(first, 0, n_rows);
    end = clamp(end, first, n_rows);
    return (Shift){origin, tile->keys, {(size_t)first, (size_t)(end - first)}, row0 - first};
}

/* Neighbouring columns of one line, in both of its forms. */
typedef struct {
    size_t by_distance, by_key, count;
} Stretch;

/* Padding may lie between the memory and the tokens, so each is a stretch of its own. */
static Stretch stretch_of(const Shift *shift, size_t line, bool is_memory) {
    const Origin *origin = shift->origin;
    size_t first = size_max(shift->keys.first, is_memory ? 0 : origin->first_token);
    size_t end = size_min(shift->keys.first + shift->keys.count,
                          is_memory ? origin->memory.first + origin->memory.count : SIZE_MAX);
    if (first >= end)
        return (Stretch){0};
    /* A key whose distance has no column is out of this query's reach. */
    ptrdiff_t column = shift->column0 - (ptrdiff_t)line + origin_place(origin, first);
    ptrdiff_t n_columns = (ptrdiff_t)shift->distances.count;
    ptrdiff_t from = clamp(column, 0, n_columns);
    ptrdiff_t to = clamp(column + (ptrdiff_t)(end - first), 0, n_columns);
    if (from == to)
        return (Stretch){0};
    return (Stretch){(size_t)from, first - shift->keys.first + (size_t)(from - column),
                     (size_t)(to - from)};
}

void relative_add(const Shift *shift, View by_distance, View by_key) {
    for (size_t i = 0; i < by_key.n_rows; i++) {
        for (int is_memory = 0; is_memory < 2; is_memory++) {
            Stretch stretch = stretch_of(shift, i, is_memory);
            float *scores = view_row(by_key, i) + stretch.by_key;
            kernel_add(scores, view_row(by_distance, i) + stretch.by_distance, scores,
                       stretch.count);
        }
    }
}

void relative_collect(const Shift *shift, View by_distance, View by_key) {
    for (size_t i = 0; i < by_key.n_rows; i++) {
        memset(view_row(by_distance, i), 0, by_distance.n_cols * sizeof(float));
        for (int is_memory = 0; is_memory < 2; is_memory++) {
            Stretch stretch = stretch_of(shift, i, is_memory);
            memcpy(view_row(by_distance, i) + stretch.by_distance,
                   view_row(by_key, i) + stretch.by_key, stretch.count * sizeof(float));
        }
    }
}
