/*
 * Check tests that register themselves. Each file is a suite, named after the file:
 * CK_RUN_SUITE=arena build/tests runs tests/unit/arena_test.c. They run from the project's root.
 */
#pragma once

#include <check.h>
#include <math.h>
#include <string.h>

#include "core/base/size.h"

void test_register(const TTest *test, size_t n_cases);

/* Runs the body `n_cases` times, with `row` counting from 0. */
#define TEST_EACH(name, n_cases)                                     \
    static void name(int row __attribute__((unused)));               \
    __attribute__((constructor)) static void register_##name(void) { \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        test_register(&test, n_cases);                               \
    }                                                                \
    static void name(int row __attribute__((unused)))

#define TEST(name) TEST_EACH(name, 1)

/* These cost nothing while they hold, unlike ck_assert, which writes to a file every time. */
#define EXPECT(condition, ...)         \
    do {                               \
        if (!(condition))              \
            ck_abort_msg(__VA_ARGS__); \
    } while (0)

#define EXPECT_NEAR(found, expected, tolerance)                                               \
    EXPECT(fabs((double)(found) - (double)(expected)) <= (tolerance), "%s is %.9g, not %.9g", \
           #found, (double)(found), (double)(expected))

#define EXPECT_CONTAINS(text, part) \
    EXPECT(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)
