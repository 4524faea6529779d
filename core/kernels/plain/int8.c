/* int8 in plain C: how weights are stored for every table, and the reference for the rest. */
#include "core/kernels/int8.h"

#include <string.h>

#include "core/base/size.h"

enum { HALF = BLOCK / 2 };

/* Summed as a vector's lanes are, so that every table finds the same scale. */
static float squared_length(const float half[HALF]) {
    float sums[HALF];
    for (size_t i = 0; i < HALF; i++)
        sums[i] = half[i] * half[i];
    for (size_t n = HALF / 2; n > 0; n /= 2)
        for (size_t i = 0; i < n; i++)
            sums[i] += sums[n + i];
    return sums[0];
}

/* To nearest even, without a call. */
static int32_t round_small(float value) {
    return isnan(value) ? 0 : (int32_t)(value + ROUNDER - ROUNDER);
}

static uint8_t *weight_at(WeightBlock block, size_t i) {
    return (uint8_t *)block.data + (i % QUADS * block.width + block.out) * 4 + i / QUADS;
}

static char *scale_at(WeightBlock block) {
    return block.data + BLOCK * block.width + block.out * sizeof(uint16_t);
}

/* A bfloat16 is the high half of a float. */
static float weight_scale(WeightBlock block) {
    uint16_t high;
    memcpy(&high, scale_at(block), sizeof high);
    float scale;
    memcpy(&scale, &(uint32_t){(uint32_t)high << 16}, sizeof scale);
    return scale;
}

void int8_store(const float *values, WeightBlock to) {
    float x[BLOCK] = {0}, largest = LEAST_LENGTH;
    memcpy(x, values, to.n_values * sizeof *x);
    for (size_t i = 0; i < BLOCK; i++)
        largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    float length = sqrtf(fmaxf(squared_length(x), squared_length(x + HALF)));
    float least_scale = fmaxf(largest / INT8_MAX, length / WEIGHT_LIMIT);
    uint32_t bits;
    memcpy(&bits, &least_scale, sizeof bits);
    uint16_t rounded_up = (uint16_t)((bits + UINT16_MAX) >> 16);
    memcpy(scale_at(to), &rounded_up, sizeof rounded_up);
    float factor = 1 / weight_scale(to);
    for (size_t i = 0; i < BLOCK; i++)
        *weight_at(to, i) = (uint8_t)(round_small(x[i] * factor) + WEIGHT_OFFSET);
}

void int8_load(WeightBlock from, float *values) {
    float scale = weight_scale(from);
    for (size_t i = 0; i < from.n_values; i++)
        values[i] = scale * (float)(*weight_at(from, i) - WEIGHT_OFFSET);
}

void int8_copy(WeightBlock from, WeightBlock to) {
    for (size_t i = 0; i < QUADS; i++)
        memcpy(weight_at(to, i), weight_at(from, i), 4);
    memcpy(scale_at(to), scale_at(from), sizeof(uint16_t));
}

static void quantize_block(const float x[BLOCK], InputBlock *block) {
    float pair = 0;
    for (size_t half = 0; half < BLOCK; half += HALF)
        for (size_t i = half; i < half + QUADS; i++)
            pair = fmaxf(pair, fabsf(x[i]) + fabsf(x[i + QUADS]));
    block->scale = input_scale(squared_length(x), squared_length(x + HALF), pair);
    float factor = 1 / block->scale;
    int32_t sums[2] = {0};
    for (size_t i = 0; i < BLOCK; i++) {
        int32_t rounded = round_small(x[i] * factor);
        block->quads[i % QUADS][i / QUADS] = (int8_t)rounded;
        sums[i / HALF] += rounded;
    }
    input_set_starts(block, sums[0], sums[1]);
}

static void quantize(const float *x, size_t n, void *quantized) {
    InputBlock *block = quantized;
    for (size_t i = 0; i < n; i += BLOCK) {
        float padded[BLOCK] = {0};
        quantize_block(memcpy(padded, x + i, size_min(BLOCK, n - i) * sizeof *x), block++);
    }
}

/* With a panel of one output, the bytes of both operands lie in the same order. */
static float dot(const InputBlock *inputs, char *weights, size_t n_blocks) {
    float sum = 0;
    for (size_t b = 0; b < n_blocks; b++, weights += BLOCK_BYTES) {
        const int8_t *bytes = (const int8_t *)&inputs[b].quads;
        int32_t whole = inputs[b].start;
        for (size_t i = 0; i < BLOCK; i++)
            whole += bytes[i] * (uint8_t)weights[i];
        sum = fmaf((float)whole, inputs[b].scale * weight_scale((WeightBlock){weights, 1}), sum);
    }
    return sum;
}

static void apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                  const void *next) {
    (void)next;
    for (size_t out = 0; out < y.n_cols; out++)
        for (size_t row = 0; row < y.n_rows; row++)
            view_row(y, row)[out] =
                dot((const InputBlock *)view_row(x, row), matrix_part(matrix, out, 1).data,
                    size_div_up(matrix->n_in, BLOCK));
    epilogue_apply(epilogue, y);
}

void plain_install_int8(Kernels *table) {
    static const MatrixKernels row_major = {
        .panel_width = 1, .apply = apply, .unit_rows = 128, .unit_cols = 16, .thin_unit_cols = 16};
    table->quantize = quantize;
    table->int8 = &row_major;
}
