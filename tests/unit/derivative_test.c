/* Each operation's derivative against finite differences of the operation itself. */
#include "core/ops/arrange.h"
#include "core/ops/clusters.h"
#include "core/ops/linear.h"
#include "core/ops/loss.h"
#include "core/ops/mean.h"
#include "core/ops/norm.h"
#include "core/ops/pointwise.h"
#include "core/ops/position.h"
#include "core/ops/rotary.h"
#include "core/variants/reformer/chunked_attention.h"
#include "core/variants/xl/relative.h"
#include "tests/support/differences.h"
#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

static View add(Run *run, const Operand *in, int variant) {
    return op_add(run, in[0].view, in[variant].view);
}

static View multiply(Run *run, const Operand *in, int variant) {
    return op_multiply(run, in[0].view, in[variant].view);
}

static View scale(Run *run, const Operand *in, int variant) {
    return op_scale(run, in[0].view, (float)variant);
}

static View activate(Run *run, const Operand *in, int variant) {
    return op_activate(run, op_scale(run, in[0].view, 4), (Activation)variant);
}

static View dropout(Run *run, const Operand *in, int variant) {
    return op_dropout(run, in[0].view, (Dropout){0.3F, (uint64_t)variant});
}

static View gather(Run *run, const Operand *in, int variant) {
    static const size_t rows[] = {2, 0, 2, 3};
    return op_gather(run, in[0].view, rows, (size_t)variant);
}

static View add_bias(Run *run, const Operand *in, int variant) {
    return op_add_bias(run, in[0].view, in[variant].view.data);
}

static View join(Run *run, const Operand *in, int variant) {
    static const size_t rows[] = {4, 0, 2, 4, 1};
    return op_join(run, (View[]){in[0].view, in[1].view}, 2, rows, (size_t)variant);
}

static View concatenate(Run *run, const Operand *in, int variant) {
    return op_concatenate(run, in[0].view, in[variant].view);
}

static View reshape(Run *run, const Operand *in, int variant) {
    return op_reshape(run, in[0].view, (size_t)variant);
}

static View pick_columns(Run *run, const Operand *in, int variant) {
    static const int32_t columns[] = {4, 0, 4};
    return op_pick_columns(run, in[0].view, columns, (size_t)variant);
}

static View cluster_log_softmax(Run *run, const Operand *in, int variant) {
    ClusterLogits logits = {(size_t)variant, {in[0].view, in[1].view, in[2].view}, in[3].view};
    return op_cluster_log_softmax(run, &logits);
}

static View overlapping_parts(Run *run, const Operand *in, int variant) {
    View x = op_scale(run, in[0].view, (float)variant);
    return op_multiply(run, view_cols(view_rows(x, 1, 3), 2, 5),
                       view_cols(view_rows(x, 2, 3), 0, 5));
}

static View linear(Run *run, const Operand *in, int variant) {
    Linear layer = {in[1].matrix, in[2].view.data};
    return op_linear_fused(run, &layer, in[0].view, (Activation)variant, in[3].view);
}

static View embed(Run *run, const Operand *in, int variant) {
    static const int32_t ids[] = {3, 0, 17, 3};
    return op_embed(run, &in[0].matrix, ids, COUNT_OF(ids), (size_t)variant);
}

static View tied_head(Run *run, const Operand *in, int variant) {
    return op_linear(run, &(Linear){in[0].matrix}, embed(run, in, variant));
}

static View norm(Run *run, const Operand *in, int variant) {
    Norm module = {(NormKind)variant, 0.01F, in[1].view.data, in[2].view.data};
    return op_norm(run, &module, in[0].view);
}

static View rotate(Run *run, const Operand *in, int variant) {
    static const int32_t positions[] = {0, 1, 7};
    Layout layout = layout_pack(run, 1, NULL, 3);
    Rotary rotary = {.theta = 100, .width = (size_t)variant, .gain = 1.25};
    return op_rotate(run, in[0].view, 6, op_rotary_angles(run, &rotary, positions, &layout));
}

static View capped(Run *run, const Operand *in, int variant) {
    return op_soft_cap(run, op_scale(run, in[0].view, 3), (float)variant);
}

static View mean(Run *run, const Operand *in, int variant) {
    static const bool is_padding[] = {false, true, false, false, true};
    Layout layout = layout_pack(run, 2, (size_t[]){2, 3}, 0);
    return op_mean(run, in[0].view, &layout, variant ? is_padding : NULL);
}

static View norm_by_head(Run *run, const Operand *in, int variant) {
    return op_norm_groups(run, &(Norm){NORM_RMS, 0.01F, in[1].view.data}, in[0].view,
                          (size_t)variant);
}

static View cross_entropy(Run *run, const Operand *in, int variant) {
    static const int32_t labels[] = {4, -1, 0, 18};
    return op_cross_entropy(run, op_scale(run, in[0].view, 3), labels, 0.1 * variant,
                            ARENA_NEW(&run->kept, LabelScore, COUNT_OF(labels)));
}

enum { CAUSAL = 1, WINDOW = 2, PADDED = 4, BIASED = 8, GROUPED = 16, SHARED = 32 };
enum { HASHED = 64, RING = 128, LONG_CHUNKS = 256, CAPPED = 512 };

/* Two sequences, of which the first has two rows. A padded one has no key left to see. */
static View attention(Run *run, const Operand *in, int variant) {
    static const bool is_padding[128] = {true, true, false, true};
    static const float bias[128] = {0.5F, -1, -INFINITY, 2};
    Layout queries = layout_pack(run, 2, (size_t[]){2, in[0].view.n_rows - 2}, 0);
    Layout keys = layout_pack(run, 2, (size_t[]){2, in[1].view.n_rows - 2}, 0);
    Mask mask = {variant & CAUSAL, variant & WINDOW ? 3 : 0, variant & PADDED ? is_padding : NULL,
                 .bias = {variant & BIASED ? bias : NULL, .key_stride = 1}};
    Attention operands = {.q = in[0].view,
                          .k = in[variant & SHARED ? 0 : 1].view,
                          .v = in[2].view,
                          .queries = queries,
                          .keys = keys,
                          .n_heads = variant & GROUPED ? 4 : 2,
                          .n_key_heads = 2,
                          .scale = 1.5F,
                          .soft_cap = variant & CAPPED ? 0.7F : 0,
                          .mask = mask};
    return op_attention(run, &operands, &(bool){false});
}

/*
 * Two sequences with 3 slots of memory, in segments of 4. The first starts within a segment, and
 * the second after padding. With SHARED, k and v stand in for their detached selves.
 */
static View relative_attention(Run *run, const Operand *in, int variant) {
    static const Origin origins[] = {{{0, 3}, 3, 6}, {{1, 2}, 4, 0}};
    static const bool is_padding[18] = {[9] = true};
    Layout queries = layout_pack(run, 2, (size_t[]){3, 9}, 0);
    Layout keys = layout_pack(run, 2, (size_t[]){6, 12}, 0);
    Segments segments = segments_create((Segmenting){4, 2}, origins);
    Mask mask = {variant & CAUSAL, .is_padding = is_padding,
                 .sparsity = arena_copy(&run->kept, &segments, sizeof segments)};
    Relative relative = {RELATIVE_TERM, in[3].view, {in[4].view, .n_behind = 5}};
    if (variant & SHARED)
        relative.detached = (KeysValues){in[1].view, in[2].view};
    Attention operands = {.q = in[0].view,
                          .k = in[1].view,
                          .v = in[2].view,
                          .queries = queries,
                          .keys = keys,
                          .n_heads = 2,
                          .n_key_heads = 2,
                          .scale = 1.5F,
                          .mask = mask,
                          .term = arena_copy(&run->kept, &relative, sizeof relative)};
    return op_attention(run, &operands, &(bool){false});
}

/* Two sequences, of which the first has one chunk. Buckets are constants, in three rounds. */
static View chunked_attention(Run *run, const Operand *in, int variant) {
    static const bool is_padding[256] = {[2] = true, [7] = true};
    static const float bias[256] = {0.5F, -1, -INFINITY, 2};
    Layout layout = layout_pack(run, 2, (size_t[]){2, in[0].view.n_rows - 2}, 0);
    Mask mask = {variant & CAUSAL, .is_padding = variant & PADDED ? is_padding : NULL,
                 .bias = {variant & BIASED ? bias : NULL, .key_stride = 1}};
    Attention operands = {in[0].view, in[1].view, in[2].view, layout,      layout,
                          2,          2,          1.5F,       .mask = mask};
    View buckets = variant & HASHED ? op_result(run, layout.n_tokens, 6) : (View){0};
    for (size_t i = 0; i < buckets.n_rows * buckets.n_cols; i++)
        buckets.data[i] = (float)(i * i / 7 % 4);
    Chunking chunking = {.length = variant & LONG_CHUNKS ? 100 : 3,
                         1,
                         variant & RING ? 2 : 0,
                         .ring = {3, variant & RING ? 6 : 0}};
    return op_chunked_attention(run, &operands, &chunking, buckets, &(bool){false});
}

/* The sizes cross each operation's blocks: of 16 columns, 64 outputs, 128 rows and 96 queries. */
static const DerivativeCase CASES[] = {
    {"add", add, 1, {{3, 11}, {3, 11}}},
    {"add to itself", add, 0, {{3, 11}}},
    {"multiply", multiply, 1, {{3, 11}, {3, 11}}},
    {"square", multiply, 0, {{3, 11}}},
    {"scale", scale, -3, {{3, 11}}},
    {"relu", activate, ACTIVATION_RELU, {{4, 19}}},
    {"gelu", activate, ACTIVATION_GELU, {{4, 19}}},
    {"gelu_tanh", activate, ACTIVATION_GELU_TANH, {{4, 19}}},
    {"silu", activate, ACTIVATION_SILU, {{4, 19}}},
    {"tanh", activate, ACTIVATION_TANH, {{4, 19}}},
    {"dropout", dropout, 7, {{4, 19}}},
    {"gather", gather, 4, {{5, 9}}},
    {"add a bias", add_bias, 1, {{3, 11}, {1, 11, AS_VECTOR}}},
    {"join", join, 5, {{2, 9}, {4, 9}}},
    {"concatenate", concatenate, 1, {{3, 5}, {3, 9}}},
    {"concatenate to itself", concatenate, 0, {{3, 5}}},
    {"reshape", reshape, 4, {{3, 12}}},
    {"pick columns", pick_columns, 3, {{3, 9}}},
    {"log-softmax", cluster_log_softmax, 1, {{3, 19}}},
    {"adaptive softmax", cluster_log_softmax, 3, {{3, 4}, {3, 9}, {3, 19}, {3, 2}}},
    {"rows and columns", overlapping_parts, 2, {{6, 9}}},
    {"linear", linear, ACTIVATION_NONE, {{3, 5}, {7, 5, AS_MATRIX}}},
    {"linear, wide", linear, ACTIVATION_NONE, {{9, 19}, {67, 19, AS_MATRIX}, {1, 67, AS_VECTOR}}},
    {"linear, tall",
     linear,
     ACTIVATION_NONE,
     {{131, 3}, {9, 3, AS_MATRIX}, {1, 9, AS_VECTOR}, {131, 9}}},
    {"linear, fused",
     linear,
     ACTIVATION_GELU,
     {{3, 5}, {7, 5, AS_MATRIX}, {1, 7, AS_VECTOR}, {3, 7}}},
    {"embed", embed, 2, {{20, 9, AS_MATRIX}}},
    {"tied head", tied_head, 0, {{20, 9, AS_MATRIX}}},
    {"layer norm", norm, NORM_LAYER, {{67, 11}, {1, 11, AS_VECTOR}, {1, 11, AS_VECTOR}}},
    {"bare layer norm", norm, NORM_LAYER, {{3, 11}}},
    {"rms norm", norm, NORM_RMS, {{3, 11}, {1, 11, AS_VECTOR}}},
    {"norm by head", norm_by_head, 4, {{3, 12}, {1, 4, AS_VECTOR}}},
    {"rotate", rotate, 6, {{3, 12}}},
    {"rotate a part", rotate, 4, {{3, 12}}},
    {"soft cap", capped, 2, {{3, 11}}},
    {"mean", mean, 0, {{5, 9}}},
    {"mean of real tokens", mean, 1, {{5, 9}}},
    {"cross-entropy", cross_entropy, 0, {{4, 19}}},
    {"smoothed cross-entropy", cross_entropy, 1, {{4, 19}}},
    {"attention", attention, 0, {{7, 6}, {7, 6}, {7, 10}}},
    {"cross-attention", attention, PADDED | BIASED, {{5, 6}, {21, 6}, {21, 6}}},
    {"causal attention", attention, CAUSAL, {{101, 4}, {101, 4}, {101, 2}}},
    {"windowed attention", attention, WINDOW, {{101, 2}, {101, 2}, {101, 2}}},
    {"grouped attention", attention, GROUPED | CAUSAL, {{7, 12}, {7, 6}, {7, 6}}},
    {"capped attention", attention, CAPPED | CAUSAL | BIASED, {{7, 6}, {7, 6}, {7, 6}}},
    {"shared-key attention", attention, SHARED, {{7, 6}, {7, 6}, {7, 6}}},
    {"chunks in a ring", chunked_attention, RING | BIASED, {{9, 4}, {9, 4}, {9, 4}}},
    {"hashed attention", chunked_attention, HASHED | PADDED, {{16, 6}, {16, 6}, {16, 6}}},
    {"hashed, in a ring", chunked_attention, HASHED | RING | CAUSAL, {{16, 4}, {16, 4}, {16, 4}}},
    {"long chunks", chunked_attention, LONG_CHUNKS | CAUSAL, {{205, 2}, {205, 2}, {205, 2}}},
    {"relative attention", relative_attention, 0, {{12, 4}, {18, 4}, {18, 6}, {12, 4}, {9, 4}}},
    {"relative attention, causal and remembered",
     relative_attention,
     CAUSAL | SHARED,
     {{12, 4}, {18, 4}, {18, 6}, {12, 4}, {6, 4}}},
};

TEST_EACH(derivative_matches_finite_differences, COUNT_OF(CASES)) {
    for (int table = 0; table < N_TABLES; table++) {
        table_select(table);
        expect_derivative(&CASES[row]);
    }
}
