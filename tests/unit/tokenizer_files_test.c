/* Tokenizers' files: old, odd, broken and hostile. In JSON here, ' stands for ". */
#include <stdio.h>

#include "core/text/tokenizer.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define MODEL "'model':{'type':'WordLevel','vocab':{'?':0,'a':1},'unk_token':'?'}"
#define WITH(part) "{" part "," MODEL "}"
#define SPLIT(regex) \
    WITH("'pre_tokenizer':{'type':'Split','behavior':'Isolated','pattern':{'Regex':'" regex "'}}")
#define BPE(settings) "{'model':{'vocab':{'a':0,'b':1}," settings "}}"
#define BERT_VOCAB "[UNK]\n[CLS]\n[SEP]\na\n"
#define TIMES_4(part) part "," part "," part "," part
#define TENFOLD "{'type':'Replace','pattern':{'String':'a'},'content':'aaaaaaaaaa'}"
#define EXPLOSION "'normalizer':{'type':'Sequence','normalizers':[" TIMES_4(TIMES_4(TENFOLD)) "]}"

static void write_json(const char *name, const char *text) {
    char json[4096];
    snprintf(json, sizeof json, "%s", text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    temp_folder_write_text(name, json);
}

static void expect_refusal(const char *file, const char *reason) {
    Error error = {0};
    ck_assert_ptr_null(tokenizer_load(temp_folder(), &error));
    EXPECT_CONTAINS(error.message, file);
    EXPECT_CONTAINS(error.message, reason);
}

/* `expected` is the ids, each followed by a space, or else part of the error. */
static void expect_encoding(const char *text, const char *expected) {
    Run run;
    run_start(&run, NULL);
    Tokenizer *tokenizer = tokenizer_load(temp_folder(), &run.error);
    EXPECT(tokenizer, "%s", run.error.message);
    Encoding encoding;
    const char *ids = "";
    tokenizer_encode(&run, tokenizer, text_of(text), NULL, &(EncodeOptions){true}, &encoding);
    for (size_t i = 0; i < encoding.n_tokens; i++)
        ids = arena_printf(&run.kept, "%s%d ", ids, encoding.tokens[i].id);
    if (run_ok(&run))
        ck_assert_str_eq(ids, expected);
    else
        EXPECT_CONTAINS(run.error.message, expected);
    run_finish(&run);
    tokenizer_free(tokenizer);
}

static const char *const refused[][2] = {
    {"[]", "must hold a JSON object"},
    {"{}", "`model` must be an object"},
    {WITH("'version':'2.0'"), "`version` \"2.0\" is not implemented"},
    {WITH("'decoder':{'type':'CTC'}"), "decoder: the type \"CTC\" is not implemented"},
    {WITH("'pre_tokenizer':{'type':'UnicodeScripts'}"), "\"UnicodeScripts\" is not implemented"},
    {WITH("'normalizer':{'type':'NFC','fast':true}"), "NFC: the setting `fast` is not implemented"},
    {WITH("'normalizer':{'type':'Strip','strip_left':1}"), "`strip_left` must be true or false"},
    {WITH("'normalizer':{'type':'Precompiled','precompiled_charsmap':'/////w=='}"), "is damaged"},
    {WITH("'normalizer':{'type':'Precompiled','precompiled_charsmap':'a b'}"), "not base64"},
    {WITH("'normalizer':{'type':'Sequence','normalizers':[" TIMES_4(
         TIMES_4("{'type':'BertNormalizer'}")) "]}"),
     "more than 32 steps"},
    {WITH("'pre_tokenizer':{'type':'Metaspace','replacement':''}"), "must be one character"},
    {WITH("'post_processor':{'type':'TemplateProcessing','single':[],'pair':[]}"),
     "each text once"},
    {WITH("'added_tokens':[{'id':2}]"), "added_tokens: `content` must be a string"},
    {WITH(EXPLOSION ",'added_tokens':[{'content':'a'}]"), "too much time or memory"},
    {SPLIT("("), "end pattern with unmatched parenthesis"},
    {SPLIT("a\\\\Kb"), "`\\K` in a regular expression is not implemented"},
    {SPLIT("(a)\\\\g<1>"), "`\\g` in a regular expression is not implemented"},
    {BPE("'merges':[],'dropout':0.1"), "`dropout` is not implemented"},
    {BPE("'merges':['a b']"), "merge 1 (\"a\" and \"b\") needs a token"},
    {BPE("'merges':[['a']]"), "merge 1 is not a pair"},
    {"{'model':{'vocab':{'a':2000000000},'merges':[]}}", "`a` must be a whole number from 0 to"},
    {"{'model':{'vocab':{'a':0},'unk_token':'?'}}", "\"?\", which is not in the vocabulary"},
    {"{'model':{'vocab':[['a',0]],'unk_id':1}}", "`unk_id` is past the end"},
    {"{'model':{'vocab':[['a']]}}", "`vocab[0]` must be a piece and its score"},
};

TEST_EACH(a_refusal_names_the_file_and_the_setting, COUNT_OF(refused)) {
    write_json("tokenizer.json", refused[row][0]);
    expect_refusal("tokenizer.json", refused[row][1]);
}

static const char *const encoded[][3] = {
    {"\xEF\xBB\xBF{\r\n" MODEL "\r\n}\r\n", "a", "1 "},
    {WITH("'truncation':{'max_length':1},'pre_tokenizer':{'type':'Whitespace'}"), "a a", "1 1 "},
    {WITH("'added_tokens':[{'content':'x'},{'content':''},{'content':'x'},{'content':'y'}]"), "yxa",
     "3 2 1 "},
    {SPLIT("\\\\w+"), "a½", "0 "},
    {SPLIT("[\\\\w]+"), "a½", "1 0 "},
    {SPLIT("[a-z&&[^b]]"), "ba", "0 1 "},
    {SPLIT("\\\\h"), "xa", "0 1 "},
    {WITH(EXPLOSION), "a", "more than 256 times its size"},
    {SPLIT("(a|aa)+$"), "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", "backtracks"},
    {"{'model':{'vocab':[['a',0]]}}", "b", "has no unknown token"},
    {BPE("'merges':[],'unk_token':'?'"), "c", "has no unknown token"},
};

TEST_EACH(odd_files_give_ids_or_an_error, COUNT_OF(encoded)) {
    write_json("tokenizer.json", encoded[row][0]);
    expect_encoding(encoded[row][1], encoded[row][2]);
}

static Error error_within(RunOptions limits, const char *text) {
    Run run;
    run_start(&run, &limits);
    Tokenizer *tokenizer = tokenizer_load(temp_folder(), &run.error);
    EXPECT(tokenizer, "%s", run.error.message);
    tokenizer_encode(&run, tokenizer, text_of(text), NULL, &(EncodeOptions){0}, &(Encoding){0});
    Error error = run.error;
    run_finish(&run);
    tokenizer_free(tokenizer);
    return error;
}

TEST(the_stack_of_a_long_match_counts_as_memory) {
    static char text[100000];
    memset(text, 'a', sizeof text - 1);
    RunOptions limits = {.max_memory = 4 * MIB};
    write_json("tokenizer.json", SPLIT("b"));
    ck_assert_int_eq(error_within(limits, text).kind, ERROR_NONE);
    write_json("tokenizer.json", SPLIT("(?:a|bc)+(?!c)"));
    ck_assert_int_eq(error_within(limits, text).kind, ERROR_LIMIT);
    expect_encoding(text, "0 ");
}

/* It never backtracks, and would read 500 billion characters. */
TEST(a_quadratic_search_meets_the_deadline) {
    static char text[1000000];
    write_json("tokenizer.json", SPLIT("a++[bc]"));
    Error error = error_within((RunOptions){.timeout = 0.1}, memset(text, 'a', sizeof text - 1));
    ck_assert_int_eq(error.kind, ERROR_DEADLINE);
}

TEST(sentence_transformers_can_lower_the_case) {
    write_json("tokenizer.json", "{" MODEL "}");
    expect_encoding("A", "0 ");
    write_json("sentence_bert_config.json", "{'do_lower_case':true}");
    expect_encoding("A", "1 ");
}

TEST(sentence_transformers_can_override_the_settings) {
    temp_folder_write_text("vocab.txt", BERT_VOCAB);
    write_json("tokenizer_config.json", "{'do_lower_case':true}");
    expect_encoding("A", "1 3 2 ");
    write_json("sentence_bert_config.json", "{'tokenizer_args':{'do_lower_case':false}}");
    expect_encoding("A", "1 0 2 ");
}

static const struct {
    const char *settings;
    size_t length;
} max_lengths[] = {
    {"{}", 0},
    {"{'model_max_length':256,'max_len':512}", 256},
    {"{'max_len':512}", 512},
    {"{'model_max_length':1000000000000000019884624838656}", 0},
};

TEST_EACH(the_limit_on_length_is_read, COUNT_OF(max_lengths)) {
    write_json("tokenizer.json", "{" MODEL "}");
    write_json("tokenizer_config.json", max_lengths[row].settings);
    Tokenizer *tokenizer = tokenizer_load(temp_folder(), &(Error){0});
    ck_assert_uint_eq(tokenizer_max_length(tokenizer), max_lengths[row].length);
    tokenizer_free(tokenizer);
}

static const char *const refused_settings[][2] = {
    {"{'fast_tokenizer_files':['tokenizer.4.0.json']}", "`fast_tokenizer_files` is not"},
    {"{'truncation_side':'middle'}", "`truncation_side` \"middle\""},
    {"{'split_special_tokens':'yes'}", "`split_special_tokens` must be true or false"},
    {"{'added_tokens_decoder':{'2':{'content':'b','lstrip':1}}}", "`lstrip` must be true or"},
    {"{'extra_special_tokens':[3]}", "must be a string"},
    {"{'tokenizer_class':'T5Tokenizer','extra_ids':99999999}", "`extra_ids` of more than"},
};

TEST_EACH(settings_are_refused_by_name, COUNT_OF(refused_settings)) {
    write_json("tokenizer.json", "{" MODEL "}");
    write_json("tokenizer_config.json", refused_settings[row][0]);
    expect_refusal("tokenizer_config.json", refused_settings[row][1]);
}

TEST(a_folder_may_have_no_tokenizer) {
    ck_assert(!tokenizer_exists(temp_folder()));
    expect_refusal(temp_folder(), "has no tokenizer.json");
    temp_folder_write_text("vocab.txt", BERT_VOCAB);
    ck_assert(tokenizer_exists(temp_folder()));
}

TEST(a_vocabulary_saved_on_windows_reads_the_same) {
    temp_folder_write_text("vocab.txt", "\xEF\xBB\xBF[UNK]\r\n[CLS]\r\n[SEP]\r\na\r\n##b");
    expect_encoding("Ab c", "1 3 4 0 2 ");
}

TEST(merges_saved_on_windows_read_the_same) {
    write_json("vocab.json", "\xEF\xBB\xBF{'a':0,'b':1,'ab':2}");
    expect_refusal("merges.txt", "does not exist");
    temp_folder_write_text("merges.txt", "\xEF\xBB\xBF#version: 0.2\r\na b\r\n\r\n");
    expect_encoding("aab<|endoftext|>", "0 2 3 ");
}

static const char *const refused_beside_vocab[][3] = {
    {"tokenizer_config.json", "{'tokenizer_class':'BertJapaneseTokenizer'}", "BertJapanese"},
    {"tokenizer_config.json", "{'do_basic_tokenize':false}", "`do_basic_tokenize` false is not"},
    {"tokenizer_config.json", "{'cls_token':'<s>'}", "`cls_token` is \"<s>\", which is not in"},
    {"tokenizer_config.json", "{'added_tokens_decoder':{'4':4}}", "added token 4 must be"},
    {"special_tokens_map.json", "{'unk_token':4}", "must be a string"},
    {"config.json", "{'model_type':'esm'}", "`model_type` \"esm\" with vocab.txt"},
    {"vocab.txt", "caf\xE9\n", "not UTF-8"},
};

TEST_EACH(older_files_are_refused_by_name, COUNT_OF(refused_beside_vocab)) {
    temp_folder_write_text("vocab.txt", BERT_VOCAB);
    write_json(refused_beside_vocab[row][0], refused_beside_vocab[row][1]);
    expect_refusal(refused_beside_vocab[row][0], refused_beside_vocab[row][2]);
}

TEST(sentencepiece_files_are_checked) {
    write_json("vocab.json", "{'</s>':0,'<unk>':1,'a':2}");
    /* The piece "a", a trainer whose model type is BPE, and a normalizer with no rules. */
#define PIECE "\x0A\x03\x0A\x01\x61"
#define BPE_TRAINER "\x12\x02\x18\x02"
#define NORMALIZER "\x1A\x02\x18\x01"
    temp_folder_write_text("source.spm", PIECE NORMALIZER);
    expect_refusal("target.spm", "does not exist");
    temp_folder_write_text("target.spm", PIECE BPE_TRAINER NORMALIZER);
    expect_refusal("target.spm", "`model_type` other than unigram is not implemented");
    for (size_t size = 0; size < strlen(PIECE NORMALIZER); size++) {
        temp_folder_write("target.spm", PIECE NORMALIZER, size);
        expect_refusal("target.spm", "cut off");
    }
    temp_folder_write_text("target.spm", PIECE NORMALIZER);
    expect_encoding("a", "1 2 0 ");
}

/* Llama's two spaces have an early id and the worst score. SentencePiece itself gives these ids. */
TEST(sentencepiece_joins_by_score_and_not_by_id) {
#define SCORED(size, text, score) "\x0A" size "\x0A" text "\x15\x00\x00" score
    static const char model[] = "\x0A\x09\x0A\x05<unk>\x18\x02" /* 0 */
        SCORED("\x0D", "\x06▁▁", "\x00\xC1")                    /* 1, which scores -8 */
        SCORED("\x0B", "\x04▁b", "\x80\xBF")                    /* 2, which scores -1 */
        SCORED("\x0A", "\x03▁", "\x00\xC0")                     /* 3 */
        SCORED("\x08",
               "\x01"
               "b",
               "\x00\xC0") /* 4 */
        BPE_TRAINER "\x1A\x02\x20\x00";
    temp_folder_write("tokenizer.model", model, sizeof model - 1);
    write_json("tokenizer_config.json", "{'add_bos_token':false}");
    expect_encoding("b  b", "2 3 2 ");
    write_json("config.json", "{'model_type':'t5'}");
    expect_refusal("config.json", "\"t5\" with tokenizer.model");
    temp_folder_write("spiece.model", model, sizeof model - 1);
    expect_refusal("spiece.model", "a `model_type` other than unigram");
}
