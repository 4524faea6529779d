/*
 * Whole products out of tiles: which comes when, so that caches and memory keep up. Weights were
 * packed into panels as they loaded. Activations, such as keys and values, are packed on the stack
 * as they are needed.
 */
#pragma once

#include "core/kernels/simd/tile.h"

enum {
    /*
     * Each step of a float32 sum rounds at the size of the sum so far. So a sum over weights goes
     * in parts, added afterwards, which halves its error. BERT's and ModernBERT's outliers need
     * that.
     */
    PART_DEPTH = 128,
    STACK_DEPTH = 256, /* of a panel that is packed on the stack */
    MANY_ROWS = 48,
    LEAD = 16, /* depths by which a lone tile's prefetching runs ahead */
};

/* The last columns, fewer than a panel, are computed in a padded copy. */
static void multiply_narrow(const Strip *strip) {
    float padded[TILE_ROWS * PANEL] = {0};
    size_t size = strip->c.n_cols * sizeof *padded;
    Strip tile = *strip;
    tile.epilogue = NULL;
    for (size_t first = 0; first < strip->c.n_rows; first += TILE_ROWS) {
        size_t height = size_min(TILE_ROWS, strip->c.n_rows - first);
        tile.a = view_rows(strip->a, first, height);
        tile.c = view_of(padded, height, PANEL);
        for (size_t row = 0; tile.resumes && row < height; row++)
            memcpy(view_row(tile.c, row), view_row(strip->c, first + row), size);
        tile_multiply(&tile, 0, height, 1);
        for (size_t row = 0; row < height; row++)
            memcpy(view_row(strip->c, first + row), view_row(tile.c, row), size);
    }
    if (strip->epilogue)
        epilogue_apply(strip->epilogue, strip->c);
}

/*
 * Rows are shared evenly among tiles, 16 as 6 + 5 + 5, because a low tile is slow. So is the
 * prefetching, because memory is fastest at a steady pace. Uses the strip up.
 */
static void multiply_strip(Strip *strip) {
    if (strip->c.n_cols < PANEL) {
        multiply_narrow(strip);
        return;
    }
    size_t n_rows = strip->c.n_rows, n_tiles = size_div_up(n_rows, TILE_ROWS);
    size_t height = n_rows / n_tiles, n_taller = n_rows % n_tiles;
    strip->ahead_step = size_div_up(strip->ahead_step, n_tiles);
    if (n_taller > 0)
        tile_multiply(strip, 0, height + 1, n_taller);
    strip->ahead += n_taller * strip->a.n_cols * strip->ahead_step;
    tile_multiply(strip, n_taller * (height + 1), height, n_tiles - n_taller);
}

static size_t strip_width(size_t n_rows, size_t n_cols_left) {
    size_t wide = tile_panels(n_rows) * PANEL;
    return n_cols_left >= wide ? wide : size_min(PANEL, n_cols_left);
}

/* Some of a matrix's panels, which a tile takes together. */
typedef struct {
    size_t col, gap;  /* the first's first output, and the outputs from each to the next */
    size_t width;     /* of them all */
    const void *next; /* where those that come next begin, or NULL */
} Panels;

/* AVX-512 widens on the units that multiply, so for many rows it pays to do that only once. */
static bool widens_first(const Matrix *matrix, size_t n_rows) {
    return LANES > 8 && matrix->dtype != DTYPE_F32 && n_rows >= MANY_ROWS;
}

static void multiply_widened(Strip *strip) {
    _Alignas(CACHE_LINE) float panels[TALL_PANELS][PART_DEPTH * PANEL];
    for (size_t i = 0; i * PANEL < strip->c.n_cols; i++)
        kernel_widen(strip->dtype, strip->b + i * strip->b_gap, panels[i], strip->a.n_cols * PANEL);
    Strip widened = *strip;
    widened.dtype = DTYPE_F32;
    widened.b = (const char *)panels;
    widened.b_step = PANEL * sizeof(float);
    widened.b_gap = sizeof *panels;
    multiply_strip(&widened);
}

/* x is read where it lies. The next part of the weights is fetched while this one is used. */
static void apply_panels(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                         Panels panels) {
    bool widens = widens_first(matrix, y.n_rows);
    size_t step = PANEL * dtype_size(matrix->dtype);
    size_t panel_size = x.n_cols * step, gap = panels.gap / PANEL * panel_size;
    const char *first = (char *)matrix->data + panels.col / PANEL * panel_size;
    Epilogue part = epilogue_at(epilogue, 0, panels.col);
    for (size_t k = 0; k < x.n_cols; k += PART_DEPTH) {
        size_t depth = size_min(PART_DEPTH, x.n_cols - k);
        bool is_last = k + depth == x.n_cols;
        Strip strip = {
            .a = view_cols(x, k, depth),
            .dtype = matrix->dtype,
            .b = first + k * step,
            .b_step = step,
            .b_gap = gap,
            .c = view_cols(y, panels.col, panels.width),
            .c_gap = panels.gap,
            .resumes = k > 0,
            .is_part = true,
            .scale = 1,
            .epilogue = is_last ? &part : NULL,
            .ahead = (uintptr_t)(is_last ? panels.next : first + (k + depth) * step),
            .ahead_step = step,
            .ahead_gap = gap,
        };
        if (y.n_rows <= TILE_ROWS || !strip.ahead) /* a lone tile cannot wait so long */
            strip.ahead = (uintptr_t)strip.b + LEAD * step;
        if (widens)
            multiply_widened(&strip);
        else
            multiply_strip(&strip);
    }
}

/* The weights from output `col` on, or those that follow the matrix. */
static const void *weights_from(const Matrix *matrix, size_t col, const void *next) {
    return col < matrix->n_out ? matrix_part(matrix, col, 0).data : next;
}

/* A tile takes its panels from far apart, so that each of its runs of memory is long. */
static void apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                  const void *next) {
    size_t n_panels = tile_panels(y.n_rows), gap = y.n_cols / (n_panels * PANEL) * PANEL;
    for (size_t col = 0; col < gap; col += PANEL) {
        size_t after = col + PANEL < gap ? col + PANEL : n_panels * gap;
        Panels panels = {col, gap, n_panels * PANEL, weights_from(matrix, after, next)};
        apply_panels(matrix, x, epilogue, y, panels);
    }
    for (size_t col = n_panels * gap; col < y.n_cols; col += PANEL) {
        size_t width = size_min(PANEL, y.n_cols - col);
        Panels panel = {col, PANEL, width, weights_from(matrix, col + PANEL, next)};
        apply_panels(matrix, x, epilogue, y, panel);
    }
}

static void pack(const Matrix *matrix, Strided source) {
    /* Where a source's lines run across the panels, each is used up before it leaves the cache. */
    size_t most = source.out_stride == 1 ? 32 : matrix->n_in;
    size_t step = PANEL * dtype_size(matrix->dtype);
    for (size_t in = 0; in < matrix->n_in; in += most)
        for (size_t out = 0; out < matrix->n_out; out += PANEL)
            tile_pack(matrix->dtype, source_at(source, matrix->dtype, out, in),
                      size_min(PANEL, matrix->n_out - out), size_min(most, matrix->n_in - in),
                      (char *)matrix_part(matrix, out, PANEL).data + in * step);
}

/* Each panel of `from` is a source of its own, for PANEL depths of `to`. */
static void transpose(const Matrix *from, size_t first, const Matrix *to) {
    size_t step = PANEL * dtype_size(to->dtype);
    for (size_t in = 0; in < to->n_in; in += PANEL) {
        Strided panel = {matrix_part(from, in, PANEL).data, PANEL, 1};
        for (size_t out = 0; out < to->n_out; out += PANEL)
            tile_pack(to->dtype, source_at(panel, to->dtype, first + out, 0),
                      size_min(PANEL, to->n_out - out), size_min(PANEL, to->n_in - in),
                      (char *)matrix_part(to, out, PANEL).data + in * step);
    }
}

/* A short sequence's keys fill no panel, and tile_pack would move them one value at a time. */
static void pack_activations(Strided b, size_t n_out, size_t depth, float *panel) {
    if (n_out == PANEL || b.in_stride != 1) {
        tile_pack(DTYPE_F32, b, n_out, depth, panel);
        return;
    }
    memset(panel, 0, depth * PANEL * sizeof *panel);
    tile_transpose((View){(float *)b.data, n_out, depth, b.out_stride},
                   (View){panel, depth, n_out, PANEL});
}

/* c = scale * a b^T, for a `b` that is not packed. If it `adds` to c, the scale is 1. */
static void multiply_unpacked(View a, Strided b, float scale, bool adds, View c) {
    _Alignas(CACHE_LINE) float panels[TILE_PANELS][STACK_DEPTH * PANEL];
    for (size_t k = 0; k < a.n_cols; k += STACK_DEPTH) {
        size_t depth = size_min(STACK_DEPTH, a.n_cols - k);
        for (size_t col = 0, width; col < c.n_cols; col += width) {
            width = strip_width(c.n_rows, c.n_cols - col);
            Strip strip = {.a = view_cols(a, k, depth),
                           .b = (const char *)panels,
                           .b_step = PANEL * sizeof(float),
                           .b_gap = sizeof *panels,
                           .c = view_cols(c, col, width),
                           .c_gap = PANEL,
                           .resumes = adds || k > 0,
                           .scale = k + depth == a.n_cols ? scale : 1,
                           .ahead = (uintptr_t)panels};
            if (b.out_stride == 1 && c.n_rows <= TILE_ROWS && width >= PANEL) {
                /* Values that are read once are read where they are. */
                strip.b = source_at(b, DTYPE_F32, col, k).data;
                strip.b_step = strip.ahead_step = b.in_stride * sizeof(float);
                strip.b_gap = strip.ahead_gap = PANEL * sizeof(float);
                strip.ahead = (uintptr_t)strip.b + LEAD * strip.b_step;
            } else {
                for (size_t i = 0; i < width; i += PANEL)
                    pack_activations(source_at(b, DTYPE_F32, col + i, k), size_min(PANEL, width),
                                     depth, panels[i / PANEL]);
            }
            multiply_strip(&strip);
        }
    }
}

static void product_transposed(View a, View b, float scale, bool adds, View c) {
    if (adds || a.n_rows > 1 || a.n_cols % LANES != 0 || c.n_cols < PANEL) {
        multiply_unpacked(a, (Strided){(const char *)b.data, b.stride, 1}, scale, adds, c);
        return;
    }
    for (size_t next = 0; next < c.n_cols; next += PANEL) {
        size_t col = size_min(next, c.n_cols - PANEL); /* the last overlaps the one before */
        tile_multiply_row(a.data, view_rows(b, col, PANEL), scale, c.data + col);
    }
}

static void product(View a, View b, bool adds, View c) {
    multiply_unpacked(a, (Strided){(const char *)b.data, 1, b.stride}, 1, adds, c);
}

/* A tile wants its left operand row by row, so blocks of a are transposed on the stack. */
static void add_outer_products(View a, View b, View c) {
    enum { HEIGHT = 64, DEPTH = 128 };
    _Alignas(CACHE_LINE) float block[HEIGHT * (DEPTH + PANEL)];
    for (size_t k = 0; k < a.n_rows; k += DEPTH)
        for (size_t row = 0; row < c.n_rows; row += HEIGHT) {
            View transposed = {block, size_min(HEIGHT, c.n_rows - row),
                               size_min(DEPTH, a.n_rows - k),
                               DEPTH + PANEL}; /* rows that do not crowd the same cache sets */
            tile_transpose(view_cols(view_rows(a, k, transposed.n_cols), row, transposed.n_rows),
                           transposed);
            product(transposed, view_rows(b, k, transposed.n_cols), true,
                    view_rows(c, row, transposed.n_rows));
        }
}

static const MatrixKernels PANELS = {
    .panel_width = PANEL,
    .pack = pack,
    .transpose = transpose,
    .apply = apply,
    .unit_rows = 24 * TILE_ROWS, /* so that at common widths their inputs stay in L2 */
    .unit_cols = TALL_PANELS * PANEL,
    .thin_unit_cols = TILE_PANELS * PANEL,
    .wants_long_runs = true,
};

static const ProductKernels SIMD_PRODUCTS = {
    .product_transposed = product_transposed,
    .product = product,
    .add_outer_products = add_outer_products,
    .matrices = {[DTYPE_F32] = &PANELS, [DTYPE_F16] = &PANELS, [DTYPE_BF16] = &PANELS},
};
