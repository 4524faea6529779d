/* Numbers as operators write them: 8, 64M, 32MiB, 1.5GB, 500ms, 1e-9. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum { QUANTITY_COUNT, QUANTITY_BYTES, QUANTITY_SECONDS, QUANTITY_REAL } Quantity;

/* Never negative. Counts and bytes are whole and fit a size_t. K, M and G are powers of 1024. */
bool quantity_parse(Quantity quantity, const char *text, double *value);

/* In the largest unit that divides it, so that it reads back the same. */
typedef struct {
    char text[32];
} QuantityText;
QuantityText quantity_text(Quantity quantity, double value);
