#include "core/tasks/selftest.h"

#include <math.h>

#include "core/base/size.h"
#include "core/tasks/forward.h"

const char *const SELFTEST_CHECK_NAMES[N_CHECKS] = {
    "rows_sum_to_one",
    "future_hidden",
    "earlier_outputs_unchanged_causal",
    "earlier_outputs_changed_unmasked",
    "padding_ignored",
    "no_visible_key_gives_zeros",
    "low_scores_keep_future_hidden",
    "one_query_sees_all_keys",
    "memory_continues_input",
    "earlier_outputs_unchanged_same_buckets",
};

enum { T = SELFTEST_TOKENS, T_IN_CHUNKS = 16 };
#define NUDGE 5.0F

typedef enum { UNMASKED, CAUSAL, LAST_IS_PADDING } Masking;

typedef struct {
    const Result *output, *attention, *positions;
} Trial;

/* Adds to the last token's vector, and under LSH keeps that from moving it to another bucket. */
static Edits edit_last_token(Run *run, const Arch *arch, Indices last_token, bool is_nudged) {
    size_t stack = arch_last_stack(arch), n = 0;
    Edit *edits = ARENA_NEW(&run->kept, Edit, arch->n_layers[stack] + 1);
    float *nudge = ARENA_NEW(&run->kept, float, arch->d_embed);
    if (!nudge)
        return (Edits){0};
    nudge[0] = NUDGE;
    for (Site site = {stack, 0, POINT_BUCKETS}; site.layer < arch->n_layers[stack]; site.layer++)
        if (site_exists(arch, site))
            edits[n++] = (Edit){site, EDIT_ZERO, .positions = last_token};
    edits[n] = (Edit){{stack, 0, POINT_EMBED},
                      EDIT_ADD,
                      .positions = last_token,
                      .operand = {nudge, 1, 1, 1, arch->d_embed}};
    return (Edits){edits, n + is_nudged};
}

/* A variant cuts the row into spans of `span` tokens. */
static Trial run_trial(Run *run, const Model *model, size_t n, size_t span, Masking masking,
                       bool is_nudged) {
    const Arch *arch = &model->arch;
    const Variant *variant =
        arch->variant ? arch->variant->with_span(arch->variant, span, &run->kept) : NULL;
    size_t last = arch_last_stack(arch);
    Want attention = last ? WANT_DECODER_ATTENTION : WANT_ATTENTION;
    Forward forward = {model, .wanted = WANTED(WANT_OUTPUT) | WANTED(attention),
                       .max_values = SIZE_MAX};
    int32_t ids[2][T_IN_CHUNKS];
    for (size_t stack = 0; stack <= last; stack++) {
        for (size_t i = 0; i < n; i++)
            ids[stack][i] = (int32_t)((i + 1) % arch_vocab_size(arch, stack));
        forward.sides[stack].batch =
            (Batch){layout_pack(run, 1, NULL, n), ids[stack], .variant = variant};
    }
    bool is_padding[T_IN_CHUNKS] = {0};
    is_padding[n - 1] = true;
    forward.sides[last].mask.causal = masking == CAUSAL;
    batch_set_padding(&forward.sides[last].batch, masking == LAST_IS_PADDING ? is_padding : NULL);

    Site positions = {last, 0, POINT_POS_EMBED};
    forward.activations = &positions;
    forward.n_activations = site_exists(arch, positions);
    forward.edits =
        edit_last_token(run, arch, (Indices){(int64_t[]){(int64_t)n - 1}, 1}, is_nudged);

    ForwardOutput output;
    if (!run_ok(run) || !forward_plan(run, &forward, &output) ||
        !forward_compute(run, &forward, &output))
        return (Trial){0};
    return (Trial){results_find(&output.results, WANT_NAMES[WANT_OUTPUT]),
                   results_find(&output.results, WANT_NAMES[attention]),
                   results_find(&output.results, site_name(positions, false).text)};
}

/* A mask leaves no rounding error: what it hides changes not one bit. */
static bool earlier_outputs_equal(Trial a, Trial b) {
    return memcmp(a.output->data, b.output->data,
                  (a.output->shape.dims[1] - 1) * a.output->shape.dims[2] * sizeof(float)) == 0;
}

static void check_causal_weights(const Result *attention, Selftest *selftest) {
    size_t n = attention->shape.dims[4];
    selftest->holds[CHECK_ROWS_SUM_TO_ONE] = true;
    const float *weights = attention->data;
    for (size_t line = 0; line < shape_count(&attention->shape) / n; line++, weights += n) {
        double sum = 0;
        for (size_t key = 0; key < n; key++) {
            sum += weights[key];
            selftest->future_attention += key > line % n ? fabsf(weights[key]) : 0;
        }
        if (line < T)
            selftest->row_sums[line] = (float)sum;
        selftest->holds[CHECK_ROWS_SUM_TO_ONE] &= fabs(sum - 1) < 1e-5;
    }
    selftest->holds[CHECK_FUTURE_HIDDEN] = selftest->future_attention == 0;
}

/* Attention of width 1 from queries that are all 1, so that the keys are the scores. */
static bool attends_to(Run *run, Mask mask, View keys, const float *expected, size_t n_queries) {
    float ones[] = {1, 1, 1}, values[] = {1, 2, 6};
    Attention attention = {.q = view_of(ones, n_queries, 1),
                           .k = keys,
                           .v = view_of(values, keys.n_rows, 1),
                           .queries = layout_pack(run, 1, NULL, n_queries),
                           .keys = layout_pack(run, 1, NULL, keys.n_rows),
                           .n_heads = 1,
                           .n_key_heads = 1,
                           .scale = 1,
                           .mask = mask};
    bool has_blind_query = false;
    View z = op_attention(run, &attention, &has_blind_query);
    bool holds = run_ok(run);
    for (size_t i = 0; holds && i < n_queries; i++)
        holds = fabsf(z.data[i] - expected[i]) <= 1e-6F * expected[i];
    return holds;
}

static void check_corners(Run *run, bool *holds) {
    float level[] = {0, 0, 0}, lowest_first[] = {-1e30F, 0}, second_sees_none[] = {1, 1, 0, 0};
    Mask causal = {.causal = true};
    Mask blinding = {.allowed = {second_sees_none, .query_stride = 2, .key_stride = 1}};
    holds[CHECK_BLIND_QUERY_ZERO] =
        attends_to(run, blinding, view_of(level, 2, 1), (float[]){1.5F, 0}, 2);
    holds[CHECK_LOW_SCORES_HIDE_FUTURE] =
        attends_to(run, causal, view_of(lowest_first, 2, 1), (float[]){1, 2}, 2);
    holds[CHECK_ONE_QUERY_SEES_ALL] =
        attends_to(run, causal, view_of(level, 3, 1), (float[]){3}, 1);
}

/* Reads some of the tokens after xl->memory, replaces that, and returns the last token's output.
 */
static const float *read_on(Run *run, const Model *model, Span tokens, Xl *xl) {
    int32_t ids[T];
    for (size_t i = 0; i < tokens.count; i++)
        ids[i] = (int32_t)((tokens.first + i + 1) % model->arch.vocab_size);
    Forward forward = {model, .wanted = WANTED(WANT_OUTPUT) | WANTED(WANT_MEMORY),
                       .max_values = SIZE_MAX};
    forward.sides[0].batch = (Batch){layout_pack(run, 1, NULL, tokens.count), ids};
    xl_give(run, *xl, &forward.sides[0].batch);
    forward.sides[0].mask.causal = true;
    ForwardOutput output;
    if (!run_ok(run) || !forward_plan(run, &forward, &output) ||
        !forward_compute(run, &forward, &output))
        return NULL;
    xl->memory = output.memory;
    const float *outputs = results_find(&output.results, WANT_NAMES[WANT_OUTPUT])->data;
    return outputs + (tokens.count - 1) * model->arch.d_model;
}

/* In segments of two, with the last token in a request of its own. Sums may round differently. */
static bool memory_continues(Run *run, const Model *model) {
    Xl in_one = *xl_of(model->arch.variant);
    in_one.segments.length = in_one.segments.memory_length = 2;
    Xl in_two = in_one;
    const float *whole = read_on(run, model, (Span){0, T}, &in_one);
    read_on(run, model, (Span){0, T - 1}, &in_two);
    const float *last = read_on(run, model, (Span){T - 1, 1}, &in_two);
    bool holds = whole && last;
    for (size_t j = 0; holds && j < model->arch.d_model; j++)
        holds = fabsf(last[j] - whole[j]) <= 1e-4F * fmaxf(1, fabsf(whole[j]));
    return holds;
}

/*
 * No weight may fall on a later token, whatever the chunks. But under LSH a later token's bucket
 * decides where chunks end, so earlier outputs are safe from it only while that stays the same.
 */
static void check_chunks(Run *run, const Model *model, Selftest *selftest) {
    size_t n = size_min(T_IN_CHUNKS, arch_max_tokens(&model->arch));
    Trial plain = run_trial(run, model, n, 2, CAUSAL, false);
    Trial nudged = run_trial(run, model, n, 2, CAUSAL, true);
    if (!run_ok(run))
        return;
    Selftest longer = {0};
    check_causal_weights(plain.attention, &longer);
    bool *holds = selftest->holds;
    holds[CHECK_ROWS_SUM_TO_ONE] &= longer.holds[CHECK_ROWS_SUM_TO_ONE];
    holds[CHECK_FUTURE_HIDDEN] &= longer.holds[CHECK_FUTURE_HIDDEN];
    selftest->future_attention += longer.future_attention;
    holds[CHECK_EARLIER_UNCHANGED_CAUSAL] &= earlier_outputs_equal(plain, nudged);
}

bool selftest_run(Run *run, const Model *model, Selftest *selftest) {
    *selftest = (Selftest){.input_shape = SHAPE(1, T, model->arch.d_model)};
    if (arch_max_tokens(&model->arch) < T)
        return run_invalid(run, "too_many_tokens", "model",
                           "The self-test needs %d positions, and this model has fewer.", T);
    /* No mask shows a query what lies in a far span, so these trials use a single one. */
    Trial trials[3][2];
    for (Masking masking = UNMASKED; masking <= LAST_IS_PADDING; masking++)
        for (int is_nudged = 0; is_nudged < 2; is_nudged++)
            trials[masking][is_nudged] = run_trial(run, model, T, T, masking, is_nudged);
    bool *holds = selftest->holds;
    check_corners(run, holds);
    if (xl_of(model->arch.variant))
        holds[CHECK_MEMORY_CONTINUES] = memory_continues(run, model);
    else
        selftest->is_skipped[CHECK_MEMORY_CONTINUES] = true;
    if (!run_ok(run))
        return false;

    Trial causal = trials[CAUSAL][0];
    selftest->position_0 = causal.positions ? causal.positions->data : NULL;
    selftest->output_shape = causal.output->shape;
    selftest->attention_shape = SHAPE(1, causal.attention->shape.dims[2], T, T);
    check_causal_weights(causal.attention, selftest);
    holds[CHECK_EARLIER_UNCHANGED_CAUSAL] = earlier_outputs_equal(causal, trials[CAUSAL][1]);
    holds[CHECK_EARLIER_CHANGED_UNMASKED] =
        !earlier_outputs_equal(trials[UNMASKED][0], trials[UNMASKED][1]);
    holds[CHECK_PADDING_IGNORED] =
        earlier_outputs_equal(trials[LAST_IS_PADDING][0], trials[LAST_IS_PADDING][1]);
    if (!arch_has_attention(&model->arch, ATTENTION_FULL))
        check_chunks(run, model, selftest);
    bool is_hashed = arch_has_attention(&model->arch, ATTENTION_LSH);
    holds[CHECK_EARLIER_UNCHANGED_SAME_BUCKETS] = holds[CHECK_EARLIER_UNCHANGED_CAUSAL];
    selftest->is_skipped[is_hashed ? CHECK_EARLIER_UNCHANGED_CAUSAL
                                   : CHECK_EARLIER_UNCHANGED_SAME_BUCKETS] = true;
    selftest->passed = true;
    for (size_t i = 0; i < N_CHECKS; i++)
        selftest->passed &= holds[i] || selftest->is_skipped[i];
    return run_ok(run);
}
