/*
 * A cross-compiler comes with the C library alone. These stand in for Check, OpenBLAS and the
 * error messages' use of utf8proc, so that the NEON test needs no foreign packages.
 */
#include "tests/kernels/cross/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/kernels/table.h"

void test_register(const TTest *test, size_t n_cases);

static struct {
    const TTest *test;
    size_t n_cases;
} tests[64];
static size_t n_tests;

void ck_abort_msg(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    puts("\nFAILED");
    exit(EXIT_FAILURE);
}

void test_register(const TTest *test, size_t n_cases) {
    if (n_tests == COUNT_OF(tests))
        ck_abort_msg("There are too many tests.");
    tests[n_tests].test = test;
    tests[n_tests++].n_cases = n_cases;
}

void error_record(Error *error, ErrorKind kind, const char *code, const char *param,
                  const char *format, ...) {
    (void)param;
    *error = (Error){kind, code};
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
}

void openblas_install(Kernels *table) {
    table->products = &PLAIN_PRODUCTS;
}

int main(void) {
    if (!kernels_select("neon", &(Error){0}))
        ck_abort_msg("This build has no NEON kernels.");
    for (size_t i = 0; i < n_tests; i++) {
        puts(tests[i].test->name);
        for (size_t row = 0; row < tests[i].n_cases; row++)
            tests[i].test->fn((int)row);
    }
    printf("%zu tests passed.\n", n_tests);
    return n_tests > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
