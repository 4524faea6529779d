/* tests/parity/test_trained.py compares whole vocabularies with those that `tokenizers` learns. */
#include <jansson.h>

#include "core/text/learn/learn.h"
#include "core/text/tokenizer.h"
#include "tests/support/test.h"

static Run run;

static Text learn(const char *line, LearnOptions options) {
    run_finish(&run);
    run_start(&run, NULL);
    Text text = text_of(line);
    return learn_vocabulary(&run, &(Passages){&text, 1}, 1, &options);
}

static Tokenizer *learn_tokenizer(const char *line, LearnOptions options) {
    Text json = learn(line, options);
    Tokenizer *tokenizer = json.data ? tokenizer_parse(json, "learned", &run.error) : NULL;
    EXPECT(tokenizer, "%s", run.error.message);
    return tokenizer;
}

static Encoding encode(const Tokenizer *tokenizer, const char *text) {
    Encoding encoding;
    ck_assert(tokenizer_encode(&run, tokenizer, text_of(text), NULL,
                               &(EncodeOptions){.add_special_tokens = true}, &encoding));
    return encoding;
}

/* With a bar after each. */
static const char *pieces_of(const Tokenizer *tokenizer, const char *text) {
    Encoding encoding = encode(tokenizer, text);
    const char *pieces = "";
    for (size_t i = 0; i < encoding.n_tokens; i++)
        pieces = arena_printf(&run.kept, "%s%s|", pieces,
                              tokenizer_piece(&run.kept, tokenizer, encoding.tokens[i].id).data);
    return pieces;
}

/* The example of Sennrich et al.: low 5, lower 2, newest 6, widest 3. */
#define PAPER                                                                           \
    "low low low low low lower lower newest newest newest newest newest newest widest " \
    "widest widest"

TEST(the_commonest_pair_is_merged_first) {
    Text json = learn(PAPER, (LearnOptions){.vocab_size = 4 + 11 + 5});
    json_t *document = json_loadb(json.data, json.size, 0, NULL);
    /* es and st occur 9 times; then lo, ow and ▁l 7 times. Ties go to the earlier pieces. */
    json_t *expected = json_pack("[sssss]", "e s", "es t", "l o", "▁ lo", "▁lo w");
    ck_assert(json_equal(json_object_get(json_object_get(document, "model"), "merges"), expected));
    json_decref(expected);
    json_decref(document);
}

static const struct {
    const char *corpus;
    LearnOptions options;
    const char *text, *pieces;
} CUTS[] = {
    {PAPER, {100}, "newest lower", " newest| lower|<eos>|"},
    {PAPER, {100, .min_count = 3}, "lower", " low|e|r|<eos>|"},
    {PAPER, {100, .is_language_model = true}, "low", "<bos>| low|"},
    {"Hi, you2! (12)", {100}, "Hi, you2! (12)", " Hi|,| you|2|!| (|12|)|<eos>|"},
    {"2021 2021", {100, .isolates_digits = true}, "2021", " 2|0|2|1|<eos>|"},
    {"a    b", {100}, "a    b", " a|   | b|<eos>|"},
    {"aaa aaa", {4 + 2 + 1}, "aaa", " |aa|a|<eos>|"},
    {"हिन्दी", {100}, "हिन्दी", " हिन्दी|<eos>|"},
    {PAPER, {100}, "löw", " |l|<unk>|w|<eos>|"},
    {PAPER, {1024}, "löw", " |l|<0xC3>|<0xB6>|w|<eos>|"},
};

TEST_EACH(text_is_cut_into_the_learned_pieces, COUNT_OF(CUTS)) {
    Tokenizer *tokenizer = learn_tokenizer(CUTS[row].corpus, CUTS[row].options);
    const char *pieces = pieces_of(tokenizer, CUTS[row].text);
    ck_assert_str_eq(pieces, CUTS[row].pieces);
    ck_assert_uint_le(tokenizer_size(tokenizer), CUTS[row].options.vocab_size);
    tokenizer_free(tokenizer);
}

static void expect_round_trip(const Tokenizer *tokenizer, const char *text) {
    Encoding encoding = encode(tokenizer, text);
    int32_t *ids = ARENA_NEW(&run.kept, int32_t, encoding.n_tokens);
    for (size_t i = 0; i < encoding.n_tokens; i++)
        ids[i] = encoding.tokens[i].id;
    Text decoded = tokenizer_decode(&run, tokenizer, ids, encoding.n_tokens, true);
    ck_assert_str_eq(decoded.data, text);
}

TEST(decoding_gives_back_every_space_and_character) {
    static const char *const texts[] = {
        "low , lower .", " low",           "low ", "  low   low  ", "\tlow\n", "", " ",
        "<0x41>",        "é é 🙂 語",
    };
    Tokenizer *tokenizer = learn_tokenizer(PAPER "   <0x41> <0x41>", (LearnOptions){2000});
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_round_trip(tokenizer, texts[i]);
    tokenizer_free(tokenizer);
}

TEST(characters_that_do_not_fit_are_spelt_in_bytes) {
    char text[3 * 600 + 1] = "";
    for (size_t i = 0; i < 600; i++) /* from U+4000, and each twice: commoner than the space */
        memcpy(text + 3 * i, (uint8_t[]){0xE4, (uint8_t)(0x80 + i / 128), 0x80 + i / 2 % 64}, 3);
    Tokenizer *tokenizer = learn_tokenizer(text, (LearnOptions){270});
    ck_assert_uint_eq(tokenizer_size(tokenizer), 270);
    expect_round_trip(tokenizer, text);
    tokenizer_free(tokenizer);
}

TEST(a_vocabulary_that_cannot_spell_the_text_is_refused) {
    ck_assert_ptr_null(learn(PAPER, (LearnOptions){14}).data);
    EXPECT_CONTAINS(run.error.message, "11 different characters. Allow at least 15.");
    ck_assert_ptr_null(learn("", (LearnOptions){100}).data);
    EXPECT_CONTAINS(run.error.message, "no text");
}

TEST(one_endless_word_gives_pieces_of_bounded_size) {
    static char text[200001];
    memset(text, '-', sizeof text - 1);
    Tokenizer *tokenizer = learn_tokenizer(text, (LearnOptions){1000, .min_count = 2});
    /* The specials, the space, and 1, 2, 4, ... 64 dashes. */
    ck_assert_uint_eq(tokenizer_size(tokenizer), 4 + 1 + 7);
    tokenizer_free(tokenizer);
}

TEST(vocabularies_of_one_size_differ_at_their_first_unlike_token) {
    Tokenizer *abc = learn_tokenizer("abc", (LearnOptions){8});
    Tokenizer *cba = learn_tokenizer("cba", (LearnOptions){8});
    Tokenizer *abd = learn_tokenizer("abd", (LearnOptions){8});
    Tokenizer *longer = learn_tokenizer("abc", (LearnOptions){9});
    Difference same = tokenizer_compare(abc, cba), other = tokenizer_compare(abc, abd);
    Difference shorter = tokenizer_compare(abc, longer);
    ck_assert_str_eq(same.text, "");
    ck_assert_str_eq(other.text, "id 6 is \"c\" in one and \"d\" in the other");
    ck_assert_str_eq(shorter.text, "id 8 is no token in one and \"ab\" in the other");
    Tokenizer *all[] = {abc, cba, abd, longer};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        tokenizer_free(all[i]);
}
