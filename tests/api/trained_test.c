/* Saving and serving a trained folder. Its numbers are checked in cases_test.c. */
#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/families/trained.h"
#include "core/text/learn/learn.h"
#include "core/train/save.h"
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define FIXTURE "attnd-v1"

/* Saves the seeded model of a config, in which ' stands for ", and a vocabulary of letters. */
static void save_with_letters(const char *settings, const char *letters) {
    Run run;
    run_start(&run, NULL);
    char *text = arena_printf(&run.kept, "%s", settings);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, 0, NULL);
    TorchConfig config;
    Model model = {0};
    Trainable trainable;
    Text line = text_of(letters);
    Text tokenizer = learn_vocabulary(&run, &(Passages){&line, 1}, 1, &(LearnOptions){10});
    EXPECT(fields_read(&run, NULL, json, TORCH_FIELDS, &config) &&
               torch_resolve(&config, &model.arch, &run.kept, &run.error) &&
               torch_build(&run, &run.kept, &model, (uint32_t)config.seed, NULL, 0) &&
               trainable_create(&run, &model, &trainable) &&
               save_model(&run, temp_folder(),
                          &(TrainedModel){&config, &trainable, trainable.values, tokenizer}),
           "%s", run.error.message);
    json_decref(json);
    run_finish(&run);
}

static void save_seeded(const char *settings) {
    save_with_letters(settings, "abcde");
}

static const char *const CONFIGS[] = {
    "{'architecture':'encoder-decoder','layers':2,'decoder_layers':1,'tie_embeddings':true}",
    "{'preset':'base','vocab_size':10,'target_vocab_size':12,'d_model':16,'layers':1,'norm':'pre'}",
    "{'architecture':'encoder-decoder','positions':'learned','max_positions':9,'norm_eps':0.123}",
    "{'architecture':'decoder','positions':'xl','segment_length':3,'memory_length':2,'layers':2}",
    "{'architecture':'decoder','attention':'lsh','chunk_length':2,'buckets':4,'hashes':2,'seed':7}",
    "{'architecture':'decoder','attention':'local','chunk_length':2,'reversible':true}",
    "{'architecture':'decoder','positions':'axial','max_positions':16}",
};

TEST_EACH(a_saved_model_answers_as_its_config_does, COUNT_OF(CONFIGS)) {
    save_seeded(CONFIGS[row]);
    client_serve_temp_folder();
    static const char question[] = "{%s%s,'tokens':[4,5,6,7,8,9,4,5],'return':['logits']}";
    expect_same_floats(
        json_at(client_post("/v1/forward", question, "'model':", "'m'"), "logits"),
        json_at(client_post("/v1/forward", question, "'config':", CONFIGS[row]), "logits"), 0);
}

TEST(saving_over_another_model_leaves_none_of_its_files) {
    save_seeded(CONFIGS[1]);
    ck_assert(file_exists(temp_folder_path(TRAINED_TARGET_TOKENIZER).text));
    save_seeded(CONFIGS[0]);
    glob_t files;
    ck_assert_int_eq(glob(temp_folder_path("*").text, 0, NULL, &files), 0);
    ck_assert_uint_eq(files.gl_pathc, 3);
    globfree(&files);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_rename(const char *from, const char *to);
int __wrap_rename(const char *from, const char *to);

static int n_renames_left = -1; /* before the process dies; negative: it does not */

int __wrap_rename(const char *from, const char *to) {
    if (n_renames_left >= 0 && n_renames_left-- == 0)
        _exit(0);
    return __real_rename(from, to);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool serves_after_kill(const char *settings, const char *letters, int n_renames) {
    save_with_letters("{}", "abcde");
    if (fork() == 0) {
        n_renames_left = n_renames;
        save_with_letters(settings, letters);
        _exit(1);
    }
    int status = -1;
    ck_assert(wait(&status) > 0 && status == 0);
    Model *model = folder_load(temp_folder(), NULL, NULL, &(Error){0});
    bool serves = model != NULL;
    folder_unload(model);
    return serves;
}

TEST_EACH(a_kill_while_saving_leaves_no_mix_of_two_models_that_serves, 3) {
    ck_assert(!serves_after_kill("{}", "vwxyz", row));
    ck_assert(!serves_after_kill("{'seed':1,'heads':1}", "abcde", row));
    ck_assert(serves_after_kill("{}", "abcde", row));
}

/* With these settings changed. */
static void copy_fixture(const char *settings) {
    temp_folder_copy_model(FIXTURE_MODELS FIXTURE, settings);
    temp_folder_copy(FIXTURE_MODELS FIXTURE, TRAINED_TOKENIZER);
    temp_folder_copy(FIXTURE_MODELS FIXTURE, TRAINED_TARGET_TOKENIZER);
}

static const struct {
    const char *settings, *removed, *words;
} REFUSALS[] = {
    {"{\"format_version\":2,\"experts\":8}", NULL,
     "config.json: `format_version` is 2, and this attnd reads up to 1. A newer attnd"},
    {"{\"format_version\":\"1\"}", NULL,
     "config.json: `format_version` must be a positive integer"},
    {"{\"head\":2}", NULL, "config.json: `head` is not a known field. Did you mean `heads`?"},
    {"{\"heads\":3}", NULL, "config.json: A `d_model` of 16 cannot be split among 3 heads"},
    {"{\"eos_id\":99}", NULL, "eos_id` is 99"},
    {"{\"d_ff\":25}", NULL, "`encoder.layers.0.linear1.weight` has shape [24, 16]"},
    {"{\"final_norm\":false}", NULL, "`decoder.norm.bias` is not a parameter of the config"},
    {"{\"target_vocab_size\":null}", NULL, "one embedding table with tokenizer.json: id 4 is "},
    {"{}", TRAINED_TARGET_TOKENIZER, "target_tokenizer.json does not exist"},
    {"{}", TRAINED_TOKENIZER, "has no tokenizer.json beside it"},
};

TEST_EACH(a_folder_that_does_not_fit_is_refused_by_name, COUNT_OF(REFUSALS)) {
    copy_fixture(REFUSALS[row].settings);
    if (REFUSALS[row].removed)
        unlink(temp_folder_path(REFUSALS[row].removed).text);
    Error error = {0};
    ck_assert_ptr_null(folder_load(temp_folder(), NULL, NULL, &error));
    EXPECT_CONTAINS(error.message, temp_folder());
    EXPECT_CONTAINS(error.message, REFUSALS[row].words);
}

TEST(a_generation_config_applies) {
    copy_fixture("{}");
    temp_folder_write_text("generation_config.json", "{\"min_new_tokens\":6}");
    client_serve_temp_folder();
    json_t *reply = client_post("/v1/generate", "{'text':'one','max_new_tokens':6}");
    ck_assert_uint_eq(json_array_size(json_at(reply, "results.0.tokens")), 6);
}

static void expect_text(const json_t *reply, const char *path, const char *expected) {
    const char *found = json_string_value(json_at(reply, path));
    ck_assert_str_eq(found, expected);
}

/* The ids are those in the fixture's cases.json. */
TEST(each_side_is_read_in_its_own_vocabulary) {
    client_serve(FIXTURE, NULL);
    json_t *reply = client_post("/v1/tokenize", "{'text':'vier','side':'target'}");
    ck_assert_int_eq(json_integer_value(json_at(reply, "tokens.0.0")), 37);
    expect_text(reply, "pieces.0.0", " vier");
    reply = client_post("/v1/detokenize", "{'tokens':[37,21],'side':'target'}");
    expect_text(reply, "text.0", "vier eins");
    client_expect_error("/v1/detokenize", "{'tokens':[1]}", 422, "side", "two vocabularies");

    reply = client_post("/v1/generate", "{'text':'five one four','stop':['fünf']}");
    expect_text(reply, "results.0.text", "vier eins ");
    expect_text(reply, "results.0.source_pieces.0", " five");
    expect_text(reply, "results.0.key_pieces.1", " vier");
    Answer stream = client_send("/v1/generate", "{\"text\":\"five one four\",\"stream\":true}");
    EXPECT_CONTAINS(stream.body.data, "\"piece\":\" eins\"");
    reply = client_post("/v1/forward",
                        "{'text':'four','target_tokens':[1,37],'reduce':{'words':true}}");
    expect_text(reply, "target_words.0.1", " vier");
}

TEST(one_stack_has_no_target_side) {
    client_serve("gpt2", NULL);
    client_expect_error("/v1/tokenize", "{'text':'a','side':'target'}", 422, "side",
                        "encoder-decoder");
    client_expect_error("/v1/detokenize", "{'tokens':[1],'side':'target'}", 422, "side",
                        "encoder-decoder");
}
