/* Transformer-XL's segments and memory, against PyTorch and against what must equal them. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define XL(more) "'config':{'architecture':'decoder','layers':2,'positions':'xl'," more "}"
#define SMALL XL("'segment_length':3,'memory_length':4")
#define ELEVEN "[3,1,4,1,5,9,2,6,5,3,5]"

static const int ROW[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3};

static const char *part_of_row(size_t first, size_t end) {
    json_t *list = json_array();
    for (size_t i = first; i < end; i++)
        json_array_append_new(list, json_integer(ROW[i]));
    const char *out = json_text(list);
    json_decref(list);
    return out;
}

static void expect_json(const json_t *reply, const char *path, const char *expected) {
    const char *found = json_text(json_at(reply, path));
    ck_assert_str_eq(found, expected);
}

/* Expects `part` to be the rows of `whole` from `first` on. */
static void expect_rows(const json_t *part, const json_t *whole, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++)
        expect_same_floats(json_array_get(part, i), json_array_get(whole, first + i), 2e-5);
}

TEST(seeded_configs_match_pytorch) {
    client_run_cases("tests/fixtures/cases/xl.json");
}

TEST(with_a_memory_that_covers_the_input_segments_equal_one_pass) {
    const char *ask = "{%s,'tokens':" ELEVEN ",'return':['output','attention']}";
    json_t *one = client_post(FORWARD, ask, XL("'segment_length':11,'memory_length':0"));
    json_t *many = client_post(FORWARD, ask, XL("'segment_length':2,'memory_length':10"));
    expect_same_floats(json_at(many, "output"), json_at(one, "output"), 2e-6);
    expect_same_floats(json_at(many, "attention"), json_at(one, "attention"), 2e-6);
}

static const struct {
    const char *fixture, *fields;
} MODELS[] = {
    {NULL, SMALL},
    {NULL, XL("'segment_length':4,'memory_length':0,'norm':'pre'")},
    {"transfo-xl", "'model':'transfo-xl'"},
    {"transfo-xl-pre", "'memory_length':5"},
    {"transfo-xl-untied", "'segment_length':5"},
};

/* Two rows go in three requests each, cut at different places: in segments and between them. */
TEST_EACH(memory_sent_back_equals_one_long_request, COUNT_OF(MODELS)) {
    static const size_t cuts[2][4] = {{0, 1, 12, 18}, {0, 7, 9, 18}};
    const char *model = MODELS[row].fields;
    client_serve(MODELS[row].fixture, NULL);
    json_t *whole = client_post(FORWARD, "{%s,'tokens':%s,'return':['output','memory']}", model,
                                part_of_row(0, COUNT_OF(ROW)));
    json_t *reply = NULL;
    for (size_t i = 0; i < 3; i++) {
        reply = client_post(
            FORWARD, "{%s,'tokens':[%s,%s],'memory':%s,'return':['output','memory']}", model,
            part_of_row(cuts[0][i], cuts[0][i + 1]), part_of_row(cuts[1][i], cuts[1][i + 1]),
            reply ? json_text(json_at(reply, "memory")) : "null");
        EXPECT(!json_object_get(reply, "warnings"), "a memory sent as it came was warned of");
        for (size_t b = 0; b < 2; b++)
            expect_rows(json_array_get(json_at(reply, "output"), b), json_at(whole, "output.0"),
                        cuts[b][i], cuts[b][i + 1] - cuts[b][i]);
    }
    expect_json(reply, "memory.positions", "[18,18]");
    expect_same_floats(json_at(reply, "memory.states.1.1"), json_at(whole, "memory.states.1.0"),
                       2e-5);
}

/* A request that goes on from the first seven tokens, where `fields` has the rest of it. */
static json_t *go_on(const char *path, const char *model, const char *fields) {
    json_t *start = client_post(FORWARD, "{%s,'tokens':%s,'return':['memory'],'encoding':'base64'}",
                                model, part_of_row(0, 7));
    return client_post(path, "{%s,'memory':%s,%s}", model, json_text(json_at(start, "memory")),
                       fields);
}

TEST_EACH(padding_changes_neither_results_nor_memory, COUNT_OF(MODELS)) {
    client_serve(MODELS[row].fixture, NULL);
#define ASKED "'masks':{'window':6},'return':['output','memory','head_stats']"
    json_t *bare = go_on(FORWARD, MODELS[row].fields, "'tokens':[6,5,6,5,8]," ASKED);
    json_t *padded = go_on(FORWARD, MODELS[row].fields,
                           "'tokens':[0,0,6,5,6,5,8,0],'attention_mask':[0,0,1,1,1,1,1,0]," ASKED);
    expect_rows(json_at(bare, "output.0"), json_at(padded, "output.0"), 2, 5);
    expect_json(padded, "memory.positions", "[12]");
    expect_same_floats(json_at(padded, "memory.states"), json_at(bare, "memory.states"), 2e-5);
    const char *name;
    json_t *values;
    json_object_foreach (json_at(bare, "head_stats"), name, values)
        expect_same_floats(json_object_get(json_at(padded, "head_stats"), name), values, 2e-5);
}

TEST_EACH(generation_goes_on_from_a_memory_as_a_whole_pass_does, COUNT_OF(MODELS) * 2) {
    const char *model = MODELS[row / 2].fields;
    client_serve(MODELS[row / 2].fixture, NULL);
#define ASK "'tokens':[6,5],'max_new_tokens':9,'return':['logprobs','attention'],'beams':"
    json_t *result =
        json_at(go_on("/v1/generate", model, row % 2 ? ASK "3" : ASK "1"), "results.0");
    size_t n_new = json_array_size(json_at(result, "tokens"));
    char fields[256];
    snprintf(fields, sizeof fields, "'return':['logprobs','attention'],'tokens':[6,5,%s",
             json_text(json_at(result, "tokens")) + 1);
    json_t *pass = go_on(FORWARD, model, fields);
    expect_rows(json_at(result, "logprobs"), json_at(pass, "logprobs.0"), 2, n_new);
    Floats ours = json_floats(json_array_get(json_at(result, "attention.1.0"), n_new - 1));
    Floats theirs = json_floats(json_array_get(json_at(pass, "attention.1.0.0"), n_new));
    ck_assert_uint_eq(ours.count + 1, theirs.count);
    ck_assert_uint_eq(json_array_size(json_at(result, "key_tokens")), ours.count);
    for (size_t key = 0; key < ours.count; key++) {
        EXPECT_NEAR(ours.values[key], theirs.values[key], 2e-5);
        ck_assert(json_equal(json_array_get(json_at(result, "key_positions"), key),
                             json_array_get(json_at(pass, "key_positions.0"), key)));
    }
}

TEST(keys_have_their_absolute_positions) {
    json_t *reply = go_on(FORWARD, SMALL, "'tokens':[0,6,5],'attention_mask':[0,1,1]");
    expect_json(reply, "key_positions", "[[2,3,4,5,6,null,7,8]]");
    expect_json(reply, "shapes.attention", "[2,1,2,3,8]");
    client_serve("transfo-xl", NULL);
    expect_json(client_post(FORWARD, "{'tokens':[[4,5],[6]]}"), "key_positions",
                "[[-6,-5,-4,-3,-2,-1,0,1],[-6,-5,-4,-3,-2,-1,0]]");
}

/* Positions 2 to 6 are in memory, and the tokens stand at 7 and 8. */
TEST(masks_edits_and_reductions_count_the_keys_in_memory) {
    json_t *reply = go_on(FORWARD, SMALL,
                          "'tokens':[6,5],'masks':{'allowed':[0,1,0,0,0,0,0]},'reduce':{'top_k':1},"
                          "'return':['attention','head_stats'],'select':{'layers':[0],'heads':[0]},"
                          "'edits':[{'at':'layers.0.attn.pattern','op':'scale',"
                          "'value':[1,0.5,1,1,1,1,1]}]");
    expect_json(reply, "attention", "[[[[[0.5],[0.5]]]]]");
    expect_json(reply, "attention_keys", "[[[[[1],[1]]]]]");
    EXPECT_NEAR(json_floats(json_at(reply, "head_stats.distance")).values[0], 0.5 * 4.5, 1e-6);
}

TEST(rollout_is_that_of_one_request_without_the_columns_of_the_memory) {
    json_t *whole = client_post(FORWARD, "{" SMALL ",'tokens':" ELEVEN ",'return':['rollout']}");
    Floats all = json_floats(json_at(whole, "rollout"));
    Floats part = json_floats(
        json_at(go_on(FORWARD, SMALL, "'tokens':[6,5,3,5],'return':['rollout']"), "rollout"));
    ck_assert_uint_eq(part.count, 16);
    for (size_t i = 0; i < part.count; i++)
        EXPECT_NEAR(part.values[i], all.values[(7 + i / 4) * 11 + 7 + i % 4], 1e-6);
}

TEST(integrated_gradients_add_up_through_segments_memory_and_the_adaptive_softmax) {
    client_serve("transfo-xl-pre", NULL);
    json_t *reply = go_on(FORWARD, "'memory_length':6",
                          "'tokens':[6,25,3,15,8,9],'return':['attribution','logits'],"
                          "'logit_ids':[20],'attribute':{'id':20,'method':'integrated_gradients'}");
    double sum = 0, logit = json_floats(json_at(reply, "logits.0.5")).values[0];
    Floats shares = json_floats(json_at(reply, "attribution"));
    for (size_t i = 0; i < shares.count; i++)
        sum += shares.values[i];
    double baseline = json_number_value(json_at(reply, "attributed.0.baseline_logit"));
    EXPECT_NEAR(sum, logit - baseline, 0.02 * fabs(logit - baseline));
    EXPECT(shares.values[0] != 0, "nothing reached the first segment");
}

TEST(embeddings_start_from_the_same_zeros) {
    client_serve("transfo-xl", NULL);
    expect_same_floats(
        json_at(client_post("/v1/embeddings", "{'input':[4,5,6]}"), "data.0.embedding"),
        json_at(client_post(FORWARD, "{'tokens':[4,5,6],'return':['pooled']}"), "pooled.0"), 0);
}

TEST(a_long_row_needs_memory_in_proportion) {
    enum { N_TOKENS = 65536 };
    static char ids[2 * N_TOKENS];
    for (size_t i = 0; i < sizeof ids - 1; i++)
        ids[i] = i % 2 ? ',' : (char)('0' + i * i / 4 % 7);
    Limits limits = LIMITS_DEFAULT;
    limits.max_tokens = N_TOKENS;
    limits.max_memory = 96 * MIB;
    client_serve(NULL, &limits);
    /* Two layers reach back through two memories, so the last 15 tokens decide. */
    const char *ask = "{" XL(
        "'segment_length':8,'memory_length':3") ",'tokens':[%s],"
                                                "'return':['output'],'select':{'positions':[-1]}}";
    expect_same_floats(json_at(client_post(FORWARD, ask, ids), "output"),
                       json_at(client_post(FORWARD, ask, ids + sizeof ids - 64), "output"), 2e-5);
}

/*
 * The backward pass takes a segment this long in two stretches of queries. The last query is in the
 * second, and with two layers its gradient passes through both.
 */
TEST(attribution_over_a_long_segment_is_the_slope_of_the_logit) {
    enum { N_TOKENS = 2048 };
    static char ids[2 * N_TOKENS];
    for (size_t i = 0; i < sizeof ids - 1; i++)
        ids[i] = i % 2 ? ',' : (char)('0' + i * i / 4 % 7);
    const char *ask = "{" XL(
        "'segment_length':2048,'d_model':16,'heads':1,'activation':'gelu'") ",'tokens':[%s],%s}";
    Floats shares = json_floats(
        json_at(client_post(FORWARD, ask, ids, "'return':['attribution'],'attribute':{'id':3}"),
                "attribution"));
    double logits[2], sum = 0;
    for (size_t i = 0; i < 2; i++) {
        char rest[160];
        snprintf(rest, sizeof rest,
                 "'return':['logits'],'select':{'positions':[-1]},'edits':[{'at':'embed','op':'"
                 "scale','value':%g}]",
                 i ? 1.01 : 0.99);
        logits[i] = json_floats(json_at(client_post(FORWARD, ask, ids, rest), "logits")).values[3];
    }
    for (size_t i = 0; i < shares.count; i++)
        sum += shares.values[i];
    EXPECT_NEAR(sum, (logits[1] - logits[0]) / 0.02, 1e-4);
}

#define STATES "'states':[[[[1,2,3,4,5,6,7,8]]],[[[1,2,3,4,5,6,7,8]]]]"

static const struct {
    const char *fields, *param, *words;
} REFUSALS[] = {
    {"'config':{'segment_length':4}", "config.segment_length", "\"positions\": \"xl\""},
    {"'config':{'memory_length':4}", "config.memory_length", "\"positions\": \"xl\""},
    {"'config':{'positions':'xl','preset':'base'}", "config.positions", "one stack"},
    {SMALL ",'segment_length':4", "segment_length", "Move it into `config`"},
    {"'model':'tiny','memory_length':4", "memory_length", "has no memory"},
    {"'model':'tiny','memory':{" STATES ",'positions':[1]}", "memory", "has no memory"},
    {"'model':'tiny','return':['memory']", "return", "only Transformer-XL"},
    {"'memory_length':0", "memory_length", "`same_length`"},
    {"'mems':[]", "mems", "transformers' name"},
    {"'mem_len':4", "mem_len", "`memory_length`"},
    {"'config':{'positions':'xl','tgt_len':4}", "config.tgt_len", "`segment_length`"},
    {"'position_ids':[0,1,2]", "position_ids", "no absolute positions"},
    {"'masks':{'blocked':[0,0,1]}", "masks.blocked", "S = 9"},
    {"'edits':[{'at':'layers.0.attn.scores','op':'add','value':[1,2,3]}]", "edits[0].value",
     "a vector of 9"},
    {"'attention_mask':[1,0,1],'return':['memory']", "return", "padding between"},
    {"'memory':{" STATES ",'positions':[1]}", "memory.states", "L = 2, B = 1 and D = 12"},
    {SMALL ",'memory':{" STATES "}", "memory.positions", "required"},
    {SMALL ",'memory':{" STATES ",'positions':[1,1]}", "memory.positions", "2 items"},
    {SMALL ",'memory':{" STATES ",'positions':[1],'lengths':[2]}", "memory.lengths[0]", "only 1"},
};

TEST_EACH(what_makes_no_sense_is_refused_by_name, COUNT_OF(REFUSALS)) {
    char body[512];
    snprintf(body, sizeof body, "{'tokens':[1,2,3],%s}", REFUSALS[row].fields);
    client_serve("transfo-xl", NULL);
    client_expect_error(FORWARD, body, 422, REFUSALS[row].param, REFUSALS[row].words);
}

TEST(the_zeros_that_a_request_asks_for_are_limited_as_tokens_are) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_tokens = 4;
    client_serve("transfo-xl", &limits);
    expect_json(client_post(FORWARD, "{'tokens':[1]}"), "shapes.attention.4", "7");
    expect_json(client_post(FORWARD, "{'tokens':[1],'memory_length':4}"), "shapes.attention.4",
                "5");
    client_expect_error(FORWARD, "{'tokens':[1],'memory_length':5}", 413, "memory_length",
                        "--max-tokens");
    client_expect_error("/v1/generate", "{'tokens':[1],'max_new_tokens':1,'memory_length':5}", 413,
                        "memory_length", "--max-tokens");
}

TEST(a_memory_beyond_reach_is_warned_of) {
    json_t *reply = client_post(FORWARD, "{" XL("'memory_length':0") ",'tokens':[1],"
                                                                     "'memory':{" STATES
                                                                     ",'positions':[128]}}");
    EXPECT_CONTAINS(json_string_value(json_at(reply, "warnings.0")), "Raise `memory_length`");
}
