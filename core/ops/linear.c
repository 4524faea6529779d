#include "core/ops/linear.h"

#include "core/base/size.h"
#include "core/ops/lockstep.h"
#include "core/ops/pointwise.h"
#include "core/ops/tape.h"

/* Rows that are taken at a time: enough that reading the weights again costs little. */
enum { ROWS_PER_ROUND = 576 };

/*
 * Multiply-adds between two looks at the clock, about a core's turn. Fetching the weights makes
 * fewer rows take as long as LEAST_ROWS.
 */
enum { WORK_PER_TURN = 1 << 30, LEAST_ROWS = 8 };

/* A value's cost, in op_parallel's multiply-adds. */
enum { QUANTIZE_COST = 16 };

static void quantize_row(void *context, size_t row) {
    const View *views = context;
    kernels.quantize(view_row(views[0], row), views[0].n_cols, view_row(views[1], row));
}

/* x as the matrix's product reads it. */
static View input_for(Run *run, const Matrix *matrix, View x) {
    if (matrix->dtype != DTYPE_INT8)
        return x;
    View quantized = op_result(run, x.n_rows, matrix_quantized_width(x.n_cols));
    op_each_row(run, x.n_rows, x.n_cols * QUANTIZE_COST, quantize_row, (View[]){x, quantized});
    return quantized;
}

/* A large matrix, such as a vocabulary's, is taken some outputs at a time. */
static void multiply_in_turns(Run *run, const Matrix *matrix, View x, Epilogue epilogue, View y) {
    size_t per_output = size_max(y.n_rows, LEAST_ROWS) * size_max(matrix->n_in, 1);
    size_t step = size_round_up(size_div_up(WORK_PER_TURN, per_output), MATRIX_CUT);
    for (size_t first = 0; first < y.n_cols && run_continue(run); first += step)
        matrix_apply_columns(run->options.pool, matrix, x, &epilogue, y, first,
                             size_min(step, y.n_cols - first));
}

static void multiply(Run *run, const Matrix *matrix, View x, Epilogue epilogue, View y) {
    size_t n_rounds = size_div_up(y.n_rows, ROWS_PER_ROUND);
    for (size_t i = 0; i < n_rounds && run_continue(run); i++) {
        size_t first = y.n_rows * i / n_rounds, count = y.n_rows * (i + 1) / n_rounds - first;
        Epilogue part = epilogue;
        if (epilogue.residual.data)
            part.residual = view_rows(epilogue.residual, first, count);
        ArenaMark mark = arena_mark(&run->scratch);
        View input = input_for(run, matrix, view_rows(x, first, count));
        multiply_in_turns(run, matrix, input, part, view_rows(y, first, count));
        arena_release(&run->scratch, mark);
    }
}

typedef struct {
    Linear linear;
    View x, residual;
} Saved;

/* Outputs whose parameters' gradients one task sums, over all rows and in their order. */
enum { OUTPUTS_PER_TASK = 64 };

typedef struct {
    View x, dy, ones;
    float *d_weight, *d_bias; /* either may be NULL */
} Learning;

static void learn_outputs(void *context, size_t task, size_t worker) {
    (void)worker;
    const Learning *job = context;
    size_t first = task * OUTPUTS_PER_TASK, n_in = job->x.n_cols;
    View dy = view_cols(job->dy, first, size_min(OUTPUTS_PER_TASK, job->dy.n_cols - first));
    if (job->d_weight)
        kernel_add_outer_products(dy, job->x,
                                  view_of(job->d_weight + first * n_in, dy.n_cols, n_in));
    if (job->d_bias)
        kernel_add_product(job->ones, dy, view_of(job->d_bias + first, 1, dy.n_cols));
}

/* dW += dy^T x, and db += the sum of dy's rows. */
static void learn(Run *run, const Linear *linear, View x, View dy) {
    Learning job = {x, dy, op_result(run, 1, dy.n_rows), tape_learned(run, linear->weight.data),
                    tape_learned(run, linear->bias)};
    view_fill(job.ones, 1);
    if (job.d_weight || job.d_bias)
        op_parallel(run, size_div_up(dy.n_cols, OUTPUTS_PER_TASK),
                    OUTPUTS_PER_TASK * x.n_rows * x.n_cols, learn_outputs, &job);
}

/* dx = dy W. Packing W^T anew takes as long as a few rows do, and keeps no second copy of it. */
static void linear_backward(Run *run, void *context, View dy) {
    const Saved *saved = context;
    const Matrix *weight = &saved->linear.weight;
    if (weight->dtype == DTYPE_INT8) { /* rounding is flat wherever it has a slope at all */
        run_invalid(run, "unsupported_result", NULL,
                    "There are no gradients under --quantize int8.");
        return;
    }
    learn(run, &saved->linear, saved->x, dy);
    View dx = tape_room(run, saved->x);
    Matrix transposed = {weight->n_in, weight->n_out, weight->dtype};
    if (dx.data && (transposed.data = arena_alloc(&run->scratch, matrix_size(&transposed), 1))) {
        matrix_transpose(run->options.pool, weight, &transposed);
        multiply(run, &transposed, dy, (Epilogue){0}, dx);
        tape_give(run, saved->x, dx);
    }
    tape_give(run, saved->residual, dy);
}

/* The rest of the epilogue, after a product that was shared with other runs. */
static void finish(View sums, Activation activation, View residual, View y) {
    for (size_t i = 0; i < y.n_rows; i++) {
        kernels.activate(activation, view_row(sums, i), view_row(y, i), y.n_cols);
        if (residual.data)
            kernels.add(view_row(y, i), view_row(residual, i), view_row(y, i), y.n_cols);
    }
}

static View project(Run *run, const Linear *linear, View x, Activation activation, View residual) {
    View y = op_result(run, x.n_rows, linear->weight.n_out);
    View sums = lockstep_multiply(run, linear, x);
    if (sums.data)
        finish(sums, activation, residual, y);
    else
        multiply(run, &linear->weight, x, (Epilogue){linear->bias, activation, residual}, y);
    return tape_record(run, y, linear_backward, &(Saved){*linear, x, residual}, sizeof(Saved));
}

View op_linear(Run *run, const Linear *linear, View x) {
    return project(run, linear, x, ACTIVATION_NONE, (View){0});
}

View op_linear_fused(Run *run, const Linear *linear, View x, Activation activation, View residual) {
    if (!run->tape || activation == ACTIVATION_NONE)
        return project(run, linear, x, activation, residual);
    View y =
        op_activate(run, op_linear(run, linear, x), activation); /* its slope needs its input */
    return residual.data ? op_add(run, y, residual) : y;
}

Linear linear_from(Run *run, View weight, float *bias) {
    Linear linear = {{.n_out = weight.n_rows, .n_in = weight.n_cols, .dtype = DTYPE_F32}, bias};
    linear.weight.data = arena_alloc(&run->scratch, matrix_size(&linear.weight), 1);
    if (linear.weight.data)
        matrix_pack(run->options.pool, &linear.weight, weight.data, weight.stride, 1);
    return linear;
}

Linear linear_pick(Run *run, const Linear *linear, const int32_t *outputs, size_t n) {
    float *bias = linear->bias ? op_result(run, 1, n).data : NULL;
    for (size_t i = 0; bias && i < n; i++)
        bias[i] = linear->bias[outputs[i]];
    if (linear->weight.dtype != DTYPE_INT8)
        return linear_from(run, op_embed(run, &linear->weight, outputs, n, 0), bias);
    Linear some = {{.n_out = n, .n_in = linear->weight.n_in, .dtype = DTYPE_INT8}, bias};
    some.weight.data = arena_alloc(&run->scratch, matrix_size(&some.weight), 1);
    if (some.weight.data)
        matrix_pick(&linear->weight, outputs, &some.weight);
    return some;
}

/* A row of a packed table is strided and seldom in the cache. */
enum { COST_PER_VALUE = 150 };

typedef struct {
    const Matrix *table;
    const int32_t *ids;
    size_t offset;
    View y;
} Lookup;

static void embed_row(void *context, size_t i) {
    const Lookup *job = context;
    matrix_row(job->table, (size_t)job->ids[i] + job->offset, view_row(job->y, i));
}

/* On one thread, since an id may repeat. */
static void embed_backward(Run *run, void *saved, View dy) {
    const Lookup *job = saved;
    float *gradient = tape_learned(run, job->table->data);
    for (size_t i = 0; gradient && i < dy.n_rows; i++) {
        float *row = gradient + ((size_t)job->ids[i] + job->offset) * dy.n_cols;
        kernels.add(view_row(dy, i), row, row, dy.n_cols);
    }
}

View op_embed(Run *run, const Matrix *table, const int32_t *ids, size_t n, size_t offset) {
    Lookup job = {table, ids, offset, op_result(run, n, table->n_in)};
    op_each_row(run, n, table->n_in * COST_PER_VALUE, embed_row, &job);
    return tape_learned(run, table->data)
               ? tape_record(run, job.y, embed_backward, &job, sizeof job)
               : job.y;
}
