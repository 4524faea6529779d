/*
 * Writes all 2^32 floats, and checks that the plain and the vector formatter give the same text,
 * and that it reads back the same as a float and through a double.
 */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/pool.h"
#include "core/kernels/kernels.h"
#include "core/kernels/plain/digits.h"

/* One number in this many also goes to the C library, as a check on the quick reader. */
enum { BLOCK = 2048, AUDIT_PERIOD = 101, MAX_POWER = 60 };

static double powers[2 * MAX_POWER];
static atomic_size_t n_faults;

/* Within 1e-15 of the number's value. The C library would take three times as long. */
static double read_quickly(const char *at, const char **end) {
    double sign = *at == '-' ? -1 : 1;
    long count = 0, power = 0;
    for (at += *at == '-'; *at >= '0' && *at <= '9'; at++)
        count = count * 10 + *at - '0';
    for (at += *at == '.'; *at >= '0' && *at <= '9'; at++, power--)
        count = count * 10 + *at - '0';
    if (*at == 'e')
        power += strtol(at + 1, (char **)&at, 10);
    *end = at;
    return labs(power) < MAX_POWER ? sign * (double)count * powers[MAX_POWER + power] : NAN;
}

static bool is_same(float a, float b) {
    return a == b && !signbit(a) == !signbit(b);
}

/* Returns the end of the number, or NULL if it does not stand for `value`. */
static const char *check(const char *at, float value, bool audits) {
    if (!isfinite(value))
        return strncmp(at, "null", 4) == 0 ? at + 4 : NULL;
    const char *end;
    double read = read_quickly(at, &end);
    /* If all that lies this near rounds to the value, so does the number, by either route. */
    bool is_sure =
        is_same((float)(read * (1 - 1e-15)), value) && is_same((float)(read * (1 + 1e-15)), value);
    if (is_sure && !audits)
        return end;
    return is_same(strtof(at, NULL), value) && is_same((float)strtod(at, NULL), value) ? end : NULL;
}

static void check_block(void *context, size_t block, size_t worker) {
    (void)context, (void)worker;
    float values[BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        memcpy(values + i, &(uint32_t){(uint32_t)(block * BLOCK + i)}, sizeof *values);
    char text[BLOCK * DECIMAL_MAX_SIZE + DECIMAL_SLACK], plain[sizeof text];
    *kernels.write_decimals(text, values, BLOCK, DECIMAL_EXACT) = '\0';
    *digits_write(plain, values, BLOCK, DECIMAL_EXACT) = '\0';
    if (strcmp(text, plain) != 0 && n_faults++ < 20)
        printf("The formatters differ in the block that starts at %a.\n", values[0]);
    const char *at = text;
    for (size_t i = 0; i < BLOCK; i++) {
        const char *end = check(at, values[i], i % AUDIT_PERIOD == 0);
        if (!end || *end != ',') {
            if (n_faults++ < 20)
                printf("%a was written as %.16s\n", values[i], at);
            return;
        }
        at = end + 1;
    }
}

int main(void) {
    for (int i = 0; i < 2 * MAX_POWER; i++)
        powers[i] = pow(10, i - MAX_POWER);
    /* Without a pool this thread does it all. */
    Pool *pool = pool_create((size_t)sysconf(_SC_NPROCESSORS_ONLN), &(Error){0});
    pool_for(pool, ((size_t)1 << 32) / BLOCK, check_block, NULL);
    pool_free(pool);
    printf("Tried all 2^32 floats: %zu faults.\n", (size_t)n_faults);
    return n_faults == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
