/* /health must notice a broken mask, so these tests break the real one under it. */
#include "core/ops/attention/mask.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

typedef enum {
    SOUND,
    SEES_FUTURE,
    OFF_BY_ONE,
    ALIGNS_LEFT,
    IGNORES_TABLES,
    SEES_PADDING,
    FORGETS
} Fault;
static Fault fault;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
Span __real_mask_visible(const Mask *mask, Query query);
Span __wrap_mask_visible(const Mask *mask, Query query);
void __real_mask_hide(const Mask *mask, Query query, Span keys, float *values, float hidden);
void __wrap_mask_hide(const Mask *mask, Query query, Span keys, float *values, float hidden);

Span __wrap_mask_visible(const Mask *mask, Query query) {
    Span reach = __real_mask_visible(mask, query);
    if (fault == (mask->causal ? SEES_FUTURE : SEES_PADDING))
        reach.count = query.keys->length - reach.first;
    if (mask->causal && fault == OFF_BY_ONE)
        reach.count = size_min(reach.count + 1, query.keys->length - reach.first);
    if (mask->causal && fault == ALIGNS_LEFT)
        reach.count = query.index + 1;
    if (fault == FORGETS && mask->sparsity && query.keys->length > query.queries->length)
        return (Span){query.keys->length - query.queries->length, query.index + 1};
    return reach;
}

void __wrap_mask_hide(const Mask *mask, Query query, Span keys, float *values, float hidden) {
    if (fault != (mask->is_padding ? SEES_PADDING : IGNORES_TABLES))
        __real_mask_hide(mask, query, keys, values, hidden);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const struct {
    Fault fault;
    const char *failing_check;
} FAULTS[] = {
    {SEES_FUTURE, "selftest.earlier_outputs_unchanged_causal"},
    {SEES_FUTURE, "selftest.low_scores_keep_future_hidden"},
    {OFF_BY_ONE, "selftest.future_hidden"},
    {ALIGNS_LEFT, "selftest.one_query_sees_all_keys"},
    {IGNORES_TABLES, "selftest.no_visible_key_gives_zeros"},
    {SEES_PADDING, "selftest.padding_ignored"},
};

TEST_EACH(a_broken_mask_gives_503_on_that_very_call, COUNT_OF(FAULTS)) {
    ck_assert_int_eq(client_send("/health", NULL).status, 200);
    fault = FAULTS[row].fault;
    Answer answer = client_send("/health", NULL);
    fault = SOUND;
    ck_assert_int_eq(answer.status, 503);
    ck_assert_str_eq(json_string_value(json_at(answer.json, "status")), "failed");
    ck_assert(json_is_false(json_at(answer.json, "selftest.passed")));
    ck_assert(json_is_false(json_at(answer.json, FAULTS[row].failing_check)));
    ck_assert_int_eq(client_send("/health", NULL).status, 200);
}

static const char *const FAMILIES[] = {
    "bert", "distilbert", "roberta", "mpnet",      "gpt2",           "llama",
    "t5",   "bart",       "marian",  "transfo-xl", "transfo-xl-flat"};

TEST_EACH(any_model_can_be_tested, COUNT_OF(FAMILIES)) {
    client_serve(FAMILIES[row], NULL);
    ck_assert(json_is_true(json_at(client_post("/v1/selftest", "{}"), "selftest.passed")));
    fault = OFF_BY_ONE;
    int status = client_send("/v1/selftest", "{}").status;
    fault = SOUND;
    ck_assert_int_eq(status, 503);
}

TEST(only_a_model_with_a_memory_claims_that_it_continues_the_input) {
    json_t *report = json_at(client_send("/health", NULL).json, "selftest");
    ck_assert_ptr_null(json_object_get(report, "memory_continues_input"));
    client_serve("transfo-xl-pre", NULL);
    ck_assert(json_is_true(
        json_at(client_post("/v1/selftest", "{}"), "selftest.memory_continues_input")));
    fault = FORGETS;
    Answer answer = client_send("/v1/selftest", "{}");
    fault = SOUND;
    ck_assert_int_eq(answer.status, 503);
    ck_assert(json_is_false(json_at(answer.json, "selftest.memory_continues_input")));
}

TEST(health_does_not_depend_on_the_limits) {
    client_serve(NULL, &(Limits){.max_memory = 1, .timeout = 1e-9});
    ck_assert_int_eq(client_send("/health", NULL).status, 200);
}
