#include "core/ops/rotary.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/ops/tape.h"

/* A value's cost, in op_parallel's multiply-adds. */
enum { TRIGONOMETRY_COST = 800, ROTATION_COST = 40 };

static double clamp_share(double share) {
    return fmin(fmax(share, 0), 1);
}

/* The pair, as a fraction, that makes this many turns in the original length. */
static double pair_with_turns(const Rotary *rotary, double turns) {
    return (double)rotary->width * log((double)rotary->original_length / (turns * 2 * M_PI)) /
           (2 * log(rotary->theta));
}

static float yarn_frequency(const Rotary *rotary, size_t pair, float period) {
    double first = pair_with_turns(rotary, rotary->high_turns);
    double last = pair_with_turns(rotary, rotary->low_turns);
    first = fmax(rotary->rounds_blend ? floor(first) : first, 0);
    last = fmin(rotary->rounds_blend ? ceil(last) : last, (double)rotary->width - 1);
    float span = first == last ? 1e-3F : (float)(last - first);
    float kept = 1 - (float)clamp_share(((float)pair - (float)first) / span);
    return 1 / ((float)rotary->factor * period) * (1 - kept) + 1 / period * kept;
}

static float theta_for(const Rotary *rotary, size_t length) {
    if (rotary->scaling != ROTARY_DYNAMIC || length <= rotary->original_length)
        return (float)rotary->theta;
    float stretch = (float)rotary->factor * (float)length / (float)rotary->original_length -
                    (float)(rotary->factor - 1);
    double width = (double)rotary->width;
    return (float)rotary->theta * powf(stretch, (float)(width / (width - 2)));
}

/* In radians a position, for a sequence of this length. */
static float frequency_of(const Rotary *rotary, size_t pair, size_t length) {
    float period = powf(theta_for(rotary, length), (float)(2 * pair) / (float)rotary->width);
    double frequency = 1 / period;
    switch (rotary->scaling) {
    case ROTARY_LINEAR:
        return (float)(frequency * (1 / rotary->factor));
    case ROTARY_LLAMA3: {
        double turns = (double)rotary->original_length * frequency / (2 * M_PI);
        double kept =
            clamp_share((turns - rotary->low_turns) / (rotary->high_turns - rotary->low_turns));
        return (float)(frequency * (kept + (1 - kept) / rotary->factor));
    }
    case ROTARY_YARN:
        return yarn_frequency(rotary, pair, period);
    case ROTARY_LONGROPE:
        return 1 / (rotary->factors[length > rotary->original_length][pair] * period);
    default:
        return (float)frequency;
    }
}

size_t rotary_frequencies_id(const Rotary *rotary, size_t length) {
    if (length <= rotary->original_length)
        return 0;
    return rotary->scaling == ROTARY_DYNAMIC ? length : rotary->scaling == ROTARY_LONGROPE;
}

typedef struct {
    const int32_t *positions; /* of one sequence */
    const float *frequencies; /* (width / 2) */
    float gain;
    View y;
} AnglesJob;

static void angles_row(void *context, size_t row) {
    const AnglesJob *job = context;
    float *y = view_row(job->y, row);
    size_t half = job->y.n_cols / 2;
    for (size_t i = 0; i < half; i++) {
        float angle = (float)job->positions[row] * job->frequencies[i];
        y[i] = cosf(angle) * job->gain;
        y[half + i] = sinf(angle) * job->gain;
    }
}

View op_rotary_angles(Run *run, const Rotary *rotary, const int32_t *positions,
                      const Layout *layout) {
    View y = op_result(run, layout->n_tokens, rotary->width);
    float *frequencies = op_result(run, 1, rotary->width / 2).data;
    bool goes_by_length = rotary->scaling == ROTARY_DYNAMIC || rotary->scaling == ROTARY_LONGROPE;
    for (size_t b = 0; b < layout->n_sequences && run_ok(run); b++) {
        const Sequence *sequence = &layout->sequences[b];
        AnglesJob job = {positions + sequence->first, frequencies, (float)rotary->gain,
                         view_rows(y, sequence->first, sequence->length)};
        size_t length = 0;
        for (size_t i = sequence->n_leading; i + sequence->n_trailing < sequence->length; i++)
            length = size_max(length, (size_t)job.positions[i] + 1);
        for (size_t i = 0; (b == 0 || goes_by_length) && i < rotary->width / 2; i++)
            frequencies[i] = frequency_of(rotary, i, length);
        op_each_row(run, sequence->length, rotary->width * TRIGONOMETRY_COST, angles_row, &job);
    }
    return y;
}

typedef struct {
    View x, angles, y;
    size_t d_head;
    float direction; /* 1, or -1 to turn back */
} RotateJob;

static void rotate_row(void *context, size_t row) {
    const RotateJob *job = context;
    size_t width = job->angles.n_cols, half = width / 2;
    const float *cosines = view_row(job->angles, row), *sines = cosines + half;
    for (size_t head = 0; head < job->x.n_cols; head += job->d_head) {
        const float *x = view_row(job->x, row) + head;
        float *y = view_row(job->y, row) + head;
        for (size_t i = 0; i < half; i++) {
            float sine = job->direction * sines[i];
            y[i] = x[i] * cosines[i] - x[half + i] * sine;
            y[half + i] = x[half + i] * cosines[i] + x[i] * sine;
        }
        memcpy(y + width, x + width, (job->d_head - width) * sizeof *y);
    }
}

static void rotate_backward(Run *run, void *saved, View dy) {
    const RotateJob *forward = saved;
    RotateJob job = {dy, forward->angles, tape_room(run, forward->x), forward->d_head, -1};
    op_each_row(run, job.y.n_rows, dy.n_cols * ROTATION_COST, rotate_row, &job);
    tape_give(run, forward->x, job.y);
}

View op_rotate(Run *run, View x, size_t d_head, View angles) {
    RotateJob job = {x, angles, op_result(run, x.n_rows, x.n_cols), d_head, 1};
    op_each_row(run, x.n_rows, x.n_cols * ROTATION_COST, rotate_row, &job);
    return tape_record(run, job.y, rotate_backward, &job, sizeof job);
}
