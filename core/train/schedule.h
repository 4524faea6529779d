/* The learning rate of "Attention Is All You Need", section 5.3. */
#pragma once

#include <math.h>

/* Rises in a line to `peak` at step `warmup`, then falls as the inverse square root. */
static inline double schedule_rate(double step, double warmup, double peak) {
    return peak * fmin(step / warmup, sqrt(warmup / step));
}

/* The peak that makes it d_model^-0.5 * min(step^-0.5, step * warmup^-1.5), as in the paper. */
static inline double schedule_paper_peak(double d_model, double warmup) {
    return 1 / sqrt(d_model * warmup);
}

/* A factor that falls in a line from 1 to 0 over a run's last `cooldown`. Both are shares of it. */
static inline double schedule_cooldown(double done, double cooldown) {
    return cooldown > 0 ? fmax(0, fmin(1, (1 - done) / cooldown)) : 1;
}
