#include "core/ops/linear.h"

#include "core/base/size.h"

/* Rows between two looks at the clock: enough that reading the weights again costs little. */
enum { ROWS_PER_ROUND = 576 };

View op_linear_fused(Run *run, const Linear *linear, View x, Activation activation, View residual) {
    View y = op_result(run, x.n_rows, linear->weight.n_out);
    size_t n_rounds = size_div_up(y.n_rows, ROWS_PER_ROUND);
    for (size_t i = 0; i < n_rounds && run_continue(run); i++) {
        size_t first = y.n_rows * i / n_rounds, count = y.n_rows * (i + 1) / n_rounds - first;
        Epilogue epilogue = {.bias = linear->bias, .activation = activation};
        if (residual.data)
            epilogue.residual = view_rows(residual, first, count);
        matrix_apply(run->options.pool, &linear->weight, view_rows(x, first, count), &epilogue,
                     view_rows(y, first, count));
    }
    return y;
}

View op_linear(Run *run, const Linear *linear, View x) {
    return op_linear_fused(run, linear, x, ACTIVATION_NONE, (View){0});
}

Linear linear_from(Run *run, View weight, float *bias) {
    Linear linear = {{.n_out = weight.n_rows, .n_in = weight.n_cols, .dtype = DTYPE_F32}, bias};
    linear.weight.data = arena_alloc(&run->scratch, matrix_size(&linear.weight), 1);
    if (linear.weight.data)
        matrix_pack(run->options.pool, &linear.weight, weight.data, weight.stride, 1);
    return linear;
}
