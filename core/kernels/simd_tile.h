/*
 * The innermost product: a few rows times a few panels, with every sum in a register.
 *
 * A panel is PANEL columns of the right-hand matrix, stored depth first. Each result is one chain
 * of fused multiply-adds in order of depth, so no way of cutting up a product changes a bit of it.
 */
#pragma once

#include "core/kernels/simd.h"

#ifdef SIMD_NAME

enum {
    PANEL = 16,      /* a cache line of floats */
    TILE_ROWS = 6,   /* their sums and one row of a panel all but fill the registers */
    TILE_PANELS = 4, /* the most that a tile takes */
    CACHE_LINE = 64,
};

/* A column of tiles. */
typedef struct {
    View a; /* (n_rows, depth) */
    DType dtype;
    const char *b;
    size_t b_step, b_gap;     /* bytes to the next depth, and to the next panel */
    View c;                   /* one panel wide, or tile_panels(n_rows) */
    bool resumes;             /* the sums start from c, not from 0 */
    float scale;              /* multiplies the finished sums */
    const Epilogue *epilogue; /* or NULL; with one, the scale is 1 */
    /* What to prefetch meanwhile, and the bytes to move on at each depth. Any address will do. */
    uintptr_t ahead;
    size_t ahead_step;
} Strip;

/*
 * Few rows take several panels at once. That gives enough independent sums, and a core draws more
 * from memory in several runs than in one.
 */
static inline __attribute__((always_inline)) size_t tile_panels(size_t n_rows) {
    return n_rows == 1 ? TILE_PANELS : n_rows <= 3 ? 2 : 1;
}

/* Unless it is inlined at once, gcc takes this for a function with no effect and drops the call. */
static inline __attribute__((always_inline)) void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* Computes `n_tiles` tiles of `height` rows each, at most TILE_ROWS, from row `first` down. */
void tile_multiply(const Strip *strip, size_t first, size_t height, size_t n_tiles);

/*
 * c = scale * a b^T for one row of a, and PANEL rows of b whose length is a multiple of LANES.
 * Packing would cost more than the product, so b is turned in registers. The sums are a tile's.
 */
void tile_multiply_row(const float *a, View b, float scale, float *c);

/* Copies up to PANEL rows of a source into a panel, padded with zeros. */
void tile_pack(DType dtype, Source source, size_t n_out, size_t depth, void *panel);

/* to = from^T */
void tile_turn(View from, View to);

#endif
