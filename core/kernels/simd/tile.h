/*
 * The innermost product: a few rows times a few panels, with every sum in a register.
 *
 * A panel is PANEL columns of the right-hand matrix, stored depth first. Each result is a chain
 * of fused multiply-adds in order of depth, so no way of cutting up the rows and columns of a
 * product changes a bit of it.
 */
#pragma once

#include <string.h>

#include "core/kernels/simd/functions.h"

enum {
    PANEL = LANES > 8 ? 2 * LANES : 16, /* at least two vectors, and a cache line of floats */
    TILE_ROWS = 6,            /* their sums and one row of the panels all but fill the registers */
    TILE_PANELS = 64 / PANEL, /* the most that a tile takes */
    TALL_PANELS = LANES > 8 ? 2 : 1, /* what it takes with all TILE_ROWS rows */
};

/* A column of tiles. */
typedef struct {
    View a; /* (n_rows, depth) */
    DType dtype;
    const char *b;            /* (n_panels, depth, PANEL) values of that dtype */
    size_t b_step, b_gap;     /* bytes to the next depth, and to the next panel */
    View c;                   /* (n_rows, PANEL), or tile_panels(n_rows) times as wide */
    size_t c_gap;             /* columns from one panel's results to the next's */
    bool resumes;             /* the sums start from c, not from 0 */
    bool is_part;             /* or they start from 0 even so, and c is added at the end */
    float scale;              /* multiplies the finished sums */
    const Epilogue *epilogue; /* or NULL; with one, the scale is 1 */
    /* What to prefetch meanwhile, with its own step and gap. Any address will do. */
    uintptr_t ahead;
    size_t ahead_step, ahead_gap;
} Strip;

/*
 * Few rows take several panels at once. That gives enough independent sums, and a core draws more
 * from memory in several runs than in one.
 */
static inline __attribute__((always_inline)) size_t tile_panels(size_t n_rows) {
    return n_rows == 1 ? TILE_PANELS : n_rows <= 3 ? 2 : TALL_PANELS;
}

enum { PANEL_VECS = PANEL / LANES, MAX_SUMS = TILE_ROWS * TALL_PANELS * PANEL_VECS };

/* Constants wherever it is used, so that each shape compiles to a loop of its own. */
typedef struct {
    DType dtype;
    size_t n_rows, n_panels;
} TileShape;

/* Adds one depth's terms to sums[panel][row][vector]. */
SIMD_INLINE void add_terms(TileShape tile, Vec *sums, const float *a, size_t a_stride,
                           const char *b, size_t b_gap) {
    UNROLLED
    for (size_t panel = 0; panel < tile.n_panels; panel++) {
        Vec weights[PANEL_VECS];
        UNROLLED
        for (size_t v = 0; v < PANEL_VECS; v++)
            weights[v] =
                vec_load_stored(tile.dtype, b + panel * b_gap + v * LANES * dtype_size(tile.dtype));
        UNROLLED
        for (size_t row = 0; row < tile.n_rows; row++) {
            Vec input = vec_set(a[row * a_stride]);
            UNROLLED
            for (size_t v = 0; v < PANEL_VECS; v++, sums++)
                *sums = vec_fma(input, weights[v], *sums);
        }
    }
}

SIMD_INLINE float *address_of_sum(TileShape tile, View c, size_t c_gap, size_t i) {
    size_t panel = i / PANEL_VECS / tile.n_rows, row = i / PANEL_VECS % tile.n_rows;
    return view_row(c, row) + panel * c_gap + i % PANEL_VECS * LANES;
}

SIMD_INLINE size_t count_sums(TileShape tile) {
    return tile.n_panels * tile.n_rows * PANEL_VECS;
}

SIMD_INLINE void add_to_sums(TileShape tile, Vec *sums, View terms, size_t gap) {
    UNROLLED
    for (size_t i = 0; i < count_sums(tile); i++)
        sums[i] += vec_load(address_of_sum(tile, terms, gap, i));
}

/* The other activations need the registers that the sums fill. */
SIMD_INLINE bool fits_registers(const Epilogue *epilogue) {
    return epilogue->activation == ACTIVATION_NONE || epilogue->activation == ACTIVATION_RELU;
}

SIMD_INLINE void finish_in_registers(TileShape tile, Vec *sums, const Strip *strip, size_t row) {
    const Epilogue *epilogue = strip->epilogue;
    if (epilogue->bias)
        add_to_sums(tile, sums, (View){(float *)epilogue->bias, .stride = 0}, strip->c_gap);
    if (epilogue->activation == ACTIVATION_RELU) {
        UNROLLED
        for (size_t i = 0; i < count_sums(tile); i++)
            sums[i] = vec_relu(sums[i]);
    }
    if (epilogue->residual.data)
        add_to_sums(tile, sums, view_rows(epilogue->residual, row, tile.n_rows), strip->c_gap);
}

SIMD_INLINE void multiply_tile(TileShape tile, const Strip *strip, size_t row, uintptr_t ahead) {
    const size_t n_sums = count_sums(tile), c_gap = strip->c_gap;
    View c = view_rows(strip->c, row, tile.n_rows);
    Vec sums[MAX_SUMS];
    bool adds_c_first = strip->resumes && !strip->is_part;
    UNROLLED
    for (size_t i = 0; i < n_sums; i++)
        sums[i] = adds_c_first ? vec_load(address_of_sum(tile, c, c_gap, i)) : vec_set(0);
    const float *a = view_row(strip->a, row), *end = a + strip->a.n_cols;
    const char *b = strip->b;
#pragma GCC unroll 4
    for (; a != end; a++, b += strip->b_step, ahead += strip->ahead_step) {
        if (tile.n_panels <= TALL_PANELS) { /* more runs at once are fetched faster unasked */
            prefetch(ahead);
            if (tile.n_panels > 1)
                prefetch(ahead + strip->ahead_gap);
        }
        add_terms(tile, sums, a, strip->a.stride, b, strip->b_gap);
    }
    if (strip->resumes && strip->is_part)
        add_to_sums(tile, sums, c, c_gap);
    if (strip->epilogue && fits_registers(strip->epilogue))
        finish_in_registers(tile, sums, strip, row);
    Vec scale = vec_set(strip->scale);
    UNROLLED
    for (size_t i = 0; i < n_sums; i++)
        vec_store(address_of_sum(tile, c, c_gap, i), sums[i] * scale);
}

SIMD_INLINE void finish_as(Activation activation, const Strip *strip, size_t first, size_t count) {
    const float *bias = strip->epilogue->bias;
    const View c = strip->c, residual = strip->epilogue->residual;
    for (size_t i = 0; i < c.n_cols; i += LANES) {
        size_t col = i / PANEL * strip->c_gap + i % PANEL;
        for (size_t row = first; row < first + count; row++) {
            Vec v = vec_load(view_row(c, row) + col);
            v = vec_activate(activation, bias ? v + vec_load(bias + col) : v);
            if (residual.data)
                v += vec_load(view_row(residual, row) + col);
            vec_store(view_row(c, row) + col, v);
        }
    }
}

/* Any other epilogue, on a tile that has just left the registers. One copy serves every shape. */
SIMD __attribute__((noinline)) static void finish(const Strip *strip, size_t first, size_t count) {
    if (strip->epilogue->activation == ACTIVATION_GELU)
        finish_as(ACTIVATION_GELU, strip, first, count);
    else
        finish_as(strip->epilogue->activation, strip, first, count);
}

SIMD_INLINE void multiply_as(TileShape tile, const Strip *strip, size_t first, size_t n_tiles) {
    for (size_t i = 0, row = first; i < n_tiles; i++, row += tile.n_rows) {
        for (size_t panel = 0; strip->epilogue && panel < tile.n_panels; panel++) {
            prefetch_part(strip->c, row, tile.n_rows, panel * strip->c_gap, PANEL);
            prefetch_part(strip->epilogue->residual, row, tile.n_rows, panel * strip->c_gap, PANEL);
        }
        multiply_tile(tile, strip, row, strip->ahead + i * strip->a.n_cols * strip->ahead_step);
        if (strip->epilogue && !fits_registers(strip->epilogue))
            finish(strip, row, tile.n_rows);
    }
}

SIMD_INLINE void multiply_rows_as(DType dtype, size_t height, const Strip *strip, size_t first,
                                  size_t n_tiles) {
    if (tile_panels(height) > 1 && strip->c.n_cols > PANEL)
        multiply_as((TileShape){dtype, height, tile_panels(height)}, strip, first, n_tiles);
    else
        multiply_as((TileShape){dtype, height, 1}, strip, first, n_tiles);
}

SIMD_INLINE void multiply_stored_as(DType dtype, const Strip *strip, size_t first, size_t height,
                                    size_t n_tiles) {
    if (height == 6)
        multiply_rows_as(dtype, 6, strip, first, n_tiles);
    else if (height == 5)
        multiply_rows_as(dtype, 5, strip, first, n_tiles);
    else if (height == 4)
        multiply_rows_as(dtype, 4, strip, first, n_tiles);
    else if (height == 3)
        multiply_rows_as(dtype, 3, strip, first, n_tiles);
    else if (height == 2)
        multiply_rows_as(dtype, 2, strip, first, n_tiles);
    else
        multiply_rows_as(dtype, 1, strip, first, n_tiles);
}

/* Computes `n_tiles` tiles of `height` rows each, at most TILE_ROWS, from row `first` down. */
SIMD static void tile_multiply(const Strip *strip, size_t first, size_t height, size_t n_tiles) {
    if (strip->dtype == DTYPE_F32)
        multiply_stored_as(DTYPE_F32, strip, first, height, n_tiles);
    else if (strip->dtype == DTYPE_F16)
        multiply_stored_as(DTYPE_F16, strip, first, height, n_tiles);
    else
        multiply_stored_as(DTYPE_BF16, strip, first, height, n_tiles);
}

/*
 * c = scale * a b^T for one row of a, and PANEL rows of b whose length is a multiple of LANES.
 * Packing would cost more than the product, so b is transposed in registers. The sums are a tile's.
 */
SIMD static void tile_multiply_row(const float *a, View b, float scale, float *c) {
    Vec sums[PANEL_VECS] = {0};
    for (size_t k = 0; k < b.n_cols; k += LANES) {
        UNROLLED
        for (size_t v = 0; v < PANEL_VECS; v++) {
            Vec square[LANES];
            vec_load_transposed(view_row(b, v * LANES) + k, b.stride * sizeof *a, square);
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                sums[v] = vec_fma(vec_set(a[k + i]), square[i], sums[v]);
        }
        /* Fetches as much of the next PANEL rows as was just used of these. */
        enum { LINE = CACHE_LINE / sizeof *a, N_LINES = PANEL * LANES / LINE };
        const float *next = b.data + k / LINE * LINE;
        for (size_t row = PANEL + k % LINE * PANEL / LINE, end = row + N_LINES; row < end; row++)
            prefetch((uintptr_t)next + row * b.stride * sizeof *next);
    }
    UNROLLED
    for (size_t v = 0; v < PANEL_VECS; v++)
        vec_store(c + v * LANES, sums[v] * scale);
}

/* Moves a square of LANES x LANES values, of `size` bytes each, without changing their bits. */
SIMD_INLINE void transpose_square(size_t size, const char *from, size_t from_step, char *to,
                                  size_t to_step) {
    Vec square[LANES];
    if (size == 4) {
        vec_load_transposed(from, from_step, square);
    } else {
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            square[i] = (Vec)vec_load_u16(from + i * from_step);
        vec_transpose(square);
    }
    UNROLLED
    for (size_t i = 0; i < LANES; i++, to += to_step)
        if (size == 4)
            vec_store(to, square[i]);
        else
            vec_store_u16(to, (Bits)square[i]);
}

/* Packs as much of a full panel's depth as vectors can, and returns how much that is. */
SIMD_INLINE size_t pack_vectors(size_t size, Strided source, size_t depth, char *panel) {
    if (source.out_stride == 1) {
        for (size_t k = 0; k < depth; k++) {
            UNROLLED
            for (size_t i = 0; i < PANEL * size; i += sizeof(Vec))
                vec_store(panel + k * PANEL * size + i,
                          vec_load(source.data + k * source.in_stride * size + i));
        }
        return depth;
    }
    size_t k = 0;
    for (; k + LANES <= depth; k += LANES)
        for (size_t out = 0; out < PANEL; out += LANES)
            transpose_square(size, source.data + (out * source.out_stride + k) * size,
                             source.out_stride * size, panel + (k * PANEL + out) * size,
                             PANEL * size);
    return k;
}

/* to = from^T. Where a side is no multiple of LANES, its last square overlaps the one before. */
SIMD static void tile_transpose(View from, View to) {
    if (from.n_rows < LANES || from.n_cols < LANES) {
        for (size_t row = 0; row < to.n_rows; row++)
            values_gather(DTYPE_F32, (const char *)(from.data + row), from.stride,
                          (char *)view_row(to, row), to.n_cols);
        return;
    }
    for (size_t i = 0; i < from.n_rows; i += LANES)
        for (size_t j = 0; j < from.n_cols; j += LANES) {
            size_t row = size_min(i, from.n_rows - LANES), col = size_min(j, from.n_cols - LANES);
            transpose_square(4, (const char *)(view_row(from, row) + col), from.stride * 4,
                             (char *)(view_row(to, col) + row), to.stride * 4);
        }
}

/* Copies up to PANEL rows of a source into a panel, padded with zeros. */
SIMD static void tile_pack(DType dtype, Strided source, size_t n_out, size_t depth, void *panel) {
    size_t k = 0, step = PANEL * dtype_size(dtype);
    if (n_out < PANEL)
        memset(panel, 0, depth * step);
    else if (dtype == DTYPE_F32)
        k = pack_vectors(4, source, depth, panel);
    else
        k = pack_vectors(2, source, depth, panel);
    for (; k < depth; k++)
        values_gather(dtype, source_at(source, dtype, 0, k).data, source.out_stride,
                      (char *)panel + k * step, n_out);
}
