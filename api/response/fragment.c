#include "api/response/fragment.h"

#include <assert.h>
#include <string.h>

#include "core/base/size.h"
#include "core/json/base64.h"
#include "core/kernels/kernels.h"

size_t fragment_room(const Fragment *fragment, size_t n_items) {
    size_t per_item =
        fragment->kind == FRAGMENT_JSON ? DECIMAL_MAX_SIZE + 2 * fragment->tensor->shape.rank : 6;
    return n_items * per_item + DECIMAL_SLACK;
}

size_t fragment_size(const Fragment *fragment) {
    switch (fragment->kind) {
    case FRAGMENT_BYTES:
        return fragment->n_items;
    case FRAGMENT_F16:
        return 2 * fragment->n_items;
    case FRAGMENT_BASE64:
        return 4 * size_div_up(fragment->n_items * (fragment->is_f16 ? 2 : 4), 3);
    default:
        return SIZE_MAX;
    }
}

/* How many axes, from the last, start anew at this element. */
static size_t count_starts(const Shape *shape, size_t index) {
    size_t n = 0;
    for (; n < shape->rank && index % shape->dims[shape->rank - 1 - n] == 0; n++)
        index /= shape->dims[shape->rank - 1 - n];
    return n;
}

char *fragment_open(const Shape *shape, size_t index, char *out) {
    for (size_t n = count_starts(shape, index); n > 0; n--)
        *out++ = '[';
    return out;
}

char *fragment_close(const Shape *shape, size_t index, char *out) {
    size_t n_ends = count_starts(shape, index + 1);
    memset(out, ']', n_ends);
    out += n_ends;
    if (n_ends < shape->rank)
        *out++ = ',';
    return out;
}

char *fragment_integer(long long number, char *out) {
    char digits[FRAGMENT_INTEGER_SIZE], *end = digits + sizeof digits, *first = end;
    unsigned long long rest = number < 0 ? -(unsigned long long)number : (unsigned long long)number;
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (number < 0)
        *--first = '-';
    return mempcpy(out, first, (size_t)(end - first));
}

/* Each followed by a comma. */
static char *write_values(const Fragment *fragment, size_t first, size_t n, char *out) {
    const Result *tensor = fragment->tensor;
    if (tensor->element == ELEMENT_FLOAT)
        return kernels.write_decimals(out, (const float *)tensor->data + first, n,
                                      fragment->decimals);
    for (size_t i = first; i < first + n; i++) {
        out = tensor->element == ELEMENT_FLAG
                  ? stpcpy(out, ((const bool *)tensor->data)[i] ? "true" : "false")
                  : fragment_integer(((const int32_t *)tensor->data)[i], out);
        *out++ = ',';
    }
    return out;
}

static char *write_lists(const Fragment *fragment, size_t first, size_t n_items, char *out) {
    const Shape *shape = &fragment->tensor->shape;
    size_t width = shape->rank ? shape->dims[shape->rank - 1] : 1;
    for (size_t at = first, end = first + n_items, n; at < end; at += n) {
        n = size_min(end - at, width - at % width);
        out = write_values(fragment, at, n, fragment_open(shape, at, out));
        out = fragment_close(shape, at + n - 1, out - 1);
    }
    return out;
}

static char *write_base64_f16(const float *values, size_t n_values, char *out) {
    uint8_t halves[2 * 256 * FRAGMENT_STEP];
    for (size_t at = 0; at < n_values; at += sizeof halves / 2) {
        size_t n = size_min(n_values - at, sizeof halves / 2);
        kernels.narrow_f16(values + at, halves, n);
        out = base64_encode(out, halves, 2 * n);
    }
    return out;
}

char *fragment_write(const Fragment *fragment, size_t first, size_t n_items, char *out) {
    if (fragment->kind == FRAGMENT_JSON)
        return write_lists(fragment, first, n_items, out);
    assert(fragment->kind != FRAGMENT_BYTES && first % FRAGMENT_STEP == 0);
    const float *values = (const float *)fragment->tensor->data + first;
    if (fragment->kind == FRAGMENT_F16) {
        kernels.narrow_f16(values, out, n_items);
        return out + 2 * n_items;
    }
    return fragment->is_f16 ? write_base64_f16(values, n_items, out)
                            : base64_encode(out, (const uint8_t *)values, 4 * n_items);
}
