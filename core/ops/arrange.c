#include "core/ops/arrange.h"

#include <string.h>

#include "core/kernels/kernels.h"
#include "core/ops/tape.h"

static void concatenate_backward(Run *run, void *saved, View dy) {
    const View *parts = saved;
    tape_add(run, parts[0], view_cols(dy, 0, parts[0].n_cols));
    tape_add(run, parts[1], view_cols(dy, parts[0].n_cols, parts[1].n_cols));
}

View op_concatenate(Run *run, View a, View b) {
    View y = op_result(run, a.n_rows, a.n_cols + b.n_cols);
    if (!y.data)
        return y;
    op_copy(run, a, view_cols(y, 0, a.n_cols));
    op_copy(run, b, view_cols(y, a.n_cols, b.n_cols));
    return tape_record(run, y, concatenate_backward, (View[]){a, b}, 2 * sizeof(View));
}

static void reshape_backward(Run *run, void *saved, View dy) {
    const View *x = saved;
    tape_add(run, *x, view_of(dy.data, x->n_rows, x->n_cols));
}

View op_reshape(Run *run, View x, size_t n_cols) {
    if (!run_ok(run))
        return (View){0};
    View y = view_of(x.data, x.n_rows * x.n_cols / n_cols, n_cols);
    return tape_record(run, y, reshape_backward, &x, sizeof x);
}

typedef struct {
    View *parts;
    size_t n_parts;
    const size_t *rows;
    View y;
} Join;

/* The part that holds row i of the result, and in *row its index there. */
static size_t find_part(const Join *join, size_t i, size_t *row) {
    size_t part = 0;
    for (*row = join->rows[i]; *row >= join->parts[part].n_rows; part++)
        *row -= join->parts[part].n_rows;
    return part;
}

static void join_row(void *context, size_t i) {
    const Join *join = context;
    size_t row, part = find_part(join, i, &row);
    memcpy(view_row(join->y, i), view_row(join->parts[part], row), join->y.n_cols * sizeof(float));
}

/* On one thread, since a row may repeat. */
static void join_backward(Run *run, void *saved, View dy) {
    const Join *join = saved;
    for (size_t i = 0; i < dy.n_rows; i++) {
        size_t row, part = find_part(join, i, &row);
        float *sum = tape_gradient(run, view_rows(join->parts[part], row, 1)).data;
        if (sum)
            kernels.add(view_row(dy, i), sum, sum, dy.n_cols);
    }
}

View op_join(Run *run, const View *parts, size_t n_parts, const size_t *rows, size_t n_rows) {
    enum { COST_PER_VALUE = 12 };
    Join join = {arena_copy(&run->scratch, parts, n_parts * sizeof *parts), n_parts, rows};
    if (!join.parts)
        return (View){0};
    join.y = op_result(run, n_rows, join.parts[0].n_cols);
    op_each_row(run, n_rows, join.y.n_cols * COST_PER_VALUE, join_row, &join);
    return tape_record(run, join.y, join_backward, &join, sizeof join);
}

View op_gather(Run *run, View x, const size_t *rows, size_t n_rows) {
    return op_join(run, &x, 1, rows, n_rows);
}

typedef struct {
    View x;
    const int32_t *columns;
} Choice;

static void pick_columns_backward(Run *run, void *saved, View dy) {
    const Choice *choice = saved;
    View dx = tape_gradient(run, choice->x);
    for (size_t i = 0; i < dx.n_rows; i++)
        for (size_t j = 0; j < dy.n_cols; j++)
            view_row(dx, i)[choice->columns[j]] += view_row(dy, i)[j];
}

View op_pick_columns(Run *run, View x, const int32_t *columns, size_t n_columns) {
    View y = op_result(run, x.n_rows, n_columns);
    for (size_t i = 0; i < y.n_rows; i++)
        for (size_t j = 0; j < n_columns; j++)
            view_row(y, i)[j] = view_row(x, i)[columns[j]];
    return tape_record(run, y, pick_columns_backward, &(Choice){x, columns}, sizeof(Choice));
}
