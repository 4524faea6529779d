/*
 * The int8 product, in tiles as the float32 one is. A block's integer sums fill the registers, and
 * are then scaled and added to float sums, which wait in the cache.
 *
 * The instruction set supplies:
 *
 *   DOTS, DOTS_INLINE   as SIMD and SIMD_INLINE, with the instructions for these three
 *   Dots                a vector of integer sums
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
    N_STREAMS = 4,
    LEAD = 2, /* blocks by which prefetching runs ahead in each */
};

typedef Vec TileSums[TILE_ROWS][PANEL_VECS];

typedef struct {
    size_t row, col;
} Corner;

/* Adds one block's terms. `n_rows` is a constant, so that each height has code of its own. */
DOTS_INLINE void add_block(size_t n_rows, View x, size_t b, const char *weights, TileSums sums) {
    const InputBlock *inputs[TILE_ROWS];
    Dots dots[TILE_ROWS][PANEL_VECS];
    UNROLLED
    for (size_t row = 0; row < n_rows; row++) {
        inputs[row] = (const InputBlock *)view_row(x, row) + b;
        dots[row][0] = dots[row][1] = dots_start(inputs[row]);
    }
    UNROLLED
    for (size_t quad = 0; quad < QUADS; quad++, weights += PANEL_VECS * sizeof(Vec)) {
        Bits low = (Bits)vec_load(weights), high = (Bits)vec_load(weights + sizeof(Vec));
        UNROLLED
        for (size_t row = 0; row < n_rows; row++) {
            Bits input = bits_load_one(inputs[row]->quads[quad]);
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
                                   inputs[row]->scale * scales[v], sums[row][v]);
    }
}

/* The first n columns of a tile's sums become y. Adding -0 changes no value. */
DOTS_INLINE void finish_as(Activation activation, size_t n, TileSums sums, Epilogue epilogue,
                           View y) {
    for (size_t col = 0; col < n; col += LANES) {
        Vec bias = epilogue.bias ? vec_load_upto(epilogue.bias + col, n - col, 0) : vec_set(-0.0F);
        for (size_t row = 0; row < y.n_rows; row++) {
            Vec v = vec_activate(activation, sums[row][col / LANES] + bias);
            if (epilogue.residual.data)
                v += vec_load_upto(view_row(epilogue.residual, row) + col, n - col, 0);
            vec_store_upto(view_row(y, row) + col, n - col, v);
        }
    }
}

/* Stores the sums of a tile of y. The commonest cases have code of their own. */
DOTS __attribute__((noinline)) static void finish(TileSums sums, const Epilogue *epilogue,
                                                  const View *y, Corner at, size_t n_rows) {
    Epilogue part = epilogue_at(epilogue, at.row, at.col);
    View tile = {view_row(*y, at.row) + at.col, n_rows, size_min(PANEL, y->n_cols - at.col),
                 y->stride};
    if (tile.n_cols == PANEL && part.activation == ACTIVATION_NONE)
        finish_as(ACTIVATION_NONE, PANEL, sums, part, tile);
    else if (tile.n_cols == PANEL && part.activation == ACTIVATION_GELU)
        finish_as(ACTIVATION_GELU, PANEL, sums, part, tile);
    else
        finish_as(part.activation, tile.n_cols, sums, part, tile);
}

/* Meanwhile it fetches `step` bytes for each block, from `ahead` on. */
DOTS_INLINE void multiply_tile(size_t n_rows, View x, const char *panel, size_t n_blocks,
                               uintptr_t ahead, size_t step, TileSums results) {
    TileSums sums;
    UNROLLED
    for (size_t row = 0; row < n_rows; row++)
        sums[row][0] = sums[row][1] = vec_set(0);
    for (size_t b = 0; b < n_blocks; b++) {
        prefetch_bytes(ahead + b * step, step);
        add_block(n_rows, x, b, panel + b * PANEL_BLOCK, sums);
    }
    UNROLLED
    for (size_t row = 0; row < n_rows; row++) {
        results[row][0] = sums[row][0];
        results[row][1] = sums[row][1];
    }
}

/*
 * All rows pass one panel while the next is fetched, each tile asking for its share. Rows are
 * shared evenly among the tiles, so none has fewer than two.
 */
DOTS static void apply_to_many(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                               const void *next) {
    size_t n_blocks = size_div_up(matrix->n_in, BLOCK), n_tiles = size_div_up(y.n_rows, TILE_ROWS);
    size_t least = y.n_rows / n_tiles, n_taller = y.n_rows % n_tiles;
    const char *panel = matrix->data;
    for (size_t col = 0; col < y.n_cols; col += PANEL, panel += n_blocks * PANEL_BLOCK) {
        uintptr_t ahead =
            (uintptr_t)(col + PANEL < y.n_cols ? panel + n_blocks * PANEL_BLOCK : next);
        size_t step = ahead ? size_div_up(PANEL_BLOCK, n_tiles) : 0;
        for (size_t i = 0, row = 0; i < n_tiles; i++, ahead += n_blocks * step) {
            View rows = view_rows(x, row, least + (i < n_taller));
            prefetch_part(y, row, rows.n_rows, col, PANEL);
            prefetch_part(epilogue->residual, row, rows.n_rows, col, PANEL);
            TileSums sums;
            if (rows.n_rows == 4)
                multiply_tile(4, rows, panel, n_blocks, ahead, step, sums);
            else if (rows.n_rows == 3)
                multiply_tile(3, rows, panel, n_blocks, ahead, step, sums);
            else
                multiply_tile(2, rows, panel, n_blocks, ahead, step, sums);
            finish(sums, epilogue, &y, (Corner){row, col}, rows.n_rows);
            row += rows.n_rows;
        }
    }
}

/*
 * With one tile of rows memory sets the pace, and a core draws most from it in several long runs.
 * So the matrix is cut in N_STREAMS parts, which are read side by side.
 */
DOTS_INLINE void apply_to_few(size_t n_rows, const Matrix *matrix, View x, const Epilogue *epilogue,
                              View y) {
    size_t n_blocks = size_div_up(matrix->n_in, BLOCK), n_panels = size_div_up(y.n_cols, PANEL);
    size_t gap = size_div_up(n_panels, N_STREAMS);
    const char *blocks = matrix->data;
    for (size_t first = 0; first < gap; first++) {
        TileSums sums[N_STREAMS];
        for (size_t i = 0; i < N_STREAMS; i++)
            for (size_t row = 0; row < n_rows; row++)
                sums[i][row][0] = sums[i][row][1] = vec_set(0);
        for (size_t b = 0; b < n_blocks; b++)
            for (size_t i = 0, panel = first; panel < n_panels; i++, panel += gap) {
                const char *block = blocks + (panel * n_blocks + b) * PANEL_BLOCK;
                if (LANES > 8) /* it gains a sixth on Skylake */
                    prefetch_bytes((uintptr_t)block + (size_t)LEAD * PANEL_BLOCK, PANEL_BLOCK);
                add_block(n_rows, x, b, block, sums[i]);
            }
        for (size_t i = 0, panel = first; panel < n_panels; i++, panel += gap)
            finish(sums[i], epilogue, &y, (Corner){0, panel * PANEL}, n_rows);
    }
}

DOTS static void apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                       const void *next) {
    if (y.n_rows == 1)
        apply_to_few(1, matrix, x, epilogue, y);
    else if (y.n_rows == 2)
        apply_to_few(2, matrix, x, epilogue, y);
    else if (y.n_rows == 3)
        apply_to_few(3, matrix, x, epilogue, y);
    else if (y.n_rows == 4)
        apply_to_few(4, matrix, x, epilogue, y);
    else
        apply_to_many(matrix, x, epilogue, y, next);
}

static const MatrixKernels INT8_PANELS = {
    .panel_width = PANEL,
    .apply = apply,
    .unit_rows = 144,
    .unit_cols = 2 * PANEL,
    .thin_unit_cols = PANEL,
    .wants_long_runs = true,
};
