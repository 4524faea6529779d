#include "core/ops/position.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/tape.h"

/* A value's cost, in op_parallel's multiply-adds. */
enum { TRIGONOMETRY_COST = 800, ROTATION_COST = 40 };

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

static double rotary_frequency(const Rotary *rotary, size_t i, size_t d_head) {
    double frequency = 1 / powf((float)rotary->theta, (float)(2 * i) / (float)d_head);
    if (rotary->scaling == ROTARY_PLAIN)
        return frequency;
    double kept = 0; /* the share of the frequency that is not slowed */
    if (rotary->scaling == ROTARY_LLAMA3) {
        double turns = (double)rotary->original_length * frequency / (2 * M_PI);
        kept = (turns - rotary->low_factor) / (rotary->high_factor - rotary->low_factor);
        kept = fmin(fmax(kept, 0), 1);
    }
    return frequency * (kept + (1 - kept) / rotary->factor);
}

/* In float32, on purpose: the checkpoints were trained with angles rounded that way. */
static void angles_row(void *context, size_t row) {
    const WaveJob *job = context;
    float *y = view_row(job->y, row);
    size_t half = job->y.n_cols / 2;
    for (size_t i = 0; i < half; i++) {
        float angle = (float)job->positions[row] * (float)job->frequencies[i];
        y[i] = cosf(angle);
        y[half + i] = sinf(angle);
    }
}

View op_rotary_angles(Run *run, const Rotary *rotary, const int32_t *positions, size_t n,
                      size_t d_head) {
    double *frequencies = ARENA_NEW(&run->scratch, double, d_head / 2);
    for (size_t i = 0; frequencies && i < d_head / 2; i++)
        frequencies[i] = rotary_frequency(rotary, i, d_head);
    WaveJob job = {positions, frequencies, true, op_result(run, n, d_head)};
    op_each_row(run, n, d_head * TRIGONOMETRY_COST, angles_row, &job);
    return job.y;
}

typedef struct {
    View x, angles, y;
    float direction; /* 1, or -1 to turn back */
} RotateJob;

static void rotate_row(void *context, size_t row) {
    const RotateJob *job = context;
    size_t half = job->angles.n_cols / 2;
    const float *cosines = view_row(job->angles, row), *sines = cosines + half;
    for (size_t head = 0; head < job->x.n_cols; head += 2 * half) {
        const float *x = view_row(job->x, row) + head;
        float *y = view_row(job->y, row) + head;
        for (size_t i = 0; i < half; i++) {
            float sine = job->direction * sines[i];
            y[i] = x[i] * cosines[i] - x[half + i] * sine;
            y[half + i] = x[half + i] * cosines[i] + x[i] * sine;
        }
    }
}

static void rotate_backward(Run *run, void *saved, View dy) {
    const RotateJob *forward = saved;
    RotateJob job = {dy, forward->angles, tape_room(run, forward->x), -1};
    op_each_row(run, job.y.n_rows, dy.n_cols * ROTATION_COST, rotate_row, &job);
    tape_give(run, forward->x, job.y);
}

View op_rotate(Run *run, View x, View angles) {
    RotateJob job = {x, angles, op_result(run, x.n_rows, x.n_cols), 1};
    op_each_row(run, x.n_rows, x.n_cols * ROTATION_COST, rotate_row, &job);
    return tape_record(run, job.y, rotate_backward, &job, sizeof job);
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
