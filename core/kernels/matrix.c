/* Cuts the work on a matrix into units and shares them out. The table does the arithmetic. */
#include "core/kernels/matrix.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/int8.h"

enum {
    PACK_ROWS = 64,         /* a task's share of packing: it is checked while still in cache */
    UNIT_COST = 256 * 1024, /* multiply-adds that repay handing a unit to another thread */
    FETCH_COST = 8,         /* fetching a weight takes as long as this many multiply-adds */
    LONG_RUN = 1024 * 1024, /* bytes of weights: longer gains nothing, and delays a hand-over */
    MAX_QUEUES = 64,
};

static const MatrixKernels *kernels_of(const Matrix *matrix) {
    return matrix->dtype == DTYPE_INT8 ? kernels.int8 : kernels.products->matrices[matrix->dtype];
}

size_t matrix_row_size(const Matrix *matrix) {
    return matrix->dtype == DTYPE_INT8 ? size_mul(size_div_up(matrix->n_in, BLOCK), BLOCK_BYTES)
                                       : size_mul(matrix->n_in, dtype_size(matrix->dtype));
}

size_t matrix_quantized_width(size_t n) {
    return size_div_up(n, BLOCK) * (sizeof(InputBlock) / sizeof(float));
}

size_t matrix_size(const Matrix *matrix) {
    size_t n_stored = size_round_up(matrix->n_out, kernels_of(matrix)->panel_width);
    return size_mul(n_stored, matrix_row_size(matrix));
}

void values_gather(DType dtype, const char *from, size_t stride, char *to, size_t n) {
    if (dtype_size(dtype) == 4)
        for (size_t i = 0; i < n; i++)
            memcpy(to + i * 4, from + i * stride * 4, 4);
    else
        for (size_t i = 0; i < n; i++)
            memcpy(to + i * 2, from + i * stride * 2, 2);
}

static WeightBlock block_at(const Matrix *matrix, size_t out, size_t in) {
    size_t width = kernels_of(matrix)->panel_width;
    char *panel = matrix_part(matrix, out - out % width, width).data;
    size_t n_before = width * matrix_row_size(&(Matrix){.n_in = in, .dtype = matrix->dtype});
    return (WeightBlock){panel + n_before, width, out % width, size_min(BLOCK, matrix->n_in - in)};
}

static void read_block(DType dtype, WeightBlock block, float *values) {
    if (dtype == DTYPE_INT8) {
        int8_load(block, values);
        return;
    }
    char stored[BLOCK * sizeof *values];
    values_gather(dtype, block.data + block.out * dtype_size(dtype), block.width, stored,
                  block.n_values);
    kernel_widen(dtype, stored, values, block.n_values);
}

void matrix_row(const Matrix *matrix, size_t out, float *values) {
    for (size_t in = 0; in < matrix->n_in; in += BLOCK)
        read_block(matrix->dtype, block_at(matrix, out, in), values + in);
}

void matrix_pick(const Matrix *from, const int32_t *rows, const Matrix *to) {
    assert(from->dtype == DTYPE_INT8 && to->dtype == DTYPE_INT8 && to->n_in == from->n_in);
    memset(to->data, 0, matrix_size(to));
    for (size_t out = 0; out < to->n_out; out++)
        for (size_t in = 0; in < to->n_in; in += BLOCK)
            int8_copy(block_at(from, (size_t)rows[out], in), block_at(to, out, in));
}

/*
 * Units are dealt into queues, one a thread, which steals from the others once its own is
 * empty. So it reads memory in one long run that prefetching can follow, and still nobody idles.
 */
typedef struct {
    struct {
        _Alignas(64) atomic_size_t next;
        size_t end;
    } queues[MAX_QUEUES];
    size_t n_queues;
    void (*run)(void *context, size_t unit);
    void *context;
} Work;

/* There are as many tasks as units, so each finds one. */
static void run_next_unit(void *context, size_t task, size_t worker) {
    (void)task;
    Work *work = context;
    for (size_t queue = worker % work->n_queues;; queue = (queue + 1) % work->n_queues) {
        size_t end = work->queues[queue].end;
        size_t unit = work->queues[queue].next < end ? work->queues[queue].next++ : end;
        if (unit < end) {
            work->run(work->context, unit);
            return;
        }
    }
}

static size_t count_queues(const Pool *pool, size_t n_units) {
    return size_min(size_min(pool_width(pool), n_units), MAX_QUEUES);
}

static bool ends_queue(size_t unit, size_t n_units, size_t n_queues) {
    size_t next_queue = size_div_up((unit + 1) * n_queues, n_units);
    return n_units * next_queue / n_queues == unit + 1;
}

static void run_units(Pool *pool, size_t n_units, void (*run)(void *, size_t), void *context) {
    Work work;
    work.n_queues = count_queues(pool, n_units);
    work.run = run;
    work.context = context;
    for (size_t i = 0; i < work.n_queues; i++) {
        atomic_init(&work.queues[i].next, n_units * i / work.n_queues);
        work.queues[i].end = n_units * (i + 1) / work.n_queues;
    }
    pool_for(pool, n_units, run_next_unit, &work);
}

typedef struct {
    const Matrix *matrix;
    Strided source;
    atomic_bool is_finite;
} Packing;

static void pack_unit(void *context, size_t unit) {
    Packing *job = context;
    size_t first = unit * PACK_ROWS;
    Matrix part = matrix_part(job->matrix, first, size_min(PACK_ROWS, job->matrix->n_out - first));
    kernels_of(&part)->pack(&part, source_at(job->source, part.dtype, first, 0));
    size_t n = matrix_size(&part) / dtype_size(part.dtype);
    if (!(part.dtype == DTYPE_F32 ? kernels.all_finite(part.data, n)
                                  : plain_all_finite(part.dtype, part.data, n)))
        job->is_finite = false;
}

bool matrix_pack(Pool *pool, Matrix *matrix, const void *source, size_t out_stride,
                 size_t in_stride) {
    assert(out_stride == 1 || in_stride == 1);
    Packing job = {matrix, {source, out_stride, in_stride}, true};
    if (matrix->n_in > 0)
        run_units(pool, size_div_up(matrix->n_out, PACK_ROWS), pack_unit, &job);
    return job.is_finite;
}

typedef struct {
    const Matrix *from, *to;
} Conversion;

static void quantize_unit(void *context, size_t unit) {
    const Conversion *job = context;
    size_t first = unit * PACK_ROWS;
    Matrix part = matrix_part(job->to, first, size_min(PACK_ROWS, job->to->n_out - first));
    memset(part.data, 0, matrix_size(&part)); /* for the outputs that pad the last panel */
    for (size_t in = 0; in < part.n_in; in += BLOCK)
        for (size_t out = first; out < first + part.n_out; out++) {
            float values[BLOCK];
            read_block(job->from->dtype, block_at(job->from, out, in), values);
            int8_store(values, block_at(job->to, out, in));
        }
}

void matrix_quantize(Pool *pool, const Matrix *from, const Matrix *to) {
    assert(to->dtype == DTYPE_INT8 && to->n_in == from->n_in && to->n_out == from->n_out);
    run_units(pool, size_div_up(to->n_out, PACK_ROWS), quantize_unit, &(Conversion){from, to});
}

static void transpose_unit(void *context, size_t unit) {
    const Conversion *job = context;
    size_t first = unit * PACK_ROWS;
    Matrix part = matrix_part(job->to, first, size_min(PACK_ROWS, job->to->n_out - first));
    kernels_of(&part)->transpose(job->from, first, &part);
}

void matrix_transpose(Pool *pool, const Matrix *from, const Matrix *to) {
    assert(to->dtype == from->dtype && to->n_in == from->n_out && to->n_out == from->n_in);
    if (to->n_in > 0)
        run_units(pool, size_div_up(to->n_out, PACK_ROWS), transpose_unit, &(Conversion){from, to});
}

void epilogue_apply(const Epilogue *epilogue, View y) {
    for (size_t row = 0; row < y.n_rows; row++) {
        float *values = view_row(y, row);
        if (epilogue->bias)
            kernels.add(values, epilogue->bias, values, y.n_cols);
        kernels.activate(epilogue->activation, values, values, y.n_cols);
        if (epilogue->residual.data)
            kernels.add(values, view_row(epilogue->residual, row), values, y.n_cols);
    }
}

typedef struct {
    const Matrix *matrix;
    View x, y;
    const Epilogue *epilogue;
    size_t unit_rows, unit_cols, n_across;
    size_t n_units, n_queues;
} Product;

static void apply_unit(void *context, size_t unit) {
    const Product *job = context;
    size_t row = unit / job->n_across * job->unit_rows, col = unit % job->n_across * job->unit_cols;
    size_t n_rows = size_min(job->unit_rows, job->y.n_rows - row);
    Matrix part = matrix_part(job->matrix, col, size_min(job->unit_cols, job->y.n_cols - col));
    Epilogue epilogue = epilogue_at(job->epilogue, row, col);
    /* Fetching another thread's weights would only take bandwidth from both. */
    Matrix next = matrix_part(job->matrix, (unit + 1) % job->n_across * job->unit_cols, 0);
    kernels_of(&part)->apply(&part, view_rows(job->x, row, n_rows), &epilogue,
                             view_cols(view_rows(job->y, row, n_rows), col, part.n_out),
                             ends_queue(unit, job->n_units, job->n_queues) ? NULL : next.data);
}

/* OpenBLAS rounds by the shape of a call, so its units follow from the product's shape alone. */
static size_t choose_unit_cols(const Matrix *matrix, size_t n_rows, size_t n_threads) {
    const MatrixKernels *own = kernels_of(matrix);
    size_t n_cols = size_div_up(UNIT_COST, matrix->n_in * size_max(n_rows, FETCH_COST));
    if (n_rows >= FETCH_COST)
        return size_round_up(n_cols, own->unit_cols);
    if (own->wants_long_runs) {
        size_t n_units = size_round_up(size_div_up(matrix_size(matrix), LONG_RUN), n_threads);
        n_cols = size_max(n_cols, size_div_up(matrix->n_out, n_units));
    }
    return size_round_up(n_cols, own->thin_unit_cols);
}

void matrix_apply(Pool *pool, const Matrix *matrix, View x, const Epilogue *epilogue, View y) {
    if (y.n_rows == 0 || y.n_cols == 0)
        return;
    assert(x.n_cols ==
           (matrix->dtype == DTYPE_INT8 ? matrix_quantized_width(matrix->n_in) : matrix->n_in));
    assert(y.n_cols == matrix->n_out && x.n_rows == y.n_rows);
    Product job = {matrix, x, y, epilogue ? epilogue : &(Epilogue){0}};
    if (matrix->n_in == 0) {
        view_fill(y, 0);
        epilogue_apply(job.epilogue, y);
        return;
    }
    job.unit_rows = size_div_up(y.n_rows, size_div_up(y.n_rows, kernels_of(matrix)->unit_rows));
    job.unit_cols = choose_unit_cols(matrix, job.unit_rows, pool_width(pool));
    job.n_across = size_div_up(y.n_cols, job.unit_cols);
    job.n_units = size_div_up(y.n_rows, job.unit_rows) * job.n_across;
    job.n_queues = count_queues(pool, job.n_units);
    run_units(pool, job.n_units, apply_unit, &job);
}

void matrix_apply_columns(Pool *pool, const Matrix *matrix, View x, const Epilogue *epilogue,
                          View y, size_t first, size_t count) {
    assert(first % MATRIX_CUT == 0 && MATRIX_CUT % kernels_of(matrix)->panel_width == 0);
    Matrix part = matrix_part(matrix, first, count);
    Epilogue own = epilogue_at(epilogue, 0, first);
    matrix_apply(pool, &part, x, &own, view_cols(y, first, count));
}
