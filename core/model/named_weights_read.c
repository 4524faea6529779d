/*
 * Copies a named weight out of the model. A packed matrix can be read only by rows, so the chosen
 * rows are read some at a time, and the chosen columns of each are sent to their places.
 */
#include "core/base/size.h"
#include "core/model/adaptive.h"
#include "core/model/named_weights.h"

enum { ROWS_PER_ROUND = 256 };

Shape named_weight_shape(const NamedWeight *weight, const WeightChoice *choice) {
    Shape shape = {weight->rank};
    for (size_t i = 0; i < weight->rank; i++)
        shape.dims[i] = indices_count(choice->along[weight->axes[i].kind], weight->axes[i].size);
    return shape;
}

/* The row or column of the i-th choice. Choosing a query head chooses the key head that it reads.
 */
static size_t source_of(const WeightAxis *axis, Indices chosen, size_t i) {
    size_t n_sharing = chosen.count ? axis->n_choices / axis->size : 1;
    return axis->first + indices_at(chosen, i, axis->n_choices) / n_sharing * axis->step;
}

/* Some rows of a matrix, or columns. A value's offset in the result is its row's plus its column's.
 */
typedef struct {
    int32_t *sources;
    size_t *offsets;
    size_t count;
} Lines;

static Lines choose_lines(Run *run, const NamedWeight *weight, const WeightChoice *choice,
                          bool are_rows) {
    Shape shape = named_weight_shape(weight, choice);
    size_t count = 1;
    for (size_t a = 0; a < shape.rank; a++)
        count *= weight->axes[a].is_of_rows == are_rows ? shape.dims[a] : 1;
    Lines lines = {ARENA_NEW(&run->scratch, int32_t, count),
                   ARENA_NEW(&run->scratch, size_t, count), count};
    for (size_t line = 0; line < count && run_continue_at(run, line); line++) {
        /* A line's number has a digit for each of its axes. */
        for (size_t a = shape.rank, rest = line, stride = 1; a-- > 0; stride *= shape.dims[a]) {
            const WeightAxis *axis = &weight->axes[a];
            if (axis->is_of_rows != are_rows)
                continue;
            size_t i = rest % shape.dims[a];
            lines.sources[line] += (int32_t)source_of(axis, choice->along[axis->kind], i);
            lines.offsets[line] += i * stride;
            rest /= shape.dims[a];
        }
    }
    return lines;
}

/* (n, the columns of the model's own matrix). */
static View read_rows(Run *run, const Model *model, const NamedWeight *weight, const int32_t *rows,
                      size_t n) {
    if (weight->matrix)
        return op_embed(run, weight->matrix, rows, n, 0);
    if (weight->vector)
        return (View){(float *)weight->vector, 1};
    if (weight->role == ROLE_EMBEDDING)
        return adaptive_embed(run, model, rows, n);
    if (weight->role == ROLE_CLUSTER_GATES)
        return adaptive_gate_vectors(run, model, rows, n);
    return weight->rank == 1 ? adaptive_output_bias(run, model)
                             : adaptive_output_vectors(run, model, rows, n);
}

void named_weight_read(Run *run, const Model *model, const NamedWeight *weight,
                       const WeightChoice *choice, float *values) {
    ArenaMark start = arena_mark(&run->scratch);
    Lines rows = choose_lines(run, weight, choice, true);
    Lines columns = choose_lines(run, weight, choice, false);
    ArenaMark mark = arena_mark(&run->scratch);
    for (size_t first = 0; first < rows.count && run_continue(run); first += ROWS_PER_ROUND) {
        size_t n = size_min(ROWS_PER_ROUND, rows.count - first);
        View some = read_rows(run, model, weight, rows.sources + first, n);
        for (size_t i = 0; i < n && run_ok(run); i++) {
            const float *from = view_row(some, i);
            float *to = values + rows.offsets[first + i];
            for (size_t j = 0; j < columns.count; j++)
                to[columns.offsets[j]] = weight->scale * from[columns.sources[j]];
        }
        arena_release(&run->scratch, mark);
    }
    arena_release(&run->scratch, start);
}
