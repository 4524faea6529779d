/* A checkpoint's own generation settings: followed as transformers follows them, or refused. */
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

/* Serves a fixture's weights with these settings in `file`, which is one of its two configs. */
static void serve_with(const char *model, const char *file, json_t *settings) {
    /* The only other rule that a fixture has in its config.json. */
    json_t *changes = json_pack("{s:n}", "forced_eos_token_id");
    if (strcmp(file, "config.json") == 0)
        json_object_update(changes, settings);
    else
        temp_folder_write_text(file, json_text(settings));
    temp_folder_copy_model(path_join(FIXTURE_MODELS, model).text, json_text(changes));
    json_decref(changes);
    client_serve_temp_folder();
}

static void serve_gpt2_with(const char *text) {
    json_t *settings = json_loads(text, 0, NULL);
    serve_with("gpt2", "generation_config.json", settings);
    json_decref(settings);
}

static void expect_run(const json_t *fixture, size_t index, const json_t *run) {
    const char *prompts = json_text(json_at(fixture, "tokens"));
    json_int_t beams = json_integer_value(json_at(run, "beams"));
    double power = json_number_value(json_at(run, "length_penalty"));
    json_t *results = json_at(
        client_post("/v1/generate",
                    "{'tokens':%s,'max_new_tokens':%lld,'beams':%lld,'length_penalty':%g}", prompts,
                    json_integer_value(json_at(fixture, "max_new_tokens")), beams, power),
        "results");
    const json_t *expected = json_at(run, "tokens");
    for (size_t b = 0; b < json_array_size(expected); b++)
        EXPECT(
            json_equal(json_at(json_array_get(results, b), "tokens"), json_array_get(expected, b)),
            "case %zu, %lld beams, length penalty %g: row %zu differs", index, beams, power, b);
}

static const char *const FILES[] = {"generation_config.json", "config.json"};

TEST_EACH(each_setting_gives_the_tokens_of_transformers, COUNT_OF(FILES)) {
    json_t *fixture = file_read_json("tests/fixtures/generation/settings.json", &(Error){0});
    size_t i, j;
    json_t *test, *run;
    ck_assert_uint_gt(json_array_size(json_at(fixture, "cases")), 0);
    json_array_foreach (json_at(fixture, "cases"), i, test) {
        serve_with(json_string_value(json_at(test, "model")), FILES[row],
                   json_at(test, "settings"));
        json_array_foreach (json_at(test, "runs"), j, run)
            expect_run(fixture, i, run);
    }
    json_decref(fixture);
}

static const struct {
    const char *settings, *words;
} OBSTACLES[] = {
    {"{\"sequence_bias\":[[[3],1.0]]}", "generation_config.json sets `sequence_bias`"},
    {"{\"encoder_repetition_penalty\":1.2}", "`encoder_repetition_penalty`"},
    {"{\"token_healing\":true}", "`token_healing`"},
    {"{\"forced_eos_token_id\":9999}", "`forced_eos_token_id`"},
    {"{\"bad_words_ids\":[[\"a\"]]}", "`bad_words_ids`"},
    {"{\"min_length\":-1}", "`min_length`"},
    {"{\"repetition_penalty\":0}", "`repetition_penalty`"},
    {"{\"early_stopping\":\"soon\"}", "`early_stopping`"},
    {"{\"max_time\":5}", "`max_time`"},
    {"{\"renormalize_logits\":1}", "`renormalize_logits`"},
    {"[]", "not an object"},
};

TEST_EACH(a_setting_that_cannot_be_followed_stops_generation_only, COUNT_OF(OBSTACLES)) {
    serve_gpt2_with(OBSTACLES[row].settings);
    client_expect_error("/v1/generate", "{'tokens':[3]}", 422, "model", OBSTACLES[row].words);
    client_post("/v1/forward", "{'tokens':[3]}");
}

TEST(the_checkpoints_way_of_choosing_is_not_the_default) {
    client_serve("gpt2", NULL);
    json_t *greedy = json_at(client_post("/v1/generate", "{'tokens':[3]}"), "results.0.tokens");
    serve_gpt2_with("{\"do_sample\":true,\"temperature\":9,\"num_beams\":4,\"max_length\":3,"
                    "\"typical_p\":0.1,\"guidance_scale\":1,\"sequence_bias\":null}");
    ck_assert(json_equal(json_at(client_post("/v1/generate", "{'tokens':[3]}"), "results.0.tokens"),
                         greedy));
    client_expect_error("/v1/generate", "{'tokens':[3],'temperature':1}", 422, "temperature",
                        "`typical_p`");
}

static const char *tokens_with(const char *fields) {
    return json_text(
        json_at(client_post("/v1/generate", "{'tokens':[10,23]%s}", fields), "results.0.tokens"));
}

TEST(a_checkpoints_sampling_settings_hold_until_a_request_replaces_them) {
#define HOT ",'temperature':3,'seed':1"
    serve_gpt2_with("{}");
    const char *greedy = tokens_with(""), *drawn = tokens_with(HOT);
    ck_assert_str_ne(greedy, drawn);
    /* transformers has no such penalties, and ignores them in this file. */
    serve_gpt2_with("{\"min_p\":1,\"presence_penalty\":2,\"frequency_penalty\":2}");
    ck_assert_str_eq(tokens_with(HOT), greedy);
    ck_assert_str_eq(tokens_with(HOT ",'min_p':0"), drawn);
    serve_gpt2_with("{\"repetition_penalty\":9,\"min_p\":2}");
    ck_assert_str_ne(tokens_with(""), greedy);
    ck_assert_str_eq(tokens_with(",'repetition_penalty':1"), greedy);
    client_expect_error("/v1/generate", "{'temperature':1}", 422, "temperature", "`min_p`");
}

TEST(rules_that_leave_no_token_are_an_error) {
    serve_gpt2_with("{\"forced_eos_token_id\":4,\"suppress_tokens\":[4],\"eos_token_id\":null}");
    client_expect_error("/v1/generate", "{'tokens':[3],'max_new_tokens':2}", 422, "max_new_tokens",
                        "ban every token");
    client_expect_error("/v1/generate", "{'tokens':[3],'max_new_tokens':2,'beams':2}", 422,
                        "max_new_tokens", "ban every token");
}

TEST(a_model_without_a_start_token_needs_a_prompt) {
    serve_gpt2_with("{\"bos_token_id\":50256}");
    client_expect_error("/v1/generate", "{}", 422, "tokens", "no start token");
}
