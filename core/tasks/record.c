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
    return indices_count(recording->positions, recording->layout->longest);
}

Shape record_shape(const Recording *recording, size_t n_slots) {
    Shape shape = {0};
    if (n_slots > 0)
        shape.dims[shape.rank++] = n_slots;
    shape.dims[shape.rank++] = recording->layout->n_sequences;
    if (recording->n_heads > 0)
        shape.dims[shape.rank++] = count_heads(recording);
    shape.dims[shape.rank++] = count_positions(recording);
    shape.dims[shape.rank++] = recording->width;
    return shape;
}

/* The slot, as one line for each row, head and position. */
static View lines_of(const Recording *recording) {
    size_t n = recording->layout->n_sequences * count_heads(recording) * count_positions(recording);
    return view_of((float *)recording->result->data + recording->slot * n * recording->width, n,
                   recording->width);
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
    size_t at = positions_at(recording->positions, line % n_positions, sequence);
    size_t head = chosen_head(recording, line / n_positions % n_heads);
    if (at >= sequence->length)
        return;
    const float *values = view_row(copy->x, sequence->first + at) + head * width;
    void *to = view_row(copy->lines, line);
    if (recording->result->element == ELEMENT_FLOAT)
        memcpy(to, values, width * sizeof *values);
    else
        for (size_t j = 0; j < width; j++)
            ((int32_t *)to)[j] = (int32_t)values[j];
}

void record_view(Run *run, const Recording *recording, View x) {
    enum { COST_PER_VALUE = 20 }; /* the result's pages are touched for the first time */
    if (!run_ok(run))
        return;
    Copy copy = {recording, x, lines_of(recording)};
    op_each_row(run, copy.lines.n_rows, recording->width * COST_PER_VALUE, copy_view_line, &copy);
}

void record_index_positions(Run *run, Recording *recording) {
    Indices positions = recording->positions;
    size_t longest = recording->layout->longest;
    if (!positions.count || recording->ranks)
        return;
    size_t *table = ARENA_NEW(&run->kept, size_t, 2 * longest);
    if (!table)
        return;
    size_t *ranks = table + longest;
    for (size_t i = 0; i < positions.count; i++)
        ranks[positions.items[i]] = i + 1;
    recording->ranks = ranks;
}

/* A query may be chosen twice: from the row's start, and from its last real token. */
static size_t find_lines(const Recording *recording, const Sequence *sequence, size_t query,
                         size_t found[2]) {
    size_t n = 0, end = sequence->length - sequence->n_trailing;
    const size_t *ranks = recording->ranks;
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
