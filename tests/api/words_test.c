/* Words and spans: against transformers, and their refusals and warnings. */
#include "core/io/file.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define FORWARD "/v1/forward"
#define TAGGER "../words/bert-tagger"
#define READER "../words/bert-reader"

TEST(words_have_the_log_probabilities_of_pytorch) {
    client_run_cases_of_models("tests/fixtures/words/words-*.json");
}

static const char *const SPAN_MODELS[] = {TAGGER, "../words/roberta-tagger", READER,
                                          "../words/roberta-reader"};

TEST_EACH(entities_and_answers_are_those_of_transformers, COUNT_OF(SPAN_MODELS)) {
    client_serve(SPAN_MODELS[row], NULL);
    Path folder = path_join(FIXTURE_MODELS, SPAN_MODELS[row]);
    client_run_cases(path_join(folder.text, "cases.json").text);
}

#define WORDS "'return':['word_logprobs']"
#define WINDOWS "'text':'a','stride':4," WORDS
#define TEN_WORDS "a a a a a a a a a a "
#define TOO_LONG TEN_WORDS TEN_WORDS TEN_WORDS TEN_WORDS TEN_WORDS TEN_WORDS TEN_WORDS

static const struct {
    const char *model, *body, *param, *words;
} MISTAKES[] = {
    {"gpt2", "{'tokens':[1]," WORDS "}", "text", "`word_logprobs`"},
    {"t5", "{'text':'a','labels':[4]," WORDS "}", "target_text", "`word_logprobs`"},
    {"bert-token", "{'tokens':[1],'return':['entities']}", "return", "no tokenizer"},
    {TAGGER, "{'text':'a'," WORDS "}", "return", "no head that predicts tokens"},
    {"bert", "{'text':'a','return':['entities']}", "return", "each token a class"},
    {"bert", "{'text':'a','text_pair':'a','return':['answers']}", "return", "question answering"},
    {READER, "{'text':'a','return':['answers']}", "text_pair", "the passage"},
    {READER, "{'question':'a','context':'a'}", "question", "`answers`"},
    {"t5", "{'text':'a','add_bos':true}", "add_bos", "this model has none"},
    {"bert", "{'text':['a','a']," WORDS ",'edits':[{'at':'embed','op':'copy','from_row':0}]}",
     "edits[0]", "reads another row"},
    {"bert", "{'text':['a','a']," WORDS ",'edits':[{'at':'embed','op':'mean'}]}", "edits[0]",
     "reads another row"},
    {"gpt2", "{'text':'" TOO_LONG "'," WORDS "}", "text", "`stride`"},
    {READER, "{'text':'a','text_pair':'" TOO_LONG "','return':['answers']}", "text_pair",
     "`stride`"},
    {READER, "{'text':'" TOO_LONG "','text_pair':'a','stride':2,'return':['answers']}", "stride",
     "in every window"},
    {"gpt2", "{'text':'a','stride':64," WORDS "}", "stride", "windows of 64"},
    {"bert", "{'text':'" TOO_LONG "','stride':62," WORDS "}", "stride", "less than the 62"},
    {"gpt2", "{'text':'a','stride':4}", "stride", "`entities` or `answers`"},
    {"t5", "{" WINDOWS ",'target_text':'a'}", "stride", "encoder-decoder"},
    {"gpt2", "{'text':'a','stride':4,'return':['word_logprobs','loss']}", "stride", "`loss`"},
    {"gpt2", "{" WINDOWS ",'activations':['embed']}", "stride", "`activations`"},
    {"gpt2", "{" WINDOWS ",'gradients':['embed']}", "stride", "`gradients`"},
    {"gpt2", "{" WINDOWS ",'sweep':{'at':'embed','op':'zero'}}", "stride", "`sweep`"},
    {"gpt2", "{" WINDOWS ",'masks':{'window':2}}", "stride", "`masks`"},
    {"gpt2", "{" WINDOWS ",'attention_mask':[1]}", "stride", "`attention_mask`"},
    {"gpt2", "{" WINDOWS ",'position_ids':[1]}", "stride", "`position_ids`"},
    {"bert", "{" WINDOWS ",'token_type_ids':[1,1,1]}", "stride", "`token_type_ids`"},
    {"gpt2", "{" WINDOWS ",'truncate':true}", "stride", "`truncate`"},
    {"gpt2", "{" WINDOWS ",'edits':[{'at':'embed','op':'zero','positions':[0]}]}", "edits[0]",
     "differs by position"},
    {"bert", "{" WINDOWS ",'edits':[{'at':'*.*.attn.pattern','op':'scale','value':[1,2,3]}]}",
     "edits[0]", "differs by position"},
    {"gpt2", "{" WINDOWS ",'edits':[{'at':'embed','op':'mean'}]}", "edits[0]", "reads another row"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    client_serve(MISTAKES[row].model, NULL);
    client_expect_error(FORWARD, MISTAKES[row].body, 422, MISTAKES[row].param, MISTAKES[row].words);
}

TEST(a_target_takes_no_start_token) {
    client_serve("bart", NULL);
    client_expect_error("/v1/tokenize", "{'text':'a','side':'target','add_bos':true}", 422,
                        "add_bos", "`side`");
}

TEST(windows_do_not_lift_the_servers_limit) {
    Limits limits = LIMITS_DEFAULT;
    limits.max_tokens = 68;
    client_serve("gpt2", &limits);
    client_expect_error(FORWARD, "{'text':'" TOO_LONG "','stride':4," WORDS "}", 413, "text",
                        "--max-tokens");
}

static const struct {
    const char *model, *fields, *warning; /* NULL if there must be none */
} WARNINGS[] = {
    {"gpt2", "'text':'a cat'," WORDS, "add_bos"},
    {"gpt2", "'text':'a cat','add_bos':true," WORDS, NULL},
    {"gpt2", "'text':'" TOO_LONG "','stride':0," WORDS, "window"},
    {"llama", "'text':'a cat'," WORDS, NULL},
    {"llama", "'text':'a cat','masks':{'causal':false}," WORDS, "Without a causal mask"},
    {"bert", "'text':['a cat','a \\u732b cat']," WORDS, "unknown token, first at [2, 3] in row 1."},
    {"t5", "'text':'a','target_text':'a \\u732b'," WORDS,
     "unknown token, first at [2, 3] in row 0."},
    {"t5", "'text':'a \\u732b','target_text':'a'," WORDS, NULL},
    {"gpt2", "'text':'<|endoftext|>a<|endoftext|>\\u732b'," WORDS, NULL},
    {"bert", "'text':'a','text_pair':'a [MASK]'," WORDS,
     "mask token, first at [2, 8] in row 0's pair"},
    {"gpt2", "'tokens':[1],'add_bos':true", "`add_bos` has no effect"},
    {"bert", "'tokens':[2,5,3],'labels':[-100,5,-100],'return':['loss']", "`word_logprobs`"},
    {"bert", "'tokens':[2,4,3],'labels':[-100,5,-100],'return':['loss']", NULL},
    {READER, "'text':'a','text_pair':'a','top_k':1,'return':['answers']", NULL},
};

TEST_EACH(a_figure_that_could_mislead_is_warned_of, COUNT_OF(WARNINGS)) {
    client_serve(WARNINGS[row].model, NULL);
    json_t *reply = client_post(FORWARD, "{%s}", WARNINGS[row].fields);
    if (WARNINGS[row].warning)
        EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), WARNINGS[row].warning);
    else
        ck_assert_ptr_null(json_object_get(reply, "warnings"));
}

TEST(a_word_that_truncate_cuts_has_no_log_probability) {
    client_serve("llama", NULL);
    json_t *reply = client_post(FORWARD, "{'text':'a %070d','truncate':true," WORDS "}", 7);
    ck_assert(json_is_number(json_at(reply, "word_logprobs.0.0.logprob")));
    ck_assert(json_is_null(json_at(reply, "word_logprobs.0.1.logprob")));
}

TEST(a_word_that_is_partly_padding_has_no_log_probability) {
    client_serve("gpt2", NULL);
    json_t *reply =
        client_post(FORWARD, "{'text':'a cat cats','attention_mask':[1,1,1,0]," WORDS "}");
    ck_assert(json_is_number(json_at(reply, "word_logprobs.0.1.logprob")));
    ck_assert(json_is_null(json_at(reply, "word_logprobs.0.2.logprob")));
}

TEST(a_start_token_that_is_spelt_out_serves_as_add_bos) {
    client_serve("gpt2", NULL);
    json_t *spelt = client_post(FORWARD, "{'text':'<|endoftext|>a'," WORDS "}");
    json_t *added = client_post(FORWARD, "{'text':'a','add_bos':true," WORDS "}");
    expect_same_floats(json_at(spelt, "word_logprobs.0.0.logprob"),
                       json_at(added, "word_logprobs.0.0.logprob"), 0);
}

TEST(an_answer_keeps_an_accent_that_the_tokenizer_strips) {
    client_serve(READER, NULL);
    json_t *reply =
        client_post(FORWARD, "{'text':'a','text_pair':'the\\u0301','return':['answers']}");
    ck_assert_str_eq(json_text(json_at(reply, "answers.0.0.offsets")), "[0,4]");
}

#define FIVE_ACCENTS "\\u0301\\u0301\\u0301\\u0301\\u0301"
#define TWENTY_ACCENTS FIVE_ACCENTS FIVE_ACCENTS FIVE_ACCENTS FIVE_ACCENTS

TEST(an_answer_follows_a_run_of_accents_only_for_thirty) {
    client_serve(READER, NULL);
    json_t *reply = client_post(FORWARD, "{'text':'a','text_pair':'the%s','return':['answers']}",
                                TWENTY_ACCENTS TWENTY_ACCENTS);
    ck_assert_str_eq(json_text(json_at(reply, "answers.0.0.offsets")), "[0,33]");
}
