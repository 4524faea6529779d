#include "core/ops/arrange.h"

#include "core/ops/tape.h"

static void derive_concatenate(Run *run, void *saved, View dy) {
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
    return tape_record(run, y, derive_concatenate, (View[]){a, b}, 2 * sizeof(View));
}

static void derive_reshape(Run *run, void *saved, View dy) {
    const View *x = saved;
    tape_add(run, *x, view_of(dy.data, x->n_rows, x->n_cols));
}

View op_reshape(Run *run, View x, size_t n_cols) {
    if (!run_ok(run))
        return (View){0};
    View y = view_of(x.data, x.n_rows * x.n_cols / n_cols, n_cols);
    return tape_record(run, y, derive_reshape, &x, sizeof x);
}
