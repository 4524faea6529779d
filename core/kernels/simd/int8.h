/*
 * The int8 product, in tiles as the float32 one is. A block's integer sums fill the registers, and
 * are then scaled and added to float sums, which wait in the cache.
 *
 * The instruction set supplies:
 *
 *   DOTS, DOTS_INLINE   as SIMD and SIMD_INLINE, with the instructions for these three
 *   dots_start          where the sums with a block of inputs start
 *   dots_add            adds the products of a quad of inputs with a quad of weights in each lane
 *   dots_total          each lane's sum, as a 32-bit integer
 */
#pragma once

#include <string.h>

#include "core/kernels/int8.h"
#include "core/kernels/simd/functions.h"

enum {
    PANEL_VECS = 2,
    PANEL = PANEL_VECS * LANES,
    PANEL_BLOCK = PANEL * BLOCK_BYTES,
    TILE_ROWS = 4,
    LEAD = 4 * PANEL_BLOCK, /* bytes by which a lone tile's prefetching runs ahead */
};

typedef struct {
    View x; /* rows of InputBlocks */
    size_t n_blocks;
    const char *panel;
    /* What to prefetch meanwhile, and the bytes of it for each block. Any address will do. */
    uintptr_t ahead;
    size_t ahead_step;
} Tile;

/* Adds one block's terms to sums[row][vector]. */
DOTS_INLINE void add_block(size_t n_rows, const InputBlock *const inputs[], size_t b,
                           const char *weights, Vec sums[][PANEL_VECS]) {
    Bits dots[TILE_ROWS][PANEL_VECS];
    UNROLLED
    for (size_t row = 0; row < n_rows; row++)
        dots[row][0] = dots[row][1] = dots_start(&inputs[row][b]);
    UNROLLED
    for (size_t quad = 0; quad < QUADS; quad++, weights += PANEL_VECS * sizeof(Vec)) {
        Bits low = (Bits)vec_load(weights), high = (Bits)vec_load(weights + sizeof(Vec));
        UNROLLED
        for (size_t row = 0; row < n_rows; row++) {
            Bits input = bits_load_one(inputs[row][b].quads[quad]);
            dots[row][0] = dots_add(dots[row][0], low, input);
            dots[row][1] = dots_add(dots[row][1], high, input);
        }
    }
    Vec scales[] = {vec_load_bf16(weights), vec_load_bf16(weights + LANES * sizeof(uint16_t))};
    UNROLLED
    for (size_t row = 0; row < n_rows; row++) {
        UNROLLED
        for (size_t v = 0; v < PANEL_VECS; v++)
            sums[row][v] = vec_fma(__builtin_convertvector(dots_total(dots[row][v]), Vec),
                                   inputs[row][b].scale * scales[v], sums[row][v]);
    }
}

/* `n_rows` is a constant wherever this is used, so that each height has a loop of its own. */
DOTS_INLINE void multiply_rows(size_t n_rows, const Tile *tile, Vec results[][PANEL_VECS]) {
    Vec sums[TILE_ROWS][PANEL_VECS];
    const InputBlock *inputs[TILE_ROWS];
    UNROLLED
    for (size_t row = 0; row < n_rows; row++) {
        inputs[row] = (const InputBlock *)view_row(tile->x, row);
        sums[row][0] = sums[row][1] = vec_set(0);
    }
    for (size_t b = 0; b < tile->n_blocks; b++) {
        prefetch_bytes(tile->ahead + b * tile->ahead_step, tile->ahead_step);
        add_block(n_rows, inputs, b, tile->panel + b * PANEL_BLOCK, sums);
    }
    UNROLLED
    for (size_t row = 0; row < n_rows; row++) {
        results[row][0] = sums[row][0];
        results[row][1] = sums[row][1];
    }
}

DOTS __attribute__((noinline)) static void multiply_tile(const Tile *tile, Vec sums[][PANEL_VECS]) {
    switch (tile->x.n_rows) {
    case 1:
        multiply_rows(1, tile, sums);
        break;
    case 2:
        multiply_rows(2, tile, sums);
        break;
    case 3:
        multiply_rows(3, tile, sums);
        break;
    default:
        multiply_rows(TILE_ROWS, tile, sums);
    }
}

DOTS_INLINE void finish_as(Activation activation, Vec sums[][PANEL_VECS], const Epilogue *epilogue,
                           View y) {
    const float *bias = epilogue->bias;
    const View residual = epilogue->residual;
    for (size_t col = 0; col < y.n_cols; col += LANES)
        for (size_t row = 0, n = y.n_cols - col; row < y.n_rows; row++) {
            Vec v = sums[row][col / LANES];
            v = vec_activate(activation, bias ? v + vec_load_upto(bias + col, n, 0) : v);
            if (residual.data)
                v += vec_load_upto(view_row(residual, row) + col, n, 0);
            vec_store_upto(view_row(y, row) + col, n, v);
        }
}

/* All rows pass one panel while the next is fetched, each tile asking for its share. */
DOTS static void multiply_panel(Tile tile, const Epilogue *epilogue, View y) {
    const View x = tile.x;
    size_t n_tiles = size_div_up(y.n_rows, TILE_ROWS);
    tile.ahead = (uintptr_t)tile.panel + (n_tiles > 1 ? tile.n_blocks * PANEL_BLOCK : LEAD);
    tile.ahead_step = size_div_up(PANEL_BLOCK, n_tiles);
    for (size_t row = 0; row < y.n_rows; row += TILE_ROWS) {
        Vec sums[TILE_ROWS][PANEL_VECS];
        tile.x = view_rows(x, row, size_min(TILE_ROWS, y.n_rows - row));
        multiply_tile(&tile, sums);
        tile.ahead += tile.n_blocks * tile.ahead_step;
        Epilogue part = epilogue_at(epilogue, row, 0);
        View done = view_rows(y, row, tile.x.n_rows);
        if (part.activation == ACTIVATION_NONE)
            finish_as(ACTIVATION_NONE, sums, &part, done);
        else if (part.activation == ACTIVATION_GELU)
            finish_as(ACTIVATION_GELU, sums, &part, done);
        else
            finish_as(part.activation, sums, &part, done);
    }
}

static void apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y) {
    for (size_t col = 0; col < y.n_cols; col += PANEL) {
        Tile tile = {x, size_div_up(matrix->n_in, BLOCK), matrix_part(matrix, col, PANEL).data};
        Epilogue part = epilogue_at(epilogue, 0, col);
        multiply_panel(tile, &part, view_cols(y, col, size_min(PANEL, y.n_cols - col)));
    }
}

static const MatrixKernels INT8_PANELS = {
    .panel_width = PANEL,
    .apply = apply,
    .unit_rows = 144,
    .unit_cols = 2 * PANEL,
    .thin_unit_cols = 2 * PANEL,
};
