#include "core/tasks/record.h"

#include <string.h>

#include "core/ops/op.h"

typedef struct {
    Hook hook;
    Recording recording;
} Recorder;

static size_t count_heads(const Recording *recording) {
    return recording->n_heads ? indices_count(recording->heads, recording->n_value_heads) : 1;
}

static size_t count_positions(const Recording *recording) {
    return recording->merging ? 1 : positions_count(recording->positions, recording->layout);
}

static size_t count_features(const Recording *recording) {
    return indices_count(recording->features, recording->width);
}

Shape record_shape(const Recording *recording, size_t n_slots) {
    Shape shape = {0};
    if (n_slots > 0)
        shape.dims[shape.rank++] = n_slots;
    shape.dims[shape.rank++] = recording->layout->n_sequences;
    if (recording->n_heads > 0)
        shape.dims[shape.rank++] = count_heads(recording);
    shape.dims[shape.rank++] = count_positions(recording);
    shape.dims[shape.rank++] = count_features(recording);
    return shape;
}

/* The slot, as one line for each row, head and position. */
static View lines_of(const Recording *recording) {
    size_t n = recording->layout->n_sequences * count_heads(recording) * count_positions(recording);
    size_t width = count_features(recording);
    return view_of((float *)recording->result->data + recording->slot * n * width, n, width);
}

/* With grouped keys, choosing a query head chooses the key head that it reads. */
static size_t chosen_head(const Recording *recording, size_t i) {
    if (!recording->n_heads || !recording->heads.count)
        return i;
    return indices_at(recording->heads, i, recording->n_heads) /
           (recording->n_heads / recording->n_value_heads);
}

typedef struct {
    const Recording *recording;
    View x, lines;
} Copy;

static void copy_view_line(void *context, size_t line) {
    const Copy *copy = context;
    const Recording *recording = copy->recording;
    size_t n_positions = count_positions(recording), n_heads = count_heads(recording),
           width = recording->width;
    const Sequence *sequence = &recording->layout->sequences[line / n_positions / n_heads];
    size_t at = positions_pick(recording->positions, line % n_positions, sequence);
    size_t head = chosen_head(recording, line / n_positions % n_heads);
    if (at >= sequence->length)
        return;
    const float *values = view_row(copy->x, sequence->first + at) + head * width;
    void *to = view_row(copy->lines, line);
    if (recording->result->element == ELEMENT_INDEX)
        for (size_t j = 0; j < copy->lines.n_cols; j++)
            ((int32_t *)to)[j] = (int32_t)values[indices_at(recording->features, j, width)];
    else if (recording->features.count)
        features_pick(recording->features, values, width, to);
    else
        memcpy(to, values, width * sizeof *values);
}

/* One column of a sequence, over the chosen real tokens. With none, it is 0 at position -1. */
typedef struct {
    float mean, max;
    int32_t max_position;
} Summary;

static Summary summarise(const Recording *recording, View x, const Sequence *sequence,
                         size_t column) {
    Summary summary = {.max_position = -1};
    double sum = 0;
    size_t n_real = 0;
    for (size_t i = 0; i < positions_count(recording->positions, recording->layout); i++) {
        size_t at = positions_pick(recording->positions, i, sequence);
        if (at >= sequence->length ||
            (recording->is_padding && recording->is_padding[sequence->first + at]))
            continue;
        float value = view_row(x, sequence->first + at)[column];
        if (n_real++ == 0 || is_new_maximum(summary.max, value))
            summary = (Summary){.max = value, .max_position = (int32_t)at};
        sum += value;
    }
    summary.mean = n_real ? (float)(sum / (double)n_real) : 0;
    return summary;
}

static void merge_positions(void *context, size_t cell) {
    const Copy *copy = context;
    const Recording *recording = copy->recording;
    size_t n_features = copy->lines.n_cols, n_heads = count_heads(recording);
    size_t line = cell / n_features, head = chosen_head(recording, line % n_heads);
    size_t feature = indices_at(recording->features, cell % n_features, recording->width);
    Summary summary = summarise(recording, copy->x, &recording->layout->sequences[line / n_heads],
                                head * recording->width + feature);
    copy->lines.data[cell] = recording->merging == MERGE_MEAN ? summary.mean : summary.max;
    if (recording->max_positions) {
        int32_t *positions = recording->max_positions->data;
        positions[recording->slot * copy->lines.n_rows * n_features + cell] = summary.max_position;
    }
}

void record_view(Run *run, const Recording *recording, View x) {
    enum { COST_PER_VALUE = 20 };   /* the result's pages are touched for the first time */
    enum { COST_PER_MERGED = 200 }; /* each is in a cache line of its own */
    if (!run_ok(run))
        return;
    Copy copy = {recording, x, lines_of(recording)};
    size_t n_lines = copy.lines.n_rows, width = copy.lines.n_cols;
    if (recording->merging)
        op_each_row(run, n_lines * width, recording->layout->longest * COST_PER_MERGED,
                    merge_positions, &copy);
    else
        op_each_row(run, n_lines, width * COST_PER_VALUE, copy_view_line, &copy);
}

/* Where position 0 of a row's list is, in `ranks`. */
static size_t rank_origin(const Recording *recording, size_t row) {
    return (2 * (recording->positions.of_row ? row : 0) + 1) * recording->layout->longest;
}

void record_index_positions(Run *run, Recording *recording) {
    Positions positions = recording->positions;
    if (!positions.list.count || recording->ranks)
        return;
    size_t n_lists = positions.of_row ? recording->layout->n_sequences : 1;
    size_t *ranks = ARENA_NEW(&run->kept, size_t, n_lists * 2 * recording->layout->longest);
    for (size_t row = 0; ranks && row < n_lists; row++) {
        Indices list = positions.of_row ? positions.of_row[row] : positions.list;
        for (size_t i = 0; i < list.count; i++)
            (ranks + rank_origin(recording, row))[list.items[i]] = i + 1;
    }
    recording->ranks = ranks;
}

/* A query may be chosen twice: from the row's start, and from its last real token. */
static size_t find_lines(const Recording *recording, const Sequence *sequence, size_t query,
                         size_t found[2]) {
    size_t n = 0, end = sequence->length - sequence->n_trailing;
    const size_t *ranks =
        recording->ranks ? recording->ranks + rank_origin(recording, sequence->row) : NULL;
    if (query >= sequence->length) /* the result leaves the last queries out */
        return 0;
    if (!ranks || ranks[query])
        found[n++] = ranks ? ranks[query] - 1 : query;
    if (ranks && query < end && ranks[-(ptrdiff_t)(end - query)])
        found[n++] = ranks[-(ptrdiff_t)(end - query)] - 1;
    return n;
}

void record_each_line(const Recording *recording, const Tile *tile, LineTaker *take,
                      const void *context) {
    const Sequence *sequence = &recording->layout->sequences[tile->sequence];
    size_t n_heads = count_heads(recording), n_positions = count_positions(recording);
    for (size_t h = 0; h < n_heads; h++) {
        if (chosen_head(recording, h) != tile->head)
            continue;
        for (size_t i = 0; i < tile->queries.count; i++) {
            size_t found[2], n = find_lines(recording, sequence, tile->queries.first + i, found);
            for (size_t k = 0; k < n; k++)
                take(context, tile, view_row(tile->values, i),
                     (tile->sequence * n_heads + h) * n_positions + found[k]);
        }
    }
}

static void copy_line(const void *context, const Tile *tile, const float *values, size_t line) {
    const Recording *recording = context;
    tile_spread(tile, values, recording->hidden, view_row(lines_of(recording), line));
}

static void read_view(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)layout;
    record_view(run, &((const Recorder *)hook)->recording, x);
}

static void read_tile(const Hook *hook, const Tile *tile) {
    const Recording *recording = &((const Recorder *)hook)->recording;
    record_each_line(recording, tile, copy_line, recording);
}

Hook *record_view_hook(Run *run, const Recording *recording) {
    return arena_copy(&run->kept, &(Recorder){{.read = read_view}, *recording}, sizeof(Recorder));
}

Hook *record_gradient_hook(Run *run, const Recording *recording) {
    Recorder recorder = {{.backward = read_view}, *recording};
    return arena_copy(&run->kept, &recorder, sizeof recorder);
}

Hook *record_tile_hook(Run *run, const Recording *recording) {
    Recorder recorder = {{.read_tile = read_tile}, *recording};
    record_index_positions(run, &recorder.recording);
    return arena_copy(&run->kept, &recorder, sizeof recorder);
}
