/* Local and LSH attention through the API. The checkpoints' numbers are in cases_test.c. */
#include <stdio.h>

#include "core/kernels/kernels.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define LSH "'attention':'lsh','chunk_length':3,'hashes':2,'layers':2"
#define LOCAL "'attention':'local','chunk_length':3,'layers':2"
#define ROW "7,1,4,4,9,2,7,1,3,8,5,7,1,6"

static const char *const CONFIGS[] = {LSH, LOCAL, LSH ",'reversible':true"};
static const char *const KERNELS[] = {"auto", "openblas", "plain"};

TEST_EACH(seeded_configs_match_their_twin_in_pytorch, COUNT_OF(KERNELS)) {
    ck_assert(kernels_select(KERNELS[row], &(Error){0}));
    client_run_cases("tests/fixtures/cases/chunked.json");
}

/* The same q, k and v through /v1/attention, where a bias keeps each token from itself. */
TEST(with_one_chunk_lsh_is_full_attention_with_shared_keys) {
    json_t *lsh =
        client_post("/v1/forward", "{'config':{'attention':'lsh','hashes':4},'tokens':[3,1,4,1],"
                                   "'activations':['layers.0.attn.*']}");
    json_t *seen = json_at(lsh, "activations");
    json_t *request =
        json_pack("{s:O,s:O,s:O}", "q", json_at(seen, "layers.0.attn.q"), "k",
                  json_at(seen, "layers.0.attn.k"), "v", json_at(seen, "layers.0.attn.v"));
    char text[8192] = "";
    json_dumpb(request, text, sizeof text - 1, JSON_EMBED);
    json_decref(request);
    json_t *full =
        client_post("/v1/attention",
                    "{%s,'masks':{'blocked':[[1,0,0,0],[0,1,0,0],[0,0,1,0],[0,0,0,1]]}}", text);
    expect_same_floats(json_at(lsh, "attention"), json_at(full, "attention"), 1e-6);
    expect_same_floats(json_at(seen, "layers.0.attn.z"), json_at(full, "output"), 1e-6);
}

static json_t *decode(const char *config, const char *rest) {
    return client_post("/v1/forward", "{'config':{'architecture':'decoder',%s},%s}", config, rest);
}

TEST_EACH(company_and_padding_change_nothing, COUNT_OF(CONFIGS)) {
#define LAST "'return':['output'],'select':{'positions':[-14,-9,-2,-1]}"
    json_t *alone = decode(CONFIGS[row], "'tokens':[" ROW "]," LAST);
    json_t *ragged = decode(CONFIGS[row], "'tokens':[[" ROW "," ROW "],[" ROW "]]," LAST);
    json_t *padded = decode(CONFIGS[row], "'tokens':[0,0," ROW "]," LAST
                                          ",'attention_mask':[0,0,1,1,1,1,1,1,1,1,1,1,1,1,1,1]");
    expect_same_floats(json_at(ragged, "output.1"), json_at(alone, "output"), 1e-6);
    expect_same_floats(json_at(padded, "output"), json_at(alone, "output"), 1e-6);
    /* Twice the length would be twice the buckets. */
    json_t *longer = decode(CONFIGS[row], "'tokens':[" ROW "," ROW "],'masks':{'lengths':[14]},"
                                          "'return':['output'],'select':{'positions':[0,5,12,13]}");
    expect_same_floats(json_at(longer, "output"), json_at(alone, "output"), 1e-6);
}

static const int CHUNK_LENGTHS[] = {1, 7, 48, 64, 100};

/* The row is several bands long, and its chunks start after its padding. */
TEST_EACH(local_attention_is_full_attention_under_a_mask, COUNT_OF(CHUNK_LENGTHS)) {
    enum { LENGTH = 260, PADDING = 5 };
    static char tokens[2 * LENGTH], is_real[2 * LENGTH], blocked[LENGTH * (2 * LENGTH + 2)];
    int chunk = CHUNK_LENGTHS[row];
    char *at = blocked;
    for (int i = 0; i < LENGTH; i++) {
        sprintf(tokens + (i ? 2 * i - 1 : 0), i ? ",%d" : "%d", i * i % 7);
        sprintf(is_real + (i ? 2 * i - 1 : 0), i ? ",%d" : "%d", i >= PADDING);
        for (int j = 0; j < LENGTH; j++) {
            bool is_far = (i - PADDING) / chunk - (j - PADDING) / chunk > 1;
            at += sprintf(at, "%s%d", j ? "," : i ? "],[" : "[", is_far);
        }
    }
#define ROW_OF "'tokens':[%s],'attention_mask':[%s],'return':['output']"
    json_t *local = client_post("/v1/forward",
                                "{'config':{'architecture':'decoder','attention':'local',"
                                "'chunk_length':%d}," ROW_OF "}",
                                chunk, tokens, is_real);
    json_t *full = client_post(
        "/v1/forward", "{'config':{'architecture':'decoder'},'masks':{'blocked':[%s]]}," ROW_OF "}",
        blocked, tokens, is_real);
    expect_same_floats(json_at(local, "output"), json_at(full, "output"), 1e-6);
}

TEST(the_trace_has_the_width_of_both_streams) {
    json_t *trace =
        json_at(decode("'reversible':true", "'tokens':[1,2],'return':['trace']"), "trace");
    json_t *step = json_array_get(trace, json_array_size(trace) - 2);
    ck_assert_str_eq(json_string_value(json_at(step, "name")), "output");
    ck_assert_int_eq(json_integer_value(json_at(step, "shape.2")), 16);
}

TEST_EACH(reading_changes_no_bit_and_an_idle_edit_only_rounds, COUNT_OF(CONFIGS)) {
    json_t *plain = decode(CONFIGS[row], "'tokens':[" ROW "],'return':['output']");
    json_t *read = decode(CONFIGS[row], "'tokens':[" ROW "],'activations':['layers.*.*.*']");
    json_t *edited =
        decode(CONFIGS[row], "'tokens':[" ROW "],'edits':[{'at':'layers.*.attn.scores',"
                             "'op':'add','value':1}]");
    expect_same_floats(json_at(read, "output"), json_at(plain, "output"), 0);
    expect_same_floats(json_at(edited, "output"), json_at(plain, "output"), 1e-5);
    expect_same_floats(json_at(edited, "attention"), json_at(read, "attention"), 1e-6);
}

/* An idle edit of the weights takes them through dense tiles, which these reductions know. */
TEST_EACH(sparse_lines_reduce_as_dense_ones_do, COUNT_OF(CONFIGS)) {
    static const char *const asked[][2] = {
        {"'reduce':{'top_k':2}", "attention_keys"},
        {"'reduce':{'top_k':12}", "attention_keys"},
        {"'reduce':{'top_k':12}", "attention"},
        {"'reduce':{'heads':'mean'}", "attention"},
        {"'reduce':{'heads':'max','top_k':9}", "attention_keys"},
        {"'reduce':{'heads':'mean','top_k':3},'select':{'positions':[-1,2]}", "attention"},
        {"'return':['rollout']", "rollout"},
        {"'return':['head_stats']", "head_stats.distance"},
        {"'return':['head_stats']", "head_stats.first_token"},
        {"'return':['head_stats']", "head_stats.previous_token"},
        {"'return':['head_stats']", "head_stats.duplicate_token"},
        {"'return':['head_stats']", "head_stats.induction"},
    };
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        json_t *results[2];
        for (int edits = 0; edits < 2; edits++) {
            char rest[256];
            snprintf(rest, sizeof rest, "'tokens':[[" ROW "],[1,1,2,1]],%s%s", asked[i][0],
                     edits ? ",'edits':[{'at':'layers.*.attn.pattern','op':'scale','value':1}]"
                           : "");
            results[edits] = json_at(decode(CONFIGS[row], rest), asked[i][1]);
        }
        expect_same_floats(results[0], results[1], 1e-5);
    }
}

/* In the first row -3 is 9, in the second it is 1, and that one has no position 9. */
TEST_EACH(chosen_lines_are_those_of_the_whole_matrix, COUNT_OF(CONFIGS)) {
#define TWO_ROWS "'tokens':[[" ROW "],[1,1,2,1]],'masks':{'lengths':[12,4]}"
    static const size_t queries[2][4] = {{9, 9, 1, 11}, {9, 1, 1, 3}};
    json_t *whole = decode(CONFIGS[row], TWO_ROWS);
    json_t *some = decode(CONFIGS[row], TWO_ROWS ",'select':{'positions':[9,-3,1,-1]}");
    for (size_t b = 0; b < 2; b++) {
        const char *head = b ? "attention.1.1.1" : "attention.1.0.1";
        for (size_t i = 0; i < 4; i++)
            expect_same_floats(json_array_get(json_at(some, head), i),
                               json_array_get(json_at(whole, head), queries[b][i]), 0);
    }
}

/* Zeros outside the window outrank negative weights, and the earliest of them comes first. */
TEST(top_k_ranks_the_keys_outside_a_tile_too) {
    char tokens[512] = "1";
    for (size_t i = 1; i < 200; i++)
        memcpy(tokens + 2 * i - 1, ",2", sizeof ",2");
    json_t *reply = client_post("/v1/forward",
                                "{'tokens':[%s],'masks':{'window':1},'reduce':{'top_k':3},'select':"
                                "{'positions':[150]},'edits':[{'at':'layers.0.attn.pattern','op':"
                                "'scale','value':-1,'heads':[1]}]}",
                                tokens);
    Floats keys = json_floats(json_at(reply, "attention_keys"));
    EXPECT(keys.count == 6, "%zu keys", keys.count);
    for (size_t i = 0; i < keys.count; i++)
        EXPECT_NEAR(keys.values[i], ((float[]){150, 0, 1, 0, 1, 2})[i], 0);
}

TEST(with_every_token_in_one_bucket_lsh_looks_where_local_does) {
    Floats lsh = json_floats(json_at(
        decode(LSH, "'tokens':[" ROW "],'edits':[{'at':'layers.*.attn.buckets','op':'zero'}]"),
        "attention"));
    Floats local = json_floats(json_at(decode(LOCAL, "'tokens':[" ROW "]"), "attention"));
    for (size_t i = 0; i < lsh.count; i++) {
        size_t query = i / 14 % 14, key = i % 14;
        bool is_seen = local.values[i] > 0 && (key != query || query == 0);
        EXPECT((lsh.values[i] > 0) == is_seen, "query %zu, key %zu: %g", query, key, lsh.values[i]);
    }
}

/* Each new token is the best of a whole pass over those before it. */
TEST_EACH(generation_agrees_with_whole_passes, 2 * COUNT_OF(CONFIGS)) {
    bool has_source = row % 2 && row / 2 < 2;
    char config[256], text[128] = "1";
    snprintf(config, sizeof config, "'config':{'architecture':'%s','seed':%d,%s},%s",
             has_source ? "encoder-decoder" : "decoder", row, CONFIGS[row / 2],
             has_source ? "'tokens':[" ROW "],'target_tokens'" : "'tokens'");
    json_t *result =
        client_post("/v1/generate", "{%.*s'tokens':[%s],'max_new_tokens':12,'return':['logprobs']}",
                    (int)(strstr(config, "'tokens'") - config), config, has_source ? ROW : "1");
    Floats tokens = json_floats(json_at(result, "results.0.tokens"));
    Floats logprobs = json_floats(json_at(result, "results.0.logprobs"));
    EXPECT(tokens.count == 12, "%zu tokens", tokens.count);
    for (size_t i = 0; i < tokens.count; i++) {
        json_t *pass = client_post(
            "/v1/forward", "{%s:[%s],'return':['predictions'],'%sselect':{'positions':[-1]}}",
            config, text, has_source ? "target_" : "");
        EXPECT_NEAR(json_number_value(json_at(pass, "predictions.0.0.0.id")), tokens.values[i], 0);
        EXPECT_NEAR(log(json_number_value(json_at(pass, "predictions.0.0.0.prob"))),
                    logprobs.values[i], 1e-5);
        snprintf(text + strlen(text), sizeof text - strlen(text), ",%d", (int)tokens.values[i]);
    }
}

TEST(generation_from_embeddings_rereads_them) {
    client_serve("reformer", NULL);
    json_t *seen = client_post("/v1/forward", "{'tokens':[" ROW "],'activations':['embed']}");
    char vectors[8192] = "";
    json_dumpb(json_at(seen, "activations.embed"), vectors, sizeof vectors - 1, 0);
#define ASKED "'max_new_tokens':6,'beams':2,'return':['logprobs']"
    json_t *from_ids = client_post("/v1/generate", "{'tokens':[" ROW "]," ASKED "}");
    json_t *from_vectors = client_post("/v1/generate", "{'embeddings':%s," ASKED "}", vectors);
    expect_same_floats(json_at(from_vectors, "results.0.logprobs"),
                       json_at(from_ids, "results.0.logprobs"), 0);
}

/* One head's matrix would take 17 GB. */
TEST_EACH(long_inputs_take_little_memory, 3) {
    enum { LENGTH = 65536 };
    static const char *const asked[] = {"'config':{'attention':'lsh','chunk_length':8}",
                                        "'config':{'attention':'local','chunk_length':8}",
                                        "'masks':{'window':8}"};
    static char tokens[2 * LENGTH];
    for (size_t i = 0; i < LENGTH; i++) {
        tokens[2 * i] = (char)('0' + i * i % 10);
        tokens[2 * i + 1] = i + 1 < LENGTH ? ',' : '\0';
    }
    Limits limits = LIMITS_DEFAULT;
    limits.max_tokens = LENGTH;
    limits.max_memory = 64 * MIB;
    client_serve(NULL, &limits);
    json_t *reply = client_post("/v1/forward",
                                "{%s,'tokens':[%s],'return':['attention'],'reduce':{'top_k':16,"
                                "'heads':'mean'},'select':{'positions':[40000],'heads':[1]}}",
                                asked[row], tokens);
    Floats weights = json_floats(json_at(reply, "attention"));
    EXPECT(weights.count == 16, "%zu weights", weights.count);
    EXPECT_NEAR(kernels.sum(weights.values, weights.count), 1, 1e-5);
}

static const struct {
    const char *body, *param, *words;
} MISTAKES[] = {
    {"'config':{'chunk_length':4}", "config.chunk_length", "attention is full"},
    {"'config':{'chunks_after':1}", "config.chunks_after", "attention is full"},
    {"'config':{'attention':'local','hashes':2}", "config.hashes", "describes hashing"},
    {"'config':{'attention':'lsh','buckets':3}", "config.buckets", "even"},
    {"'config':{'attention':'lsh','hashes':65}", "config.hashes", "64"},
    {"'num_hashes':2", "num_hashes", "config.json"},
    {"'config':{'max_positions':9}", "config.max_positions", "\"axial\""},
    {"'config':{'reversible':true,'norm':'post'}", "config.norm", "cannot be undone"},
    {"'config':{'reversible':true,'tie_embeddings':true}", "config.tie_embeddings", "twice"},
    {"'config':{'reversible':true,'preset':'base'}", "config.reversible", "cross-attention"},
    {"'config':{'positions':'axial','d_model':1,'heads':1}", "config.d_model", "at least 2"},
    {"'config':{'positions':'axial','max_positions':1}", "tokens", "1"},
    {"'config':{'attention':'local'},'activations':['layers.0.attn.buckets']", "activations[0]",
     "does not have"},
    {"'config':{'attention':'lsh'},'edits':[{'at':'layers.0.attn.buckets','op':'set','value':0.5}]",
     "edits", "whole number"},
    {"'config':{'attention':'lsh'},'edits':[{'at':'layers.0.attn.q','op':'set','value':3e38}]",
     NULL, "overflow"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    char body[256];
    snprintf(body, sizeof body, "{%s,'tokens':[1,2]}", MISTAKES[row].body);
    client_expect_error("/v1/forward", body, 422, MISTAKES[row].param, MISTAKES[row].words);
}

TEST(the_list_of_models_tells_each_layers_attention) {
    client_serve("reformer", NULL);
    json_t *model = client_send("/v1/models/reformer", NULL).json;
    ck_assert_str_eq(json_string_value(json_at(model, "mechanisms.attention.0")), "local");
    ck_assert_str_eq(json_string_value(json_at(model, "mechanisms.attention.2")), "lsh");
    ck_assert_str_eq(json_string_value(json_at(model, "mechanisms.positions")), "axial");
    ck_assert_int_eq(json_integer_value(json_at(model, "sizes.buckets")), 8);
    ck_assert_int_eq(json_integer_value(json_at(model, "sizes.d_output")), 24);
    ck_assert_uint_eq(json_array_size(json_at(model, "activations.layers.*.attn.buckets")), 4);
}

static const char *const TESTED[] = {"reformer", "reformer-masked", "reformer-lsh",
                                     "reformer-local"};

TEST_EACH(the_selftest_claims_only_what_holds, COUNT_OF(TESTED)) {
    client_serve(TESTED[row], NULL);
    json_t *report = json_at(client_post("/v1/selftest", "{}"), "selftest");
    bool is_hashed = strcmp(TESTED[row], "reformer-local") != 0;
    const char *claims[] = {"earlier_outputs_unchanged_causal",
                            "earlier_outputs_unchanged_same_buckets"};
    ck_assert(json_is_true(json_at(report, "passed")));
    ck_assert(json_is_true(json_at(report, claims[is_hashed])));
    ck_assert_ptr_null(json_object_get(report, claims[!is_hashed]));
}

/* Why the self-test makes the weaker claim. */
TEST(under_lsh_a_later_token_can_change_earlier_outputs_and_gets_no_weight) {
    bool changes = false;
    Floats first = {0};
    for (int last = 0; last < 10; last++) {
        char rest[128];
        snprintf(rest, sizeof rest, "'tokens':[" ROW ",%d]", last);
        json_t *reply = decode(LSH, rest);
        Floats output = json_floats(json_at(reply, "output"));
        Floats weights = json_floats(json_at(reply, "attention"));
        first = last ? first : output;
        for (size_t i = 0; i < output.count / 15 * 14; i++)
            changes |= fabsf(output.values[i] - first.values[i]) > 1e-3F;
        for (size_t i = 0; i < weights.count; i++)
            EXPECT(i % 15 <= i / 15 % 15 || weights.values[i] == 0, "weight %zu", i);
    }
    ck_assert(changes);
}

TEST(a_model_lists_the_chunks_beside_each) {
    client_serve("reformer-masked", NULL);
    json_t *sizes = json_at(client_send("/v1/models/reformer-masked", NULL).json, "sizes");
    json_t *config = json_load_file(FIXTURE_MODELS "reformer-masked/config.json", 0, NULL);
    static const char *const names[][2] = {{"chunks_before", "lsh_num_chunks_before"},
                                           {"chunks_after", "lsh_num_chunks_after"},
                                           {"local_chunks_before", "local_num_chunks_before"},
                                           {"local_chunks_after", "local_num_chunks_after"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        EXPECT(json_equal(json_at(sizes, names[i][0]), json_at(config, names[i][1])), "%s",
               names[i][0]);
    json_decref(config);
    ck_assert(
        json_is_null(json_at(client_send("/v1/models/tiny", NULL).json, "sizes.chunks_after")));
}
