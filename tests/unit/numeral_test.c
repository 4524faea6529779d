#include <inttypes.h>
#include <stdio.h>

#include "server/telemetry/numeral.h"
#include "tests/support/test.h"

static const uint64_t VALUES[] = {0, 9, 10, 255, 1000, 1234567, UINT64_MAX};

TEST_EACH(whole_numbers_are_as_printf_writes_them, COUNT_OF(VALUES)) {
    char found[NUMERAL_SIZE], expected[NUMERAL_SIZE];
    int size = snprintf(expected, sizeof expected, "%" PRIu64, VALUES[row]);
    ck_assert_ptr_eq(numeral_write(found, VALUES[row], 10, 1), found + size);
    ck_assert_str_eq(found, expected);
    snprintf(expected, sizeof expected, "%016" PRIx64, VALUES[row]);
    numeral_write(found, VALUES[row], 16, 16);
    ck_assert_str_eq(found, expected);
}

TEST(milliseconds_have_three_decimals) {
    char found[NUMERAL_SIZE];
    numeral_write_milliseconds(found, 2.0000075);
    ck_assert_str_eq(found, "2000.007");
    numeral_write_milliseconds(found, -1e-12);
    ck_assert_str_eq(found, "0.000");
}
