/* POST /v1/generate: against transformers' fixtures, the uncached pass, and itself. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define GENERATE "/v1/generate"
#define DECODER "'config':{'architecture':'decoder','layers':2}"
#define ROWS "'tokens':[[10,23],[12,18,26,22,20,15],[24,11,12]]"

static void expect_equal(const json_t *found, const json_t *expected) {
    EXPECT(json_equal(found, expected), "%s, not %s", json_text(found), json_text(expected));
}

static size_t count_at(const json_t *root, const char *path) {
    return json_array_size(json_at(root, path));
}

static const char *text_at(const json_t *root, const char *path) {
    return json_string_value(json_at(root, path));
}

static json_t *first_result(const char *fields, const char *more) {
    return json_at(client_post(GENERATE, "{%s,%s}", fields, more), "results.0");
}

TEST(every_family_gives_the_tokens_and_attention_of_transformers) {
    client_run_cases("tests/fixtures/cases/generate.json");
    client_run_cases_of_models(FIXTURE_MODELS "*/generate.json");
}

TEST(penalties_biases_and_alternatives_are_those_of_transformers) {
    client_run_cases_of_models("tests/fixtures/generation/sampling-*.json");
}

/* Compares (L,H,new,S) with the last rows of the whole pass's (L,1,H,T,S). */
static void expect_last_rows(const json_t *generated, const json_t *whole) {
    size_t n_new = count_at(generated, "0.0"), n_all = count_at(whole, "0.0.0");
    size_t n_keys = count_at(whole, "0.0.0.0");
    Floats ours = json_floats(generated), theirs = json_floats(whole);
    ck_assert_uint_eq(ours.count * n_all, theirs.count * n_new);
    for (size_t i = 0; i < ours.count; i++) {
        size_t n_skipped = (i / (n_new * n_keys) + 1) * (n_all - n_new) * n_keys;
        EXPECT_NEAR(ours.values[i], theirs.values[i + n_skipped], 2e-5);
    }
}

/* One pass without a cache over a result's keys must give its attention and log-probabilities. */
static void expect_uncached_agrees(const json_t *result, const char *more, bool is_greedy) {
    const json_t *source = json_object_get(result, "source_tokens");
    const char *keys = json_text(json_at(result, "key_tokens"));
    json_t *pass =
        source ? client_post("/v1/forward",
                             "{'tokens':%s,'target_tokens':%s,%s,'return':['logits',"
                             "'decoder_attention','cross_attention']}",
                             json_text(source), keys, more)
               : client_post("/v1/forward", "{'tokens':%s,%s,'return':['logits','attention']}",
                             keys, more);
    expect_last_rows(json_at(result, "attention"),
                     json_at(pass, source ? "decoder_attention" : "attention"));
    if (source)
        expect_last_rows(json_at(result, "cross_attention"), json_at(pass, "cross_attention"));
    Floats tokens = json_floats(json_at(result, "tokens"));
    Floats logprobs = json_floats(json_at(result, "logprobs"));
    for (size_t i = 0, first = count_at(pass, "logits.0") - tokens.count; i < tokens.count; i++) {
        Floats logits = json_floats(json_array_get(json_at(pass, "logits.0"), first + i));
        double total = 0, chosen = logits.values[(size_t)tokens.values[i]];
        for (size_t id = 0; id < logits.count; id++) {
            total += exp((double)logits.values[id]);
            EXPECT(!is_greedy || logits.values[id] <= chosen, "token %zu is not the best", i);
        }
        EXPECT_NEAR(logprobs.values[i], chosen - log(total), 1e-4);
    }
}

static const struct {
    const char *name;
    bool has_source, forces_tokens;
} FAMILIES[] = {{"gpt2"},   {"llama"},         {"t5", true},          {"bart", true, true},
                {"llama3"}, {"flan-t5", true}, {"marian", true, true}};
enum { N_WITH_TEXT = 4 }; /* the first ones have tokenizers */

static const char *everything(int family) {
    return FAMILIES[family].has_source ? "'return':['attention','cross_attention','logprobs']"
                                       : "'return':['attention','logprobs']";
}

TEST_EACH(cached_and_uncached_decoding_agree, COUNT_OF(FAMILIES)) {
    static const char *const ways[] = {"'beams':1", "'beams':4", "'temperature':2,'seed':1"};
    static const char *const edits[] = {
        "'edits':null", "'edits':[{'at':'layers.0.attn.z','op':'scale','value':-2,'heads':[1]},"
                        "{'at':'layers.0.resid_post','op':'zero','positions':[1]}]"};
    client_serve(FAMILIES[row].name, NULL);
    for (size_t i = 0; i < COUNT_OF(ways) * COUNT_OF(edits); i++) {
        json_t *reply = client_post(GENERATE, "{" ROWS ",'max_new_tokens':9,%s,%s,%s}",
                                    everything(row), ways[i / 2], edits[i % 2]);
        for (size_t b = 0; b < 3; b++)
            expect_uncached_agrees(json_array_get(json_at(reply, "results"), b), edits[i % 2],
                                   i / 2 == 0 && !FAMILIES[row].forces_tokens);
    }
}

TEST(a_prompt_longer_than_a_tile_agrees_too) {
    char ids[400] = "1", *end = ids + 1;
    for (int i = 0; i < 120; i++)
        end += sprintf(end, ",%d", i * i % 10);
    json_t *reply = client_post(
        GENERATE,
        "{" DECODER ",'tokens':[%s],'max_new_tokens':3,'return':['attention','logprobs']}", ids);
    expect_uncached_agrees(json_at(reply, "results.0"), DECODER, true);
}

TEST(edit_positions_count_from_the_start_or_from_the_newest_token) {
    static const char fields[] =
        DECODER ",'tokens':[1,2,3],'max_new_tokens':4,'return':['attention','logprobs']";
#define ZERO_AT(positions) "'edits':[{'at':'embed','op':'zero','positions':" positions "}]"
    expect_uncached_agrees(first_result(fields, ZERO_AT("[4]")), DECODER "," ZERO_AT("[4]"), true);
    expect_uncached_agrees(first_result(fields, ZERO_AT("[-1]")), DECODER "," ZERO_AT("[2,3,4,5]"),
                           true);
}

TEST(copying_a_row_makes_another_follow_it) {
    json_t *reply = client_post(GENERATE, "{" DECODER ",'tokens':[[1,2],[7,5]],'edits':[{'at':"
                                          "'embed','op':'copy','from_row':0,'rows':[1]}]}");
    expect_equal(json_at(reply, "results.1.tokens"), json_at(reply, "results.0.tokens"));
}

/* Pairs of requests that mean the same. */
static const char *const SAME[][3] = {
    {"gpt2", "'tokens':[0,0,7,8,0],'attention_mask':[0,0,1,1,0]", "'tokens':[7,8]"},
    {"gpt2", "'tokens':[7,8],'position_ids':[0,1]", "'tokens':[7,8]"},
    {"llama", "'tokens':[7,8],'position_ids':[5,6]", "'tokens':[7,8]"},
    {"gpt2", "'text':['','a']", "'tokens':[0]"},
    {"gpt2", "'text':null", "'tokens':[0]"},
    {"llama", "'text':''", "'tokens':[1]"},
    {"t5", "'tokens':[7,8,1,0,0],'attention_mask':[1,1,1,0,0]", "'tokens':[7,8,1]"},
    {"gpt2", "'tokens':[7],'temperature':5,'top_k':1", "'tokens':[7]"},
    {"gpt2", "'tokens':[7],'temperature':5,'top_p':0", "'tokens':[7]"},
    {"gpt2", "'tokens':[7],'temperature':5,'min_p':1", "'tokens':[7]"},
    {"gpt2", "'tokens':[7],'repetition_penalty':1,'logit_bias':{},'top_logprobs':0",
     "'tokens':[7]"},
    {"gpt2", "'tokens':[7],'temperature':1e-300", "'tokens':[7]"},
    {"gpt2", "'tokens':[[7],[8,9]],'temperature':2,'seed':3",
     "'tokens':[7],'temperature':2,'seed':3"},
};

TEST_EACH(requests_that_mean_the_same_give_the_same, COUNT_OF(SAME)) {
    client_serve(SAME[row][0], NULL);
    json_t *a = first_result(SAME[row][1], "'return':['logprobs']");
    json_t *b = first_result(SAME[row][2], "'return':['logprobs']");
    expect_equal(json_at(a, "tokens"), json_at(b, "tokens"));
    expect_same_floats(json_at(a, "logprobs"), json_at(b, "logprobs"), 1e-4);
}

TEST(a_prompt_may_be_embeddings) {
    json_t *pass =
        client_post("/v1/forward", "{" DECODER ",'tokens':[9,4,5],'activations':'embed'}");
    json_t *result =
        json_at(client_post(GENERATE, "{" DECODER ",'embeddings':%s,'attention_mask':[0,1,1]}",
                            json_text(json_at(pass, "activations.embed"))),
                "results.0");
    expect_equal(json_at(result, "tokens"),
                 json_at(first_result(DECODER, "'tokens':[4,5]"), "tokens"));
    ck_assert(json_is_null(json_at(result, "key_tokens.1")));
}

TEST(truncating_leaves_room_for_the_new_tokens) {
    client_serve("gpt2", NULL);
    json_t *reply =
        client_post(GENERATE, "{'text':'%0100d','truncate':true,'max_new_tokens':1}", 7);
    ck_assert_uint_eq(count_at(reply, "results.0.key_tokens"), 63);
    EXPECT_CONTAINS(text_at(reply, "warnings.0"), "cut to 63 tokens");
}

TEST(select_and_reduce_pick_from_the_whole_matrix) {
    static const char fields[] =
        DECODER ",'tokens':[1,2,3],'max_new_tokens':4,'return':['attention','logprobs']";
    json_t *whole = first_result(fields, "'select':null");
    json_t *some =
        first_result(fields, "'select':{'layers':[-1],'heads':[1,0],'positions':[-1,1]}");
    expect_equal(json_at(some, "attention.0.0.0"), json_at(whole, "attention.1.1.3"));
    expect_equal(json_at(some, "attention.0.1.1"), json_at(whole, "attention.1.0.1"));
    expect_equal(json_at(some, "logprobs.0"), json_at(whole, "logprobs.3"));

    Floats a = json_floats(json_at(whole, "attention.1.0"));
    Floats b = json_floats(json_at(whole, "attention.1.1"));
    Floats mean =
        json_floats(json_at(first_result(fields, "'reduce':{'heads':'mean'}"), "attention.1"));
    json_t *best = first_result(fields, "'reduce':{'heads':'max','top_k':1}");
    Floats tops = json_floats(json_at(best, "attention.1"));
    Floats keys = json_floats(json_at(best, "attention_keys.1"));
    ck_assert(mean.count == 24 && tops.count == 4);
    for (size_t i = 0; i < a.count; i++) {
        float larger = fmaxf(a.values[i], b.values[i]), top = tops.values[i / 6];
        EXPECT_NEAR(mean.values[i], (a.values[i] + b.values[i]) / 2, 1e-7);
        EXPECT((size_t)keys.values[i / 6] == i % 6 ? larger == top : larger <= top, "weight %zu",
               i);
    }
}

TEST(a_position_that_a_row_does_not_reach_is_empty) {
    client_serve("marian", NULL);
    json_t *result = first_result("'tokens':[24,11,12,14],'return':['attention','logprobs']",
                                  "'select':{'positions':[20,-20]}");
    ck_assert_str_eq(json_text(json_at(result, "logprobs")), "[null,null]");
    ck_assert_str_eq(json_text(json_at(result, "attention.0.0")), "[[0,0],[0,0]]");
}

TEST(alternatives_follow_the_chosen_positions_and_the_limits) {
    static const char fields[] = "'tokens':[24,11,12,14],'top_logprobs':100";
    client_serve("marian", NULL);
    json_t *all = json_at(first_result(fields, "'select':null"), "top_logprobs");
    json_t *some = json_at(first_result(fields, "'select':{'positions':[1,20]}"), "top_logprobs");
    expect_equal(json_at(some, "0"), json_at(all, "1"));
    ck_assert(json_is_null(json_at(some, "1")));
    double total = 0; /* the vocabulary has fewer than were asked for */
    for (size_t i = 0; i < count_at(all, "0"); i++)
        total += exp(json_number_value(json_at(json_array_get(json_at(all, "0"), i), "logprob")));
    EXPECT_NEAR(total, 1, 1e-5);

    Limits limits = LIMITS_DEFAULT;
    limits.max_values = 100;
    client_serve("gpt2", &limits);
    client_expect_error(GENERATE, "{'top_logprobs':2}", 413, "top_logprobs", "--max-values");
}

TEST(tensors_come_in_every_encoding) {
    json_t *reply = client_post(GENERATE, "{" DECODER ",'tokens':[[1],[2,3]],'max_new_tokens':3,"
                                          "'return':['attention'],'encoding':'base64'}");
    ck_assert_str_eq(json_text(json_at(reply, "results.1.attention.shape")), "[2,2,3,4]");
    ck_assert_str_eq(json_text(json_at(reply, "shapes.results.0.attention")), "[2,2,3,3]");
    Answer file = client_send(GENERATE, "{\"config\":{\"architecture\":\"decoder\"},\"return\":"
                                        "[\"logprobs\"],\"encoding\":\"safetensors\"}");
    EXPECT_CONTAINS(file.body.data + 8, "\"results.0.logprobs\":{\"dtype\":\"F32\",\"shape\":[32]");
}

/* With a head of zeros the logits are its bias: the logarithms of 0.1, 0.4, 0.2 and 0.3. */
#define FOUR_TOKENS                                                                           \
    "'config':{'architecture':'decoder','vocab_size':4,'d_model':2,'heads':1},'weights':"     \
    "{'head.weight':[[0,0],[0,0],[0,0],[0,0]],'head.bias':[-2.302585,-0.916291,-1.609438,-1." \
    "203973]}"

static const struct {
    const char *fields;
    double shares[4];
} SAMPLINGS[] = {
    {"'temperature':1", {0.1, 0.4, 0.2, 0.3}},
    {"'temperature':0.5", {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}},
    {"'temperature':1,'top_k':2", {0, 4 / 7.0, 0, 3 / 7.0}},
    {"'temperature':1,'top_p':0.75", {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
    {"'temperature':1,'top_k':3,'top_p':0.75", {0, 4 / 7.0, 0, 3 / 7.0}},
    {"'temperature':1,'min_p':0.6", {0, 4 / 7.0, 0, 3 / 7.0}},
    {"'temperature':0.5,'min_p':0.3", {0, 16 / 25.0, 0, 9 / 25.0}},
    {"'temperature':1,'top_p':0.75,'min_p':0.4", {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
    {"'temperature':1,'top_k':3,'min_p':0.6", {0, 4 / 7.0, 0, 3 / 7.0}},
    {"'temperature':1,'logit_bias':{'0':1.098612,'1':-100}", {3 / 8.0, 0, 2 / 8.0, 3 / 8.0}},
};

TEST_EACH(tokens_are_drawn_as_often_as_they_are_likely, COUNT_OF(SAMPLINGS)) {
    json_t *reply = client_post(GENERATE,
                                "{" FOUR_TOKENS ",%s,'seed':7,'max_new_tokens':500,"
                                "'tokens':[[1],[1],[1],[1],[1],[1],[1],[1]]}",
                                SAMPLINGS[row].fields);
    double counts[4] = {0}, n = 8 * 500;
    for (size_t b = 0; b < 8; b++) {
        Floats tokens =
            json_floats(json_at(json_array_get(json_at(reply, "results"), b), "tokens"));
        for (size_t i = 0; i < tokens.count; i++)
            counts[(size_t)tokens.values[i]]++;
    }
    for (size_t id = 0; id < 4; id++) {
        double share = SAMPLINGS[row].shares[id];
        EXPECT_NEAR(counts[id] / n, share, 4 * sqrt(share * (1 - share) / n));
    }
    ck_assert(!json_equal(json_at(reply, "results.0.tokens"), json_at(reply, "results.1.tokens")));
}

TEST(top_p_reaches_as_far_down_a_flat_vocabulary_as_it_should) {
    json_t *result = first_result("'config':{'architecture':'decoder','vocab_size':200},'seed':1",
                                  "'temperature':1000,'top_p':0.5,'max_new_tokens':1500,'edits':"
                                  "[{'at':'layers.0.resid_post','op':'zero'}]");
    Floats tokens = json_floats(json_at(result, "tokens"));
    bool is_seen[200] = {0};
    size_t n_seen = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        n_seen += !is_seen[(size_t)tokens.values[i]];
        is_seen[(size_t)tokens.values[i]] = true;
    }
    ck_assert_uint_eq(n_seen, 100);
}

TEST(the_seed_in_a_reply_repeats_it) {
    json_t *first = client_post(GENERATE, "{" DECODER ",'temperature':3}");
    expect_equal(json_at(client_post(GENERATE, "{" DECODER ",'temperature':3,'seed':%s}",
                                     json_text(json_at(first, "seed"))),
                         "results.0.tokens"),
                 json_at(first, "results.0.tokens"));
}

/* Without a length penalty a beam that stops early beats all that go on. */
TEST_EACH(a_stop_string_ends_a_row_and_is_cut_off, 2) {
    client_serve("gpt2", NULL);
    const char *stop = "at", *search = row ? "'beams':3,'length_penalty':0" : "'beams':1";
    json_t *reply = client_post(GENERATE, "{'text':'on',%s,'stop':['never','%s']}", search, stop);
    ck_assert_str_eq(text_at(reply, "results.0.finish_reason"), "stop");
    json_t *decoded = client_post("/v1/detokenize", "{'tokens':%s,'skip_special_tokens':true}",
                                  json_text(json_at(reply, "results.0.tokens")));
    const char *text = text_at(reply, "results.0.text"), *uncut = text_at(decoded, "text.0");
    ck_assert(text_starts_with(uncut, text) && strstr(uncut, stop) == uncut + strlen(text));
}

/* The event's (L,H,keys so far) is row `step` of the result's (L,H,new,S), less its zeros. */
static void expect_row(const json_t *event, const json_t *result, const char *name, size_t step) {
    size_t n_new = count_at(result, "tokens"), n_keys = count_at(json_at(event, name), "0.0");
    size_t width = count_at(json_at(result, name), "0.0.0");
    Floats part = json_floats(json_at(event, name)), all = json_floats(json_at(result, name));
    const json_t *shape = json_object_get(json_at(event, "shapes"), name);
    ck_assert_int_eq(json_integer_value(json_at(shape, "2")), (json_int_t)n_keys);
    ck_assert_uint_eq(part.count / n_keys, all.count / width / n_new);
    for (size_t i = 0; i < part.count / n_keys * width; i++)
        EXPECT_NEAR(all.values[(i / width * n_new + step) * width + i % width],
                    i % width < n_keys ? part.values[i / width * n_keys + i % width] : 0, 0);
}

typedef struct {
    size_t n_events, n_bytes;
} Progress;

static void expect_event(const json_t *event, const json_t *result, Progress *progress) {
    size_t step = progress->n_events++;
    bool is_last = progress->n_events == count_at(result, "tokens");
    expect_equal(json_at(event, "token"), json_array_get(json_at(result, "tokens"), step));
    expect_equal(json_at(event, "piece"), json_array_get(json_at(result, "pieces"), step));
    expect_equal(json_at(event, "logprob"), json_array_get(json_at(result, "logprobs"), step));
    expect_equal(json_at(event, "top_logprobs"),
                 json_array_get(json_at(result, "top_logprobs"), step));
    expect_equal(json_at(event, "finish_reason"),
                 is_last ? json_at(result, "finish_reason") : json_null());
    size_t size = json_string_length(json_at(event, "text"));
    size_t total = json_string_length(json_at(result, "text"));
    ck_assert(is_last ? progress->n_bytes + size == total : progress->n_bytes + size <= total);
    ck_assert_mem_eq(text_at(event, "text"), text_at(result, "text") + progress->n_bytes, size);
    progress->n_bytes += size;
    expect_row(event, result, "attention", step);
    bool has_source = json_object_get(result, "source_pieces");
    if (has_source)
        expect_row(event, result, "cross_attention", step);
    ck_assert((json_object_get(event, "key_pieces") != NULL) == (step == 0));
    if (step == 0)
        ck_assert_uint_eq(count_at(event, "key_pieces"), count_at(event, "attention.0.0"));
    if (step == 0 && has_source)
        expect_equal(json_at(event, "source_pieces"), json_at(result, "source_pieces"));
}

TEST_EACH(a_stream_holds_what_the_whole_reply_does, N_WITH_TEXT) {
    client_serve(FAMILIES[row].name, NULL);
    char body[300];
    snprintf(body, sizeof body,
             "{" ROWS ",'temperature':3,'seed':5,'stop':['e','a t'],%s,"
             "'min_p':0.1,'frequency_penalty':1,'top_logprobs':2,'stream':true }",
             everything(row));
    for (char *quote = body; (quote = strchr(quote, '\''));)
        *quote = '"';
    const char *at = client_send(GENERATE, body).body.data;
    snprintf(strstr(body, "true }"), sizeof "false}", "false}");
    json_t *results = json_at(client_send(GENERATE, body).json, "results");

    Progress progress[3] = {0};
    for (; strcmp(at, "data: [DONE]\n\n") != 0; at = strstr(at, "\n\n") + 2) {
        ck_assert(text_starts_with(at, "data: {"));
        json_t *event =
            json_loads(at + strlen("data: "), JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
        size_t b = (size_t)json_integer_value(json_at(event, "index"));
        if (progress[0].n_events == 0)
            ck_assert_int_eq(json_integer_value(json_at(event, "seed")), 5);
        expect_event(event, json_array_get(results, b), &progress[b]);
        json_decref(event);
    }
    for (size_t b = 0; b < 3; b++)
        ck_assert_uint_eq(progress[b].n_events, count_at(json_array_get(results, b), "tokens"));
}

TEST(a_stream_computes_no_further_than_it_is_read) {
    Request request = {"POST", GENERATE,
                       text_of("{\"config\":{\"architecture\":\"decoder\"},\"stream\":true}")};
    Reply *reply = api_handle(client_serve(NULL, NULL), &request);
    char buffer[16];
    ck_assert_int_gt(reply_read(reply, buffer, sizeof buffer), 0);
    ck_assert_uint_eq(reply_info(reply)->n_generated_tokens, 1);
    reply_free(reply);
}

/* The 32 heads' rows for 400 tokens would take 10 MB. */
TEST(a_stream_does_not_keep_the_attention_it_has_sent) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_memory = 6 * MIB;
    client_serve(NULL, &limits);
    Answer answer = client_send(
        GENERATE, "{\"config\":{\"architecture\":\"decoder\",\"d_model\":32,\"heads\":32},"
                  "\"max_new_tokens\":400,\"return\":[\"attention\"],\"reduce\":{\"top_k\":1},"
                  "\"stream\":true}");
    ck_assert_int_eq(answer.status, 200);
    ck_assert(strstr(answer.body.data, "\"length\"") &&
              text_ends_with(answer.body.data, "[DONE]\n\n"));
}

static const struct {
    const char *model, *body;
    int status;
    const char *param, *words;
} MISTAKES[] = {
    {NULL, "{'tokens':[1]}", 422, "model", "it is an encoder"},
    {"bart-sequence", "{'tokens':[1]}", 422, "model", "no head for tokens"},
    {"t5", "{}", 422, "tokens", "There is no input"},
    {"gpt2", "{'attention_mask':[1]}", 422, "tokens", "There is no input"},
    {"gpt2", "{'tokens':[1],'token_type_ids':[0]}", 422, "token_type_ids", "Remove it"},
    {"gpt2", "{'prompt':'a'}", 422, "prompt", "`text`"},
    {"gpt2", "{'messages':[]}", 422, "messages", "chat template"},
    {"gpt2", "{'min_new_tokens':2}", 422, "min_new_tokens", "generation_config.json"},
    {"gpt2", "{'repetition_penalty':0}", 422, "repetition_penalty", "0.001 to 1000"},
    {"gpt2", "{'logit_bias':[1]}", 422, "logit_bias", "an object of ids"},
    {"gpt2", "{'logit_bias':{'the':1}}", 422, "logit_bias", "/v1/tokenize"},
    {"gpt2", "{'logit_bias':{'07':1}}", 422, "logit_bias", "a token's id"},
    {"gpt2", "{'logit_bias':{'281':1}}", 422, "logit_bias", "ids 0 to 280"},
    {"gpt2", "{'logit_bias':{'99999999999999999999999':1}}", 422, "logit_bias", "ids 0 to 280"},
    {"gpt2", "{'logit_bias':{'7':101}}", 422, "logit_bias.7", "-100 to 100"},
    {"t5", "{'tokens':[1],'target_tokens':[1]}", 422, "target_tokens", "/v1/forward"},
    {"gpt2", "{'tokens':[1,2,3],'max_new_tokens':62}", 422, "max_new_tokens", "room for 61"},
    {"gpt2", "{'tokens':[1],'position_ids':[60]}", 422, "max_new_tokens", "room for 3"},
    {"bart", "{'tokens':[1,2,3],'max_new_tokens':64}", 422, "max_new_tokens", "room for 63"},
    {"gpt2", "{'tokens':[1],'attention_mask':[0]}", 422, "attention_mask", "all of row 0"},
    {"gpt2", "{'return':['cross_attention']}", 422, "return", "not an encoder-decoder"},
    {"gpt2", "{'beams':2,'temperature':1}", 422, "temperature", "only one"},
    {"gpt2", "{'beams':2,'stream':true}", 422, "stream", "`beams`"},
    {"gpt2", "{'stream':true,'encoding':'safetensors'}", 422, "encoding", "base64"},
    {"gpt2", "{'stream':true,'select':{'positions':[0]}}", 422, "select.positions", "`stream`"},
    {"gpt2", "{'select':{'positions':[32]}}", 422, "select.positions[0]", "0 to 31"},
    {"gpt2", "{'select':{'layers':[2]}}", 422, "select.layers[0]", "0 to 1"},
    {"gpt2", "{'reduce':{'words':true}}", 422, "reduce.words", "/v1/forward"},
    {"gpt2", "{'stop':['a','']}", 422, "stop[1]", "1 to 256"},
    {NULL, "{" DECODER ",'stop':'a'}", 422, "stop", "tokenizer"},
    {"gpt2", "{'beams':2,'edits':[{'at':'embed','op':'copy','from_row':0}]}", 422, "edits",
     "`beams`"},
    {"gpt2",
     "{'max_new_tokens':2,'edits':[{'at':'layers.0.attn.scores','op':'add','value':[1,2]}]}", 422,
     "edits", "along the keys"},
    {"gpt2", "{'edits':[{'at':'embed','op':'zero','positions':[32]}]}", 422,
     "edits[0].positions[0]", "0 to 31"},
    {"gpt2", "{'edits':[{'at':'layers.*.resid_post','op':'scale','value':3e38}]}", 422, NULL,
     "overflowed"},
    {"gpt2", "{'tokens':[[1],[2]],'beams':129}", 413, "beams", "--max-batch"},
    {NULL, "{" DECODER ",'max_new_tokens':16384}", 413, "max_new_tokens", "--max-tokens"},
    {NULL, "{" DECODER ",'max_new_tokens':9000,'return':['attention']}", 413, NULL, "--max-values"},
    {NULL, "{" DECODER ",'max_new_tokens':3000,'return':['attention'],'beams':99}", 413, NULL,
     "--max-memory"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve(MISTAKES[row].model, NULL);
    client_expect_error(GENERATE, MISTAKES[row].body, MISTAKES[row].status, MISTAKES[row].param,
                        MISTAKES[row].words);
}

static const char *const IDLE[][2] = {
    {"'top_p':0.5", "`top_p` has no effect"},
    {"'return':['logprobs'],'select':{'heads':[0]}", "`select` has no effect"},
    {"'return':['logprobs'],'select':{'heads':[0],'positions':[0]}", "`select.heads` has no"},
    {"'min_p':0.5", "`min_p` has no effect"},
    {"'truncate':true", "`truncate` has no effect"},
    {"'tokens':[1],'offset_unit':'byte'", "`offset_unit` has no effect"},
    {"'text':'a','offset_unit':'byte'", "`offset_unit` has no effect"},
};

TEST_EACH(a_field_without_effect_is_warned_of_once, COUNT_OF(IDLE)) {
    client_serve("gpt2", NULL);
    json_t *reply = client_post(GENERATE, "{%s}", IDLE[row][0]);
    ck_assert_uint_eq(count_at(reply, "warnings"), 1);
    EXPECT_CONTAINS(text_at(reply, "warnings.0"), IDLE[row][1]);
}
