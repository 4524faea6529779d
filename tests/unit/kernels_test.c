#include "core/kernels/kernels.h"

#include <float.h>
#include <stdlib.h>

#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

static const size_t LENGTHS[] = {0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 17, 64, 255, 257, 771, 50257};

/* The arguments of any kernel. */
typedef struct {
    const float *x, *a, *b;
    size_t n;
    Activation activation;
} Inputs;

#define EPS 1e-5F

static void run_activate(Inputs in, float *y) {
    kernels.activate(in.activation, in.x, y, in.n);
}

static double activated(Activation activation, double x) {
    const double by_activation[] = {
        [ACTIVATION_NONE] = x,
        [ACTIVATION_RELU] = fmax(x, 0),
        [ACTIVATION_GELU] = x / 2 * (1 + erf(x / sqrt(2))),
        [ACTIVATION_GELU_TANH] = x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)))),
        [ACTIVATION_SILU] = x / 2 * (1 + tanh(x / 2)),
        [ACTIVATION_TANH] = tanh(x),
    };
    return by_activation[activation];
}

static void true_activate(Inputs in, double *y) {
    for (size_t i = 0; i < in.n; i++)
        y[i] = activated(in.activation, in.x[i]);
}

/* (x + a) * b * 3: each step is rounded once. */
static void run_arithmetic(Inputs in, float *y) {
    kernels.add(in.x, in.a, y, in.n);
    kernels.multiply(y, in.b, y, in.n);
    kernels.scale(y, 3, y, in.n);
}

static void true_arithmetic(Inputs in, double *y) {
    for (size_t i = 0; i < in.n; i++)
        y[i] = ((double)in.x[i] + in.a[i]) * in.b[i] * 3;
}

static void run_blend(Inputs in, float *y) {
    kernels.blend((Blend){2, -0.5F, 0.25F}, in.x, in.a, y, in.n);
}

static void true_blend(Inputs in, double *y) {
    for (size_t i = 0; i < in.n; i++)
        y[i] = 2.0 * in.x[i] - 0.5 * in.a[i] + 0.25;
}

static void run_exp(Inputs in, float *y) {
    kernels.exp(in.x, 1024, y, in.n);
}

static void true_exp(Inputs in, double *y) {
    for (size_t i = 0; i < in.n; i++)
        y[i] = exp(in.x[i] - 1024.0);
}

/* Odd lengths have a weight and a bias, and even ones have neither. */
static void run_layer_norm(Inputs in, float *y) {
    kernels.layer_norm(in.x, in.n % 2 ? in.a : NULL, in.n % 2 ? in.b : NULL, EPS, y, in.n);
}

static void run_rms_norm(Inputs in, float *y) {
    kernels.rms_norm(in.x, in.n % 2 ? in.a : NULL, EPS, y, in.n);
}

static void true_norm(Inputs in, double mean, double *y) {
    double variance = 0;
    for (size_t i = 0; i < in.n; i++)
        variance += pow(in.x[i] - mean, 2) / (double)in.n;
    for (size_t i = 0; i < in.n; i++)
        y[i] = (in.x[i] - mean) / sqrt(variance + EPS) * (in.n % 2 ? in.a[i] : 1);
}

static void true_layer_norm(Inputs in, double *y) {
    double sum = 0;
    for (size_t i = 0; i < in.n; i++)
        sum += in.x[i];
    true_norm(in, sum / (double)size_max(in.n, 1), y);
    for (size_t i = 0; in.n % 2 && i < in.n; i++)
        y[i] += in.b[i];
}

static void true_rms_norm(Inputs in, double *y) {
    true_norm(in, 0, y);
}

static void run_softmax(Inputs in, float *y) {
    kernels.softmax(memmove(y, in.x, in.n * sizeof *y), in.n);
}

static double log_sum_exp(Inputs in) {
    double top = -INFINITY, sum = 0;
    for (size_t i = 0; i < in.n; i++)
        top = fmax(top, in.x[i]);
    for (size_t i = 0; i < in.n; i++)
        sum += exp(in.x[i] - top);
    return top + log(sum);
}

static void true_softmax(Inputs in, double *y) {
    double total = log_sum_exp(in);
    for (size_t i = 0; i < in.n; i++)
        y[i] = exp(in.x[i] - total);
}

/* A kernel with one result repeats it, so as to fit the table. */
static void run_log_sum_exp(Inputs in, float *y) {
    float result = kernels.log_sum_exp(in.x, in.n);
    for (size_t i = 0; i < in.n; i++)
        y[i] = result;
}

static void true_log_sum_exp(Inputs in, double *y) {
    double result = log_sum_exp(in);
    for (size_t i = 0; i < in.n; i++)
        y[i] = result;
}

static void run_sums(Inputs in, float *y) {
    view_fill(view_of(y, 1, in.n),
              (float)(kernels.sum(in.x, in.n) + kernels.dot(in.x, in.a, in.n)));
}

static void true_sums(Inputs in, double *y) {
    double result = 0;
    for (size_t i = 0; i < in.n; i++)
        result += in.x[i] * (1.0 + in.a[i]);
    for (size_t i = 0; i < in.n; i++)
        y[i] = result;
}

static void run_entropy(Inputs in, float *y) {
    float result = kernels.entropy(in.x, in.n);
    for (size_t i = 0; i < in.n; i++)
        y[i] = result;
}

static void true_entropy(Inputs in, double *y) {
    double result = 0;
    for (size_t i = 0; i < in.n; i++)
        result -= in.x[i] * log((double)in.x[i]);
    for (size_t i = 0; i < in.n; i++)
        y[i] = result;
}

typedef struct {
    const char *name;
    void (*run)(Inputs in, float *y);
    void (*truth)(Inputs in, double *y);
    float centre, spread;      /* of x */
    double epsilons, absolute; /* the error allowed: relative, in FLT_EPSILON, plus absolute */
    Activation activation;
} Case;

static const Case CASES[] = {
    {"identity", run_activate, true_activate, 0, 9, 0, 0, ACTIVATION_NONE},
    {"relu", run_activate, true_activate, 0, 9, 0, 0, ACTIVATION_RELU},
    {"gelu", run_activate, true_activate, 0, 9, 1, 1e-7, ACTIVATION_GELU},
    {"small gelu", run_activate, true_activate, 0, 1e-3F, 3, 0, ACTIVATION_GELU},
    {"huge gelu", run_activate, true_activate, 0, 1e38F, 0, 0, ACTIVATION_GELU},
    {"gelu tanh", run_activate, true_activate, 0, 12, 2, 1e-7, ACTIVATION_GELU_TANH},
    {"huge gelu tanh", run_activate, true_activate, 0, 1e38F, 0, 0, ACTIVATION_GELU_TANH},
    {"silu", run_activate, true_activate, 0, 20, 3, 1e-14, ACTIVATION_SILU},
    {"large silu", run_activate, true_activate, 0, 200, 3, 1e-14, ACTIVATION_SILU},
    {"tanh", run_activate, true_activate, 0, 10, 2, 0, ACTIVATION_TANH},
    {"small tanh", run_activate, true_activate, 0, 1, 2, 0, ACTIVATION_TANH},
    {"huge tanh", run_activate, true_activate, 0, 1e38F, 0, 0, ACTIVATION_TANH},
    {"arithmetic", run_arithmetic, true_arithmetic, 0, 5, 1.5, 0},
    {"blend", run_blend, true_blend, 0, 5, 1, 1e-7},
    {"exp", run_exp, true_exp, 984, 40, 2, 0},
    {"sum and dot", run_sums, true_sums, 3, 2, 2, 4e-7},
    {"layer norm", run_layer_norm, true_layer_norm, 0, 3, 2, 4e-7},
    {"layer norm far from 0", run_layer_norm, true_layer_norm, 1e5F, 1, 2, 4e-7},
    {"layer norm of a constant", run_layer_norm, true_layer_norm, 1234.567F, 0, 0, 0},
    {"rms norm", run_rms_norm, true_rms_norm, 1, 3, 3, 0},
    {"softmax", run_softmax, true_softmax, 0, 2, 4, 0},
    /* Near these centres x - max is exact, which leaves the exponential's own error. */
    {"steep softmax", run_softmax, true_softmax, 1000, 70, 4, 2 * FLT_MIN},
    {"flat softmax", run_softmax, true_softmax, -1000, 0, 1, 0},
    {"log sum exp", run_log_sum_exp, true_log_sum_exp, 0, 5, 1, 2e-7},
    {"large log sum exp", run_log_sum_exp, true_log_sum_exp, 1000, 100, 1, 0},
    {"entropy", run_entropy, true_entropy, 0.5F, 0.499F, 3, 0},
    {"entropy of small weights", run_entropy, true_entropy, 1e-9F, 9e-10F, 3, 0},
};

static void check_case(const Case *c, Random *random, size_t n) {
    View x = guarded_view(random, 1, n, c->spread), y = guarded_view(random, 1, n, 1);
    View a = guarded_view(random, 1, n, 1), b = guarded_view(random, 1, n, 1);
    double *truth = calloc(n + 1, sizeof *truth);
    EXPECT(truth, "out of memory");
    for (size_t i = 0; i < n; i++)
        x.data[i] += c->centre;
    Inputs in = {x.data, a.data, b.data, n, c->activation};
    c->truth(in, truth);
    c->run(in, y.data);
    for (size_t i = 0; i < n; i++)
        EXPECT(fabs(y.data[i] - truth[i]) <=
                   c->epsilons * FLT_EPSILON * fabs(truth[i]) + c->absolute,
               "%s %s: value %zu of %zu is %.9g, not %.9g", kernels.name, c->name, i, n, y.data[i],
               truth[i]);
    c->run(in, x.data);
    EXPECT(same_bits(x.data, y.data, n), "%s %s differs in place", kernels.name, c->name);
    for (size_t i = 0; i < n && n < 20; i++) {
        random_fill_uniform(random, x.data, n, 1);
        x.data[i] = NAN;
        c->run(in, y.data);
        EXPECT(isnan(y.data[i]), "%s %s lost a NaN at %zu of %zu", kernels.name, c->name, i, n);
    }
    free(truth);
    guarded_free(x), guarded_free(y), guarded_free(a), guarded_free(b);
}

TEST_EACH(kernels_agree_with_doubles, N_TABLES) {
    table_select(row);
    Random random;
    random_seed(&random, 1);
    for (size_t c = 0; c < COUNT_OF(CASES); c++)
        for (size_t i = 0; i < COUNT_OF(LENGTHS); i++)
            check_case(&CASES[c], &random, LENGTHS[i]);
}

TEST_EACH(an_activation_does_not_depend_on_its_place, N_TABLES) {
    table_select(row);
    Random random;
    random_seed(&random, 2);
    float x[203], together[COUNT_OF(x)], alone[COUNT_OF(x)];
    random_fill_uniform(&random, x, COUNT_OF(x), 4);
    for (Activation activation = 0; activation <= ACTIVATION_TANH; activation++) {
        kernels.activate(activation, x, together, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(x); i++)
            kernels.activate(activation, x + i, alone + i, 1);
        EXPECT(same_bits(together, alone, COUNT_OF(x)), "activation %d", activation);
    }
}

TEST_EACH(softmax_keeps_its_promises, N_TABLES) {
    table_select(row);
    float masked[] = {-INFINITY, 3, -INFINITY, 3}, blocked[] = {-INFINITY, -INFINITY, -INFINITY};
    EXPECT(kernels.softmax(masked, 4) && same_bits(masked, (float[]){0, 0.5F, 0, 0.5F}, 4), "mask");
    EXPECT(kernels.log_sum_exp(blocked, 3) == -INFINITY, "the log of nothing");
    EXPECT(!kernels.softmax(blocked, 3) && same_bits(blocked, (float[3]){0}, 3), "all blocked");

    float lowest[] = {-FLT_MAX, -FLT_MAX}, widest[] = {-FLT_MAX, FLT_MAX};
    EXPECT(kernels.softmax(lowest, 2) && lowest[0] == 0.5F, "the lowest scores");
    EXPECT(kernels.softmax(widest, 2) && widest[0] == 0 && widest[1] == 1, "the widest scores");

    float overflowed[] = {1, INFINITY}, unknown[] = {NAN, -INFINITY};
    EXPECT(kernels.softmax(overflowed, 2) && isnan(overflowed[0]), "+inf");
    EXPECT(kernels.softmax(unknown, 2) && isnan(unknown[0]), "NaN among blocked scores");

    float steep[4000] = {0};
    for (size_t i = 1000; i < COUNT_OF(steep); i++)
        steep[i] = -65 - (float)i / 100;
    kernels.softmax(steep, COUNT_OF(steep));
    for (size_t i = 0; i < COUNT_OF(steep); i++)
        EXPECT(steep[i] == 0 || steep[i] >= FLT_MIN, "%g is subnormal", steep[i]);
}

TEST_EACH(entropy_takes_zeros, N_TABLES) {
    table_select(row);
    EXPECT(same_bits(&(float){kernels.entropy((float[]){0, 1, 0}, 3)}, &(float){0}, 1), "not +0");
    EXPECT_NEAR(kernels.entropy((float[]){0.5F, 0, 1e-42F, 0.5F}, 4), M_LN2, 1e-7);
}

TEST_EACH(a_variance_that_overflows_is_nan, N_TABLES) {
    table_select(row);
    float x[] = {1e30F, -1e30F, 0}, y[3];
    kernels.layer_norm(x, NULL, NULL, EPS, y, 3);
    EXPECT(isnan(y[0]) && isnan(y[2]), "layer norm gave %g", y[0]);
    kernels.rms_norm(x, NULL, EPS, y, 3);
    EXPECT(isnan(y[0]) && isnan(y[2]), "rms norm gave %g", y[0]);
}

TEST(any_value_that_is_not_finite_is_found) {
    const float faults[] = {NAN, INFINITY, -INFINITY};
    float x[71];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = i % 2 ? FLT_MAX : -FLT_MAX;
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        x[i] = faults[i % 3];
        EXPECT(kernels.all_finite(x, i), "looked past %zu", i);
        EXPECT(!kernels.all_finite(x, i + 1) && !kernels.all_finite(x, COUNT_OF(x)), "missed %zu",
               i);
        x[i] = FLT_TRUE_MIN;
    }
}

/* A 16-bit pattern's value, from the definition of the format. */
static double decoded(unsigned bits, int n_fraction_bits) {
    int top = (1 << (15 - n_fraction_bits)) - 1, exponent = (int)(bits >> n_fraction_bits) & top;
    double fraction = ldexp(bits & ((1U << n_fraction_bits) - 1), -n_fraction_bits);
    double value = exponent == top ? (fraction > 0 ? NAN : INFINITY)
                   : exponent == 0 ? ldexp(fraction, 1 - top / 2)
                                   : ldexp(1 + fraction, exponent - top / 2);
    return bits >> 15 ? -value : value;
}

TEST_EACH(every_16_bit_value_widens_exactly, (size_t)N_TABLES * 2) {
    table_select(row % N_TABLES);
    DType dtype = row / N_TABLES ? DTYPE_BF16 : DTYPE_F16;
    enum { RUN = 13 };
    Random random;
    random_seed(&random, 3);
    View y = guarded_view(&random, 1, RUN, 1);
    for (unsigned first = 0; first <= UINT16_MAX; first += RUN) {
        char stored[1 + 2 * RUN];
        for (size_t i = 0; i < RUN; i++)
            memcpy(stored + 1 + 2 * i, &(uint16_t){(uint16_t)(first + i)}, 2);
        kernel_widen(dtype, stored + 1, y.data, RUN);
        for (unsigned i = 0; i < RUN; i++) {
            float expected = (float)decoded((first + i) & UINT16_MAX, dtype == DTYPE_F16 ? 10 : 7);
            EXPECT(isnan(expected) ? isnan(y.data[i]) : same_bits(y.data + i, &expected, 1),
                   "%#x became %g", first + i, y.data[i]);
        }
    }
    guarded_free(y);
}

TEST_EACH(narrowing_rounds_to_nearest_even, N_TABLES) {
    table_select(row);
    enum { INFINITE = 0x7C00, SIGN = 0x8000, UNTOUCHED = 0xABCD };
    for (unsigned low = 0; low < INFINITE; low++) {
        unsigned high = low + 1, even = high & ~1U;
        float value = (float)decoded(low, 10);
        float tie = (value + (high == INFINITE ? 65536 : (float)decoded(high, 10))) / 2;
        float x[] = {value, nextafterf(tie, 0), tie, nextafterf(tie, INFINITY), -value, -tie,
                     1e9F,  -INFINITY,          NAN};
        unsigned expected[] = {low,        low,         even,     high,
                               low | SIGN, even | SIGN, INFINITE, INFINITE | SIGN};
        uint16_t found[] = {[COUNT_OF(x)] = UNTOUCHED};
        kernels.narrow_f16(x, found, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(expected); i++)
            EXPECT(found[i] == expected[i], "%.9g became %#x", x[i], found[i]);
        EXPECT(isnan(decoded(found[8], 10)) && found[9] == UNTOUCHED, "the tail is wrong");
    }
}

TEST(an_unknown_table_is_refused_with_the_choices) {
    Error error = {0};
    EXPECT(kernels_select("plain", &error) && !kernels_select("avx9", &error), "accepted");
    EXPECT_CONTAINS(error.message, "\"avx9\"");
    EXPECT_CONTAINS(error.message, "openblas or plain");
    EXPECT(strcmp(kernels.name, "plain") == 0, "a refusal changed the table");
    EXPECT(kernels_select("auto", &error) && strcmp(kernels.name, "plain") != 0, "auto is plain");
}
