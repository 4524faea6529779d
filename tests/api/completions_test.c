/* POST /v1/completions: against transformers' scores, /v1/generate, and itself. */
#include <stdio.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define COMPLETIONS "/v1/completions"
#define ZERO_A_HEAD "'edits':[{'at':'layers.0.attn.z','op':'zero','heads':[1]}]"

static void expect_equal(const json_t *found, const json_t *expected) {
    EXPECT(json_equal(found, expected), "%.900s, not %.900s", json_text(found),
           json_text(expected));
}

static json_t *item(const json_t *root, const char *list, size_t i, const char *path) {
    return json_at(json_array_get(json_at(root, list), i), path);
}

TEST(prompts_and_new_tokens_score_as_in_transformers) {
    client_run_cases_of_models("tests/fixtures/generation/completions-*.json");
}

static const char *const MODELS[] = {"gpt2", "llama", "t5"};

TEST_EACH(choices_are_the_rows_of_generate, COUNT_OF(MODELS)) {
    client_serve(MODELS[row], NULL);
    const char *name = row == 2 ? "cross_attention" : "attention";
    char shared[400];
    snprintf(
        shared, sizeof shared,
        "'seed':4,'top_k':9,'min_p':0.01,'presence_penalty':1,'logit_bias':{'9':2},'stop':"
        "'at','return':['%s'],'reduce':{'groups':'words'},'select':{'layers':[1]}," ZERO_A_HEAD,
        name);
    json_t *ours = client_post(COMPLETIONS, "{'prompt':['the cat','a'],'n':2,%s}", shared);
    json_t *rows = client_post(
        "/v1/generate",
        "{'text':['the cat','the cat','a','a'],'temperature':1,'max_new_tokens':16,%s}", shared);
    const char *same[] = {"text", "tokens", "pieces", "groups", "key_tokens", name};
    json_int_t n_written = 0;
    for (size_t b = 0; b < 4; b++) {
        for (size_t i = 0; i < COUNT_OF(same); i++)
            expect_equal(item(ours, "choices", b, same[i]), item(rows, "results", b, same[i]));
        ck_assert_int_eq(json_integer_value(item(ours, "choices", b, "index")), (json_int_t)b);
        ck_assert(json_is_null(item(ours, "choices", b, "logprobs")));
        n_written += (json_int_t)json_array_size(item(rows, "results", b, "tokens"));
    }
    ck_assert(!json_equal(json_at(ours, "choices.0.tokens"), json_at(ours, "choices.1.tokens")));
    ck_assert_int_eq(json_integer_value(json_at(ours, "usage.completion_tokens")), n_written);
    json_t *read = client_post("/v1/tokenize", "{'text':['the cat','a']}");
    ck_assert_int_eq(json_integer_value(json_at(ours, "usage.prompt_tokens")),
                     (json_int_t)json_floats(json_at(read, "tokens")).count);
}

/* A harness asks whether a token was the likeliest by comparing these two numbers exactly. */
TEST(a_greedy_token_scores_exactly_as_the_best_alternative) {
    client_serve("gpt2", NULL);
    json_t *made = client_post("/v1/generate", "{'tokens':[10,23],'max_new_tokens':5}");
    json_t *reply =
        client_post(COMPLETIONS, "{'prompt':%s,'echo':true,'logprobs':1,'max_tokens':0}",
                    json_text(json_at(made, "results.0.key_tokens")));
    json_t *logprobs = json_at(reply, "choices.0.logprobs");
    ck_assert(json_is_null(json_at(logprobs, "top_logprobs.0")));
    for (size_t i = 1; i < 6; i++) {
        json_t *best = json_array_get(json_at(logprobs, "top_logprobs"), i);
        ck_assert_uint_eq(json_object_size(best), i == 1 ? 2 : 1); /* the one that came is there */
        expect_equal(json_object_get(
                         best, json_string_value(json_array_get(json_at(logprobs, "tokens"), i))),
                     json_array_get(json_at(logprobs, "token_logprobs"), i));
    }
}

TEST(a_long_prompt_is_scored_under_its_edits_as_forward_scores_it) {
    char ids[400] = "1", *end = ids + 1;
    for (int i = 1; i < 64; i++) /* the model's whole length, and two rows span two products */
        end += sprintf(end, ",%d", i * i % 97);
    client_serve("gpt2", NULL);
    json_t *reply = client_post(
        COMPLETIONS,
        "{'prompt':[[%s],[%s]],'echo':true,'logprobs':0,'max_tokens':0," ZERO_A_HEAD "}", ids, ids);
    json_t *pass =
        client_post("/v1/forward", "{'tokens':[%s],'return':['logprobs']," ZERO_A_HEAD "}", ids);
    for (size_t b = 0; b < 2; b++)
        expect_same_floats(item(reply, "choices", b, "logprobs.token_logprobs"),
                           json_at(pass, "logprobs"), 1e-5);
}

TEST(a_prompt_is_scored_whole_even_if_the_prefix_cache_has_it) {
#define TWENTY "{'prompt':'%020d','echo':true,'logprobs':1,'max_tokens':1,'temperature':0}"
    ck_assert(service_cache_prefixes((Service *)client_serve("gpt2", NULL), MIB, &(Error){0}));
    json_t *first = json_at(client_post(COMPLETIONS, TWENTY, 7), "choices");
    expect_equal(json_at(client_post(COMPLETIONS, TWENTY, 7), "choices"), first);
}

TEST(a_model_without_a_cache_scores_its_prompt_too) {
    client_serve("reformer", NULL);
    json_t *reply =
        client_post(COMPLETIONS, "{'prompt':[3,4,5,6,7],'echo':true,'logprobs':0,'max_tokens':0}");
    json_t *pass = client_post("/v1/forward", "{'tokens':[3,4,5,6,7],'return':['logprobs']}");
    expect_same_floats(json_at(reply, "choices.0.logprobs.token_logprobs"),
                       json_at(pass, "logprobs"), 1e-5);
}

TEST_EACH(offsets_point_at_the_tokens_in_the_echoed_text, 2) {
    client_serve("gpt2", NULL);
    json_t *ids = json_at(client_post("/v1/tokenize", "{'text':'the cat sat'}"), "tokens.0");
    json_t *choice = json_at(
        client_post(COMPLETIONS,
                    "{'prompt':%s,'echo':true,'logprobs':0,'max_tokens':4,'logit_bias':{'%s':100},"
                    "'stop':'%s!'}",
                    row ? json_text(ids) : "'the cat sat'", json_text(json_at(ids, "0")), "thethe"),
        "choices.0");
    const char *text = json_string_value(json_at(choice, "text"));
    Floats offsets = json_floats(json_at(choice, "logprobs.text_offset"));
    ck_assert_uint_eq(offsets.count, json_array_size(ids) + 4);
    for (size_t i = 0, at = 0; i < offsets.count; i++) {
        const char *piece =
            json_string_value(json_array_get(json_at(choice, "logprobs.tokens"), i));
        EXPECT((size_t)offsets.values[i] == at && text_starts_with(text + at, piece), "token %zu",
               i);
        at += strlen(piece);
    }
}

/* Adds a chunk's choice to what the earlier ones of its index said. */
static void accumulate(json_t *sum, const json_t *choice) {
    ck_assert(!json_is_string(json_object_get(sum, "finish_reason")));
    const json_t *before = json_at(sum, "text"), *text = json_at(choice, "text");
    json_object_set_new(sum, "text",
                        json_pack("s%+%", json_string_value(before), json_string_length(before),
                                  json_string_value(text), json_string_length(text)));
    json_object_set(sum, "finish_reason", json_at(choice, "finish_reason"));
    const char *key;
    json_t *list;
    json_object_foreach (json_at(choice, "logprobs"), key, list)
        json_array_extend(json_at(json_at(sum, "logprobs"), key), list);
}

static const char *const STREAMS[] = {"'max_tokens':5,'stop':'at'", "'max_tokens':3,'echo':true",
                                      "'max_tokens':0,'echo':true", "'max_tokens':0"};

TEST_EACH(chunks_add_up_to_the_whole_reply, COUNT_OF(STREAMS)) {
#define ASK "{'prompt':['the cat','a'],'n':2,'seed':-5,'logprobs':2,%s"
    client_serve("gpt2", NULL);
    json_t *whole = client_post(COMPLETIONS, ASK "}", STREAMS[row]);
    json_t *chunks = client_stream(
        COMPLETIONS, ASK ",'stream':true,'stream_options':{'include_usage':true}}", STREAMS[row]);
    size_t n_chunks = json_array_size(chunks);
    for (size_t b = 0; b < 4; b++) {
        json_t *sum =
            json_pack("{s:I,s:s,s:{s:[],s:[],s:[],s:[]}}", "index", (json_int_t)b, "text", "",
                      "logprobs", "tokens", "token_logprobs", "top_logprobs", "text_offset");
        for (size_t i = 0; i + 1 < n_chunks; i++) {
            json_t *chunk = json_array_get(chunks, i);
            expect_equal(json_at(chunk, "id"), json_at(chunks, "0.id"));
            ck_assert(json_is_null(json_at(chunk, "usage")));
            if (json_equal(json_at(chunk, "choices.0.index"), json_at(sum, "index")))
                accumulate(sum, json_at(chunk, "choices.0"));
        }
        expect_equal(sum, json_array_get(json_at(whole, "choices"), b));
        json_decref(sum);
    }
    json_t *last = json_array_get(chunks, n_chunks - 1);
    ck_assert_str_eq(json_text(json_at(last, "choices")), "[]");
    expect_equal(json_at(last, "usage.total_tokens"), json_at(whole, "usage.total_tokens"));
    expect_equal(json_at(chunks, "0.seed"), json_at(whole, "seed"));
    ck_assert(!json_equal(json_at(chunks, "0.id"), json_at(whole, "id")));
}

TEST(each_chunk_has_the_attention_of_its_token) {
    static const char fields[] = "'temperature':0,'return':['attention'],'stream':true";
    client_serve("gpt2", NULL);
    json_t *chunks = client_stream(COMPLETIONS, "{'prompt':[10,23],'max_tokens':3,%s}", fields);
    json_t *events =
        client_stream("/v1/generate", "{'tokens':[10,23],'max_new_tokens':3,%s}", fields);
    ck_assert_uint_eq(json_array_size(chunks), 3);
    for (size_t i = 0; i < 3; i++)
        expect_equal(json_at(json_array_get(chunks, i), "choices.0.attention"),
                     json_at(json_array_get(events, i), "attention"));
    expect_equal(json_at(chunks, "0.choices.0.key_pieces"), json_at(events, "0.key_pieces"));
    expect_equal(json_at(chunks, "2.shapes.choices.0.attention"),
                 json_at(events, "2.shapes.attention"));
}

TEST(fields_that_ask_for_nothing_change_nothing) {
    client_serve("gpt2", NULL);
    json_t *plain = client_post(COMPLETIONS, "{'prompt':'a','seed':4294967297}");
    json_t *full =
        client_post(COMPLETIONS, "{'prompt':'a','seed':4294967297,'user':'u','suffix':'',"
                                 "'best_of':1,'stop':[],'logprobs':null,'echo':false}");
    expect_equal(json_at(full, "choices"), json_at(plain, "choices"));
    ck_assert(!json_object_get(full, "warnings"));
    json_t *again =
        client_post(COMPLETIONS, "{'prompt':'a','seed':%s}", json_text(json_at(plain, "seed")));
    expect_equal(json_at(again, "choices"), json_at(plain, "choices"));
    ck_assert_int_ne(json_integer_value(json_at(plain, "seed")), 1);
}

static const struct {
    const char *model, *body;
    int status;
    const char *param, *words;
} MISTAKES[] = {
    {"gpt2", "{'model':'gpt-4'}", 404, "model", "This server has: gpt2"},
    {"bert", "{'prompt':'a'}", 422, "model", "it is an encoder"},
    {"llama3", "{'prompt':[1]}", 422, "model", "needs a tokenizer"},
    {"gpt2", "{'prompt':[]}", 422, "prompt", "a string, a list of token ids"},
    {"gpt2", "{'prompt':['a',1]}", 422, "prompt[1]", "a string"},
    {"gpt2", "{'prompt':[[1],[999]]}", 422, "prompt[1][0]", "ids 0 to 280"},
    {"gpt2", "{'prompt':'00000000000000000000000000000000000000000000000000000000000000000'}", 422,
     "prompt", "at most 64"},
    {"gpt2", "{'prompt':[1,2],'max_tokens':63}", 422, "max_tokens", "room for 62"},
    {"gpt2", "{'prompt':[[1],[2],[3]],'n':128}", 413, "n", "--max-batch"},
    {"gpt2", "{'prompt':'a','suffix':'b'}", 422, "suffix", "does not do"},
    {"gpt2", "{'prompt':'a','best_of':2}", 422, "best_of", "`n`"},
    {"gpt2", "{'prompt':'a','echo':true,'truncate':true}", 422, "truncate", "`echo`"},
    {"t5", "{}", 422, "prompt", "is required"},
    {"reformer", "{}", 422, "prompt", "no start token"},
    {"reformer", "{'prompt':['a','']}", 422, "prompt", "no start token"},
    {"t5", "{'prompt':'a','echo':true}", 422, "echo", "/v1/forward"},
    {"gpt2", "{'prompt':'a','max_tokens':0,'return':['attention']}", 422, "return", "/v1/forward"},
    {"gpt2", "{'prompt':'a','encoding':'safetensors'}", 422, "encoding", "base64"},
    {"gpt2", "{'prompt':'a','temperature':3}", 422, "temperature", "0 to 2"},
    {"gpt2", "{'messages':[]}", 422, "messages", "/v1/chat/completions"},
    {"gpt2", "{'prompt':'a','extra_body':{}}", 422, "extra_body", "beside the others"},
};

TEST_EACH(mistakes_are_explained_in_the_routes_own_words, COUNT_OF(MISTAKES)) {
    client_serve(MISTAKES[row].model, NULL);
    client_expect_error(COMPLETIONS, MISTAKES[row].body, MISTAKES[row].status, MISTAKES[row].param,
                        MISTAKES[row].words);
}
