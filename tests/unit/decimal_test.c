#include "core/kernels/kernels.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

enum { N_VALUES = 20000, UNTOUCHED = '#' };

/* The text, which the caller frees. Fails if more is written than the header allows. */
static char *text_of(const float *values, size_t n, int decimals) {
    size_t room = n * DECIMAL_MAX_SIZE + DECIMAL_SLACK;
    char *text = malloc(room + 1);
    EXPECT(text, "out of memory");
    memset(text, UNTOUCHED, room + 1);
    char *end = kernels.write_decimals(text, values, n, decimals);
    EXPECT(end <= text + n * DECIMAL_MAX_SIZE && end[DECIMAL_SLACK] == UNTOUCHED, "too long");
    *end = '\0';
    return text;
}

static const struct {
    float value;
    int decimals;
    const char *text;
} EXAMPLES[] = {
    {0.4523997F, DECIMAL_EXACT, "0.4523997,"},
    {0, DECIMAL_EXACT, "0,"},
    {-0.0F, DECIMAL_EXACT, "-0.0,"},
    {1, DECIMAL_EXACT, "1,"},
    {-2.5F, DECIMAL_EXACT, "-2.5,"},
    {1200, DECIMAL_EXACT, "1200,"},
    {1e8F, DECIMAL_EXACT, "100000000,"},
    {1e9F, DECIMAL_EXACT, "1e9,"},
    {1e20F, DECIMAL_EXACT, "1e20,"},
    {1e-4F, DECIMAL_EXACT, "0.0001,"},
    {1.5e-7F, DECIMAL_EXACT, "1.5e-7,"},
    {-1e-10F, DECIMAL_EXACT, "-1e-10,"},
    {FLT_MAX, DECIMAL_EXACT, "3.4028235e38,"},
    {FLT_MIN, DECIMAL_EXACT, "1.1754944e-38,"},
    {FLT_TRUE_MIN, DECIMAL_EXACT, "1e-45,"},
    {NAN, DECIMAL_EXACT, "null,"},
    {-INFINITY, DECIMAL_EXACT, "null,"},
    {INFINITY, 2, "null,"},
    {0.4523997F, 3, "0.452,"},
    {0.4996F, 3, "0.5,"},
    {9.9996F, 3, "10,"},
    {0.125F, 2, "0.12,"},
    {2.5F, 0, "2,"},
    {-0.0004F, 3, "0,"},
    {-0.0F, 3, "0,"},
    {1.23e-5F, 6, "1.2e-5,"},
    {-123.456F, 9, "-123.456001282,"},
    {1e30F, 2, "1e30,"},
};

TEST_EACH(examples_read_naturally_at_every_length, N_TABLES) {
    table_select(row);
    for (size_t e = 0; e < COUNT_OF(EXAMPLES); e++) {
        float values[75];
        size_t size = strlen(EXAMPLES[e].text);
        for (size_t n = 0; n < COUNT_OF(values); values[n++] = EXAMPLES[e].value) {
            char *text = text_of(values, n, EXAMPLES[e].decimals);
            EXPECT(strlen(text) == n * size, "%s is not %zu of %s", text, n, EXAMPLES[e].text);
            for (size_t i = 0; i < n; i++)
                EXPECT(memcmp(text + i * size, EXAMPLES[e].text, size) == 0, "%s", text);
            free(text);
        }
    }
}

static size_t add_with_neighbours(float *values, float value) {
    values[0] = nextafterf(value, 0);
    values[1] = value;
    values[2] = -nextafterf(value, INFINITY);
    return 3;
}

/* Powers of two and of ten with their neighbours, then any bits, weights, and runs of zeros. */
static void fill(float values[N_VALUES]) {
    size_t n = 0;
    for (int i = -149; i < 128; i++)
        n += add_with_neighbours(values + n, ldexpf(1, i));
    for (int i = -44; i < 39; i++)
        n += add_with_neighbours(values + n, (float)pow(10, i));
    /* Its shortest digits, 7.038531e-26, become its neighbour when read through a double. */
    values[n++] = 0x1.5c87fap-84F;
    Random random;
    random_seed(&random, 1);
    for (; n < N_VALUES; n++) {
        uint32_t bits = random_bits(&random);
        memcpy(values + n, &bits, sizeof bits);
        if (n % 3 == 0 || !isfinite(values[n]))
            values[n] = expf(10 - 25 * random_uniform(&random)) * (bits % 2 ? 1.0F : -1.0F);
        if (n % 200 < 30)
            values[n] = 0;
    }
}

/* Significant digits, of a number that ends at a comma. */
static int count_digits(const char *number) {
    int n = 0, n_kept = 0;
    for (; *number != ',' && *number != 'e'; number++)
        if (*number > '0')
            n_kept = ++n;
        else if (*number == '0' && n > 0)
            n++;
    return n_kept;
}

TEST_EACH(floats_read_back_from_their_fewest_digits, N_TABLES) {
    table_select(row);
    static float values[N_VALUES];
    fill(values);
    char *text = text_of(values, N_VALUES, DECIMAL_EXACT), *end, *at = text;
    for (size_t i = 0; i < N_VALUES; i++, at = end + 1) {
        float direct = strtof(at, &end), narrowed = (float)strtod(at, NULL);
        EXPECT(*end == ',' && same_bits(&direct, values + i, 1) &&
                   same_bits(&narrowed, values + i, 1),
               "%a became %.20s", values[i], at);
        /* Fewer digits may do for a reader that is exact at the very edge of a float's range. */
        char shorter[320];
        snprintf(shorter, sizeof shorter, "%.*g", count_digits(at) - 1, values[i]);
        double gap = nextafterf(fabsf(direct), INFINITY) - fabsf(direct);
        bool is_at_edge = fabs(strtod(shorter, NULL) - direct) > 0.49999 * gap;
        EXPECT(count_digits(at) <= 1 || strtof(shorter, NULL) != direct || is_at_edge,
               "%.20s could be %s", at, shorter);
    }
    free(text);
}

TEST_EACH(rounding_agrees_with_printf_in_every_table, DECIMAL_MAX_PLACES + 2) {
    int decimals = row + DECIMAL_EXACT;
    static float values[N_VALUES];
    fill(values);
    table_select(0);
    char *text = text_of(values, N_VALUES, decimals), *end, *at = text;
    for (size_t i = 0; decimals != DECIMAL_EXACT && i < N_VALUES; i++, at = end + 1) {
        char printed[64];
        snprintf(printed, sizeof printed, "%.*f", decimals, values[i]);
        double found = strtod(at, &end);
        EXPECT(fabsf(values[i]) < 1e9F ? found == strtod(printed, NULL) : (float)found == values[i],
               "%.24s is not %s", at, printed);
    }
    for (int table = 1; table < N_TABLES; table++) {
        table_select(table);
        char *other = text_of(values, N_VALUES, decimals);
        EXPECT(strcmp(other, text) == 0, "table %d differs from plain C", table);
        free(other);
    }
    free(text);
}
