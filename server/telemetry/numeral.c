#include "server/telemetry/numeral.h"

#include <assert.h>
#include <string.h>

char *numeral_write(char *out, uint64_t value, unsigned base, size_t width) {
    assert((base == 10 || base == 16) && width < NUMERAL_SIZE);
    char digits[NUMERAL_SIZE] = {0};
    char *end = digits + NUMERAL_SIZE - 1, *first = end;
    do {
        *--first = "0123456789abcdef"[value % base];
        value /= base;
    } while (value > 0 || (size_t)(end - first) < width);
    return stpcpy(out, first);
}

char *numeral_write_milliseconds(char *out, double seconds) {
    uint64_t microseconds = seconds > 0 ? (uint64_t)(seconds * 1e6) : 0;
    out = stpcpy(numeral_write(out, microseconds / 1000, 10, 1), ".");
    return numeral_write(out, microseconds % 1000, 10, 3);
}
