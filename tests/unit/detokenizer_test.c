/* Text made a token at a time is the text of all the tokens, with every kind of decoder. */
#include "core/base/random.h"
#include "core/io/file.h"
#include "core/tasks/generate/detokenizer.h"
#include "core/text/unicode.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static const char *const NAMES[] = {"bert",    "llama2",     "llama3", "marian",
                                    "roberta", "suffix_bpe", "t5",     "unigram_bytes"};
static const char SAMPLE[] =
    "The cat  sat, on 日本語の長い文章を一文字ずつ😀😀 é 한국어 mat. 🙂";

static Tokenizer *load(const char *name) {
    Error error = {0};
    Tokenizer *tokenizer =
        tokenizer_load(path_join("tests/fixtures/tokenizers", name).text, &error);
    EXPECT(tokenizer, "%s", error.message);
    return tokenizer;
}

static Ids encode(Run *run, const Tokenizer *tokenizer, const char *text) {
    Encoding encoding;
    ck_assert(
        tokenizer_encode(run, tokenizer, text_of(text), NULL, &(EncodeOptions){0}, &encoding));
    int32_t *ids = ARENA_NEW(&run->kept, int32_t, encoding.n_tokens);
    for (size_t i = 0; i < encoding.n_tokens; i++)
        ids[i] = encoding.tokens[i].id;
    return (Ids){ids, encoding.n_tokens};
}

/* The text of the tokens after the first `n_prompt`. */
static const char *transcribe(Run *run, Detokenizer detokenizer, Ids ids, size_t n_prompt) {
    Detokenized state = detokenizer_start(run, &detokenizer, (Ids){ids.items, n_prompt});
    const char *text = "";
    for (size_t i = n_prompt; i < ids.count && !state.has_stopped; i++) {
        detokenizer_add(run, &detokenizer, &state, ids.items[i], i + 1 == ids.count);
        EXPECT(utf8_is_valid(state.fresh), "token %zu gave half a character", i);
        text = arena_printf(&run->kept, "%s%.*s", text, (int)state.fresh.size, state.fresh.data);
    }
    return text;
}

TEST_EACH(the_prompts_text_and_the_detokenizer_make_the_whole, COUNT_OF(NAMES)) {
    Tokenizer *tokenizer = load(NAMES[row]);
    Run run;
    run_start(&run, NULL);
    Ids ids = encode(&run, tokenizer, SAMPLE);
    const char *whole = tokenizer_decode(&run, tokenizer, ids.items, ids.count, true).data;
    for (size_t n = 0; n < ids.count; n++) {
        const char *prompt = tokenizer_decode(&run, tokenizer, ids.items, n, true).data;
        if (text_starts_with(whole, prompt)) /* else it ends within a character */
            ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer}, ids, n),
                             whole + strlen(prompt));
    }
    run_finish(&run);
    tokenizer_free(tokenizer);
}

/* The text is that of transformers: see "clean" in tokenizer_folders.json. */
TEST(spaces_are_cleaned_up_across_tokens) {
    temp_folder_copy("tests/fixtures/tokenizers/spiece", "spiece.model");
    temp_folder_write_text("tokenizer_config.json", "{\"clean_up_tokenization_spaces\":true}");
    Tokenizer *tokenizer = tokenizer_load(temp_folder(), &(Error){0});
    Run run;
    run_start(&run, NULL);
    Ids ids = encode(&run, tokenizer, "it 's a ' cat ' , do n't .");
    ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer}, ids, 0), "it's a'cat ', don't.");
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST(broken_bytes_come_out_as_the_decoder_has_them) {
    Tokenizer *tokenizer = load("roberta");
    Run run;
    run_start(&run, NULL);
    Random random;
    random_seed(&random, 1);
    Ids bytes = encode(&run, tokenizer, "日本語😀한é");
    for (int round = 0; round < 40; round++) {
        int32_t ids[60];
        for (size_t i = 0; i < COUNT_OF(ids); i++)
            ids[i] = bytes.items[round == 0 ? 1 : random_bits(&random) % bytes.count];
        ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer}, (Ids){ids, COUNT_OF(ids)}, 0),
                         tokenizer_decode(&run, tokenizer, ids, COUNT_OF(ids), true).data);
    }
    run_finish(&run);
    tokenizer_free(tokenizer);
}

static const struct {
    const char *text, *stops[2], *expected;
} STOPS[] = {
    {"one two three", {"two", "x"}, "one "},  {"one two three", {"three", "e tw"}, "on"},
    {"aaab aab", {"aab", "x"}, "a"},          {"ends in sto", {"stop", "x"}, "ends in sto"},
    {"日本語の文", {"語の", "本人"}, "日本"}, {"stop", {"stop", "x"}, ""},
};

TEST(a_special_token_stops_if_a_stop_string_names_it) {
    Tokenizer *tokenizer = load("roberta");
    Run run;
    run_start(&run, NULL);
    Text stops[] = {text_of("two and"), text_of("s>"), text_of("</s>")};
    Ids ids = encode(&run, tokenizer, "one<s> two</s> three");
    ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer, stops, 2}, ids, 0),
                     " one two three");
    ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer, stops, 3}, ids, 0), " one two");
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST_EACH(text_ends_before_a_stop_string, COUNT_OF(STOPS)) {
    Tokenizer *tokenizer = load("llama3");
    Run run;
    run_start(&run, NULL);
    Text stops[] = {text_of(STOPS[row].stops[0]), text_of(STOPS[row].stops[1])};
    Ids ids = encode(&run, tokenizer, STOPS[row].text);
    ck_assert_str_eq(transcribe(&run, (Detokenizer){tokenizer, stops, 2}, ids, 0),
                     STOPS[row].expected);
    run_finish(&run);
    tokenizer_free(tokenizer);
}
