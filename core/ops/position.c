#include "core/ops/position.h"

#include <math.h>

#include "core/base/size.h"

/* A value's cost, in op_parallel's multiply-adds. */
enum { TRIGONOMETRY_COST = 800 };

typedef struct {
    const int32_t *positions;
    const double *frequencies;
    bool in_halves;
    View y;
} WaveJob;

enum { PART_WIDTH = 1 << 14 }; /* a row that a request makes wider goes in several tasks */

/* In double: at position 10,000 a float32 angle is already off by 1e-3. */
static void sinusoid_part(void *context, size_t part) {
    const WaveJob *job = context;
    size_t d = job->y.n_cols, n_sines = size_div_up(d, 2), n_parts = size_div_up(d, PART_WIDTH);
    size_t row = part / n_parts, first = part % n_parts * (PART_WIDTH / 2);
    float *y = view_row(job->y, row);
    for (size_t i = first; i < size_min(n_sines, first + PART_WIDTH / 2); i++) {
        double angle = job->positions[row] * job->frequencies[i];
        y[job->in_halves ? i : 2 * i] = (float)sin(angle);
        if (2 * i + 1 < d)
            y[job->in_halves ? n_sines + i : 2 * i + 1] = (float)cos(angle);
    }
}

void op_write_sinusoid(Run *run, Sinusoid sinusoid, const int32_t *positions, View y) {
    size_t d_model = y.n_cols;
    double *frequencies = ARENA_NEW(&run->scratch, double, size_div_up(d_model, 2));
    for (size_t i = 0; frequencies && 2 * i < d_model && run_continue_at(run, i); i++)
        frequencies[i] = pow(sinusoid.base, -2.0 * (double)i / (double)d_model);
    WaveJob job = {positions, frequencies, sinusoid.in_halves, y};
    op_each_row(run, y.n_rows * size_div_up(d_model, PART_WIDTH),
                size_min(d_model, PART_WIDTH) * TRIGONOMETRY_COST, sinusoid_part, &job);
}

View op_sinusoid(Run *run, Sinusoid sinusoid, const int32_t *positions, size_t n, size_t d_model) {
    View y = op_result(run, n, d_model);
    op_write_sinusoid(run, sinusoid, positions, y);
    return y;
}

/* Near distances get a bucket each, far ones share. Float32, to round as transformers does. */
static size_t bucket_of(size_t distance, size_t n_buckets, size_t max_distance) {
    size_t n_exact = n_buckets / 2;
    if (distance < n_exact)
        return distance;
    float share =
        logf((float)distance / (float)n_exact) / (float)log((double)max_distance / (double)n_exact);
    return size_min(n_exact + (size_t)(share * (float)(n_buckets - n_exact)), n_buckets - 1);
}

View op_relative_bias(Run *run, const Matrix *table, Buckets buckets, bool looks_ahead,
                      size_t longest) {
    View by_bucket = op_result(run, table->n_out, table->n_in);
    View y = op_result(run, table->n_in, 2 * longest - 1);
    if (!run_ok(run))
        return y;
    for (size_t i = 0; i < table->n_out; i++)
        matrix_row(table, i, view_row(by_bucket, i));

    size_t n_each_way = looks_ahead ? buckets.n_buckets / 2 : buckets.n_buckets;
    for (size_t distance = 0; distance < longest; distance++) {
        size_t behind = bucket_of(distance, n_each_way, buckets.max_distance);
        size_t ahead = looks_ahead && distance > 0 ? n_each_way + behind : 0;
        for (size_t head = 0; head < y.n_rows; head++) {
            view_row(y, head)[longest - 1 - distance] = view_row(by_bucket, behind)[head];
            view_row(y, head)[longest - 1 + distance] = view_row(by_bucket, ahead)[head];
        }
    }
    return y;
}
