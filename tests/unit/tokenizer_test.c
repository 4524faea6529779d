/* Tokenizers at work. tests/tokenizers/make_fixtures.py took the answers from the references. */
#include <stdio.h>
#include <stdlib.h>

#include "core/io/file.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"
#include "tests/support/tokenizer_answer.h"

#define FIXTURES "tests/fixtures/tokenizers"

static const char *const names[] = {
    "added_tokens", "bert",      "llama2", "llama3",      "marian", "near_ties",
    "roberta",      "smollm",    "splits", "suffix_bpe",  "t5",     "unigram_bytes",
    "vocab_json",   "vocab_txt", "spiece", "llama_model",
};

static Tokenizer *load(const char *name) {
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_load(path_join(FIXTURES, name).text, &error);
    EXPECT(tokenizer, "%s", error.message);
    return tokenizer;
}

static const char *dump(const json_t *json) {
    return json ? json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY) : "absent";
}

static void expect_answers(const char *name, const Tokenizer *tokenizer, const json_t *cases) {
    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_t *question = json_array_get(json_array_get(cases, i), 0), *right;
        json_t *answer = tokenizer_answer(tokenizer, question);
        const char *key;
        EXPECT(!json_object_get(answer, "error"), "%s", dump(answer));
        json_object_foreach (json_array_get(json_array_get(cases, i), 1), key, right)
            EXPECT(json_equal(json_object_get(answer, key), right), "%s, %s: %s is %s, not %s",
                   name, dump(question), key, dump(json_object_get(answer, key)), dump(right));
        json_decref(answer);
    }
}

TEST_EACH(answers_are_the_references, COUNT_OF(names)) {
    Tokenizer *tokenizer = load(names[row]);
    Path folder = path_join(FIXTURES, names[row]);
    json_t *cases = file_read_json(path_join(folder.text, "cases.json").text, &(Error){0});
    ck_assert_uint_gt(json_array_size(cases), 20);
    expect_answers(names[row], tokenizer, cases);
    json_decref(cases);
    tokenizer_free(tokenizer);
}

static void write_folder(const json_t *folder) {
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(folder, "copies"), name, value) {
        MappedFile file;
        ck_assert(file_map(path_join(FIXTURES, json_string_value(value)).text, &file, &(Error){0}));
        temp_folder_write(name, file.data, file.size);
        file_unmap(&file);
    }
    json_object_foreach (json_object_get(folder, "files"), name, value)
        temp_folder_write_text(name, json_string_value(value));
}

enum { N_FOLDERS = 28 };

TEST_EACH(a_folder_reads_as_in_transformers, N_FOLDERS) {
    json_t *folders = file_read_json("tests/fixtures/tokenizer_folders.json", &(Error){0});
    ck_assert_uint_eq(json_array_size(folders), N_FOLDERS);
    const json_t *folder = json_array_get(folders, (size_t)row);
    write_folder(folder);
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_load(temp_folder(), &error);
    if (tokenizer && tokenizer_has_target(tokenizer)) {
        tokenizer_free(tokenizer);
        tokenizer = tokenizer_load_target(temp_folder(), &error);
    }
    const char *name = json_string_value(json_object_get(folder, "name"));
    EXPECT(tokenizer, "%s: %s", name, error.message);
    expect_answers(name, tokenizer, json_object_get(folder, "cases"));
    json_decref(folders);
    tokenizer_free(tokenizer);
}

static const struct {
    const char *name, *text, *labels;
} labelled[] = {
    {"bert", "[MASK] 猫", "[MASK]|猫|"},           {"roberta", "\t☃", " |\t|<0xE2>|<0x98>|<0x83>|"},
    {"llama2", "~☃", " |~|<0xE2>|<0x98>|<0x83>|"}, {"t5", "☃</s>", " |<unk>|</s>|"},
    {"marian", ">>fr<<☃", ">>fr<<| |<unk>|"},
};

TEST_EACH(pieces_are_readable, COUNT_OF(labelled)) {
    Tokenizer *tokenizer = load(labelled[row].name);
    Run run;
    run_start(&run, NULL);
    Encoding encoding;
    ck_assert(tokenizer_encode(&run, tokenizer, text_of(labelled[row].text), NULL,
                               &(EncodeOptions){0}, &encoding));
    const char *labels = "";
    for (size_t i = 0; i < encoding.n_tokens; i++)
        labels = arena_printf(&run.kept, "%s%s|", labels,
                              tokenizer_piece(&run.kept, tokenizer, encoding.tokens[i].id).data);
    ck_assert_str_eq(labels, labelled[row].labels);
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST(any_id_is_accepted) {
    Tokenizer *tokenizer = load("bert");
    Run run;
    run_start(&run, NULL);
    ck_assert_uint_eq(tokenizer_size(tokenizer), 380);
    ck_assert_str_eq(tokenizer_piece(&run.kept, tokenizer, 380).data, "<id:380>");
    ck_assert_str_eq(tokenizer_piece(&run.kept, tokenizer, INT32_MIN).data, "<id:-2147483648>");
    const int32_t ids[] = {INT32_MIN, 4, INT32_MAX};
    ck_assert_str_eq(tokenizer_decode(&run, tokenizer, ids, 3, false).data, "[MASK]");
    ck_assert_str_eq(tokenizer_decode(&run, tokenizer, NULL, 0, false).data, "");
    ck_assert(tokenizer_is_special(tokenizer, 4));
    ck_assert(!tokenizer_is_special(tokenizer, 5) && !tokenizer_is_special(tokenizer, INT32_MIN));
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST(marian_counts_words_by_their_spaces) {
    Tokenizer *tokenizer = load("marian");
    Run run;
    run_start(&run, NULL);
    Encoding encoding;
    tokenizer_encode(&run, tokenizer, text_of(">>fr<< the  cat sat"), NULL, &(EncodeOptions){0},
                     &encoding);
    ck_assert_uint_ge(encoding.n_tokens, 4);
    for (const Token *token = encoding.tokens; token < encoding.tokens + encoding.n_tokens; token++)
        ck_assert_int_eq(token->word,
                         (token->start >= 6) + (token->start >= 10) + (token->start >= 15));
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST(the_longer_text_gets_the_odd_token) {
    Tokenizer *tokenizer = load("bert");
    Run run;
    run_start(&run, NULL);
    Encoding encoding;
    Text text = text_of("猫猫猫猫猫猫猫猫猫猫猫猫"), pair = text_of("猫猫猫猫猫猫猫猫猫猫");
    EncodeOptions options = {.add_special_tokens = true, .max_tokens = 8};
    ck_assert(tokenizer_encode(&run, tokenizer, text, &pair, &options, &encoding));
    ck_assert_uint_eq(encoding.n_cut[0], 12 - 3);
    ck_assert_uint_eq(encoding.n_cut[1], 10 - 2);
    options.max_tokens = 2;
    ck_assert(!tokenizer_encode(&run, tokenizer, text, &pair, &options, &encoding));
    EXPECT_CONTAINS(run.error.message, "3 special tokens");
    run_finish(&run);
    tokenizer_free(tokenizer);
}

static Text repeat(Arena *arena, const char *unit, size_t count) {
    char *data = arena_alloc(arena, count, strlen(unit));
    for (size_t i = 0; i < count; i++)
        memcpy(data + i * strlen(unit), unit, strlen(unit)); /* NOLINT(bugprone-not-null-*) */
    return (Text){data, count * strlen(unit)};
}

TEST_EACH(long_runs_come_back_from_their_bytes, 3) {
    Tokenizer *tokenizer = load("llama3");
    Run run;
    run_start(&run, NULL);
    Text text = repeat(&run.kept, (const char *[]){" ", "a", " \n"}[row], 200000);
    Encoding encoding;
    ck_assert(tokenizer_encode(&run, tokenizer, text, NULL, &(EncodeOptions){0}, &encoding));
    ck_assert_ptr_null(run.scratch.top);
    int32_t *ids = ARENA_NEW(&run.kept, int32_t, encoding.n_tokens);
    for (size_t i = 0; i < encoding.n_tokens; i++)
        ids[i] = encoding.tokens[i].id;
    Text decoded = tokenizer_decode(&run, tokenizer, ids, encoding.n_tokens, false);
    ck_assert(decoded.size == text.size && memcmp(decoded.data, text.data, text.size) == 0);
    run_finish(&run);
    tokenizer_free(tokenizer);
}

TEST_EACH(limits_of_memory_and_time_are_kept, COUNT_OF(names)) {
    Tokenizer *tokenizer = load(names[row]);
    Arena texts = {.error = &(Error){0}};
    Text text = repeat(&texts, "The 고양이, café\u0323ﬁ --- ", 150);
    Encoding encoding;
    Run run;
    bool ok = false;
    for (size_t limit = KIB; !ok; limit += limit / 8) {
        run_start(&run, &(RunOptions){.max_memory = limit});
        ok = tokenizer_encode(&run, tokenizer, text, NULL, &(EncodeOptions){0}, &encoding);
        EXPECT(ok || (run.error.kind == ERROR_LIMIT && limit < 500 * text.size), "%s",
               run.error.message);
        run_finish(&run);
    }
    run_start(&run, &(RunOptions){.started = 1e-9, .timeout = 1e-9});
    ck_assert(!tokenizer_encode(&run, tokenizer, text, NULL, &(EncodeOptions){0}, &encoding));
    ck_assert_int_eq(run.error.kind, ERROR_DEADLINE);
    run_finish(&run);
    arena_free(&texts);
    tokenizer_free(tokenizer);
}
