/* A folder that cannot be served says which file, which setting or tensor, and what to do. */
#include <stdio.h>

#include "core/families/folder.h"
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static Path copy_with(const char *model, const char *settings) {
    return temp_folder_copy_model(path_join(FIXTURE_MODELS, model).text, settings);
}

static void expect_refusal(const char *file, const char *words) {
    Error error = {0};
    ck_assert_ptr_null(folder_load(temp_folder(), NULL, NULL, &error));
    EXPECT_CONTAINS(error.message, temp_folder_path(file).text);
    EXPECT_CONTAINS(error.message, words);
}

static const struct {
    const char *model, *settings, *file, *words;
} REFUSALS[] = {
    {"bert", "{\"model_type\":\"deberta\"}", "config.json",
     "\"deberta\", which attnd does not implement"},
    {"bert", "{\"model_type\":null}", "config.json", "`model_type` is missing"},
    {"bert", "{\"position_embedding_type\":\"relative_key\"}", "config.json",
     "`position_embedding_type` is \"relative_key\""},
    {"bert", "{\"hidden_act\":\"mish\"}", "config.json", "`hidden_act` is \"mish\""},
    {"bert", "{\"is_decoder\":true}", "config.json", "`is_decoder`"},
    {"bert", "{\"pruned_heads\":{\"0\":[1]}}", "config.json", "`pruned_heads`"},
    {"bert", "{\"hidden_size\":\"wide\"}", "config.json", "positive integer"},
    {"bert", "{\"num_attention_heads\":0}", "config.json", "positive integer"},
    {"bert", "{\"num_attention_heads\":997}", "config.json", "997 heads"},
    {"bert", "{\"num_hidden_layers\":3}", "model.safetensors",
     "`encoder.layer.2.attention.self.query.weight` is missing"},
    {"bert", "{\"num_hidden_layers\":1}", "model.safetensors", "a layer that the config lacks"},
    {"bert", "{\"intermediate_size\":1}", "model.safetensors",
     "intermediate.dense.weight` has shape"},
    /* The empty layers alone would take 8 GiB. */
    {"bert", "{\"num_hidden_layers\":16777216}", "config.json", "holds 16777216 layers"},
    {"t5", "{\"num_decoder_layers\":16777216}", "config.json", "holds 16777216 layers"},
    {"bert", "{\"num_hidden_layers\":999}", "model.safetensors", "few for the config's 999 layers"},
    {"llama", "{\"rope_parameters\":{\"rope_type\":\"proportional\"}}", "config.json",
     "`rope_type` is \"proportional\""},
    {"llama", "{\"rope_parameters\":{\"rope_type\":\"longrope\"}}", "config.json",
     "`short_factor` must list"},
    {"qwen2", "{\"partial_rotary_factor\":0.5}", "config.json", "`partial_rotary_factor`"},
    {"qwen2", "{\"layer_types\":[\"full_attention\"]}", "config.json", "`layer_types`"},
    {"gemma3", "{\"attn_logit_softcapping\":50.0}", "config.json", "`attn_logit_softcapping`"},
    {"opt", "{\"layer_norm_elementwise_affine\":false}", "config.json",
     "`layer_norm_elementwise_affine`"},
    {"llama", "{\"quantization_config\":{\"bits\":4}}", "config.json", "`quantization_config`"},
    {"t5", "{\"feed_forward_proj\":\"gated-mish\"}", "config.json", "`feed_forward_proj`"},
    {"t5", "{\"dense_act_fn\":\"mish\"}", "config.json", "`dense_act_fn`"},
    {"t5", "{\"architectures\":[\"T5ForQuestionAnswering\"]}", "config.json", "text-to-text"},
    {"llama", "{\"is_causal\":false}", "config.json", "`is_causal`"},
    {"bart", "{\"decoder_ffn_dim\":1}", "model.safetensors", "decoder.layers.0.fc1.weight` has"},
    {"transfo-xl", "{\"attn_type\":1}", "config.json", "`attn_type`"},
    {"transfo-xl", "{\"cutoffs\":[18,7]}", "config.json", "Cluster 1 of the vocabulary is empty"},
    {"transfo-xl", "{\"cutoffs\":[7,29]}", "config.json", "Cluster 2 of the vocabulary is empty"},
    {"transfo-xl", "{\"div_val\":4}", "config.json", "nothing for cluster 2"},
    {"transfo-xl", "{\"mem_len\":0}", "config.json", "`same_length`"},
    {"transfo-xl", "{\"clamp_len\":\"far\"}", "config.json", "`clamp_len`"},
    {"transfo-xl", "{\"tie_projs\":[]}", "model.safetensors", "`crit.out_projs.1` is missing"},
    {"transfo-xl-pre", "{\"untie_r\":true}", "model.safetensors", "r_w_bias` is missing"},
    {"reformer", "{\"lsh_num_chunks_before\":-1}", "config.json", "an integer from 0"},
    {"reformer", "{\"num_buckets\":[16777216,16777216,16777216]}", "config.json",
     "at most 1048576 buckets"},
    {"reformer", "{\"attn_layers\":[\"local\",\"full\"]}", "config.json", "`attn_layers`"},
    {"reformer", "{\"attn_layers\":[\"lsh\",\"lsh\",\"lsh\"]}", "model.safetensors",
     "query_key.weight` is missing"},
    {"reformer", "{\"attn_layers\":[\"local\"]}", "model.safetensors",
     "a layer that the config lacks"},
    {"reformer", "{\"num_buckets\":[2,3]}", "config.json", "`num_buckets`"},
    {"reformer", "{\"num_buckets\":[2048,2048]}", "config.json", "1048576 buckets"},
    {"reformer", "{\"num_hashes\":65}", "config.json", "64 rounds"},
    {"reformer", "{\"lsh_num_chunks_before\":65}", "config.json", "64 chunks back"},
    {"reformer", "{\"axial_pos_shape\":[4,4,6]}", "config.json", "`axial_pos_shape`"},
    {"reformer", "{\"axial_pos_shape\":[8,12]}", "model.safetensors", "weights.0` has shape"},
    {"reformer", "{\"axial_pos_embds_dim\":[5,8]}", "config.json", "must add up"},
    {"marian", "{\"decoder_vocab_size\":30}", "config.json", "`decoder_vocab_size`"},
};

TEST_EACH(a_config_that_does_not_fit_is_refused_by_name, COUNT_OF(REFUSALS)) {
    copy_with(REFUSALS[row].model, REFUSALS[row].settings);
    expect_refusal(REFUSALS[row].file, REFUSALS[row].words);
}

TEST(a_regression_gives_logits_but_no_classes) {
    copy_with("bert-sequence", "{\"problem_type\":\"regression\"}");
    client_serve_temp_folder();
    client_post("/v1/forward", "{'tokens':[1],'return':['logits']}");
    client_expect_error("/v1/forward", "{'tokens':[1],'return':['predictions']}", 422, "return",
                        "regression");
}

/* The value is transformers' own for this fixture; without the types it is 5.708. */
TEST(gpt2_looks_token_types_up_among_its_tokens) {
    client_serve("gpt2", NULL);
    json_t *reply = client_post(
        "/v1/forward", "{'tokens':[5,6,7,8],'token_type_ids':[0,0,0,0],'return':['logits']}");
    EXPECT_NEAR(json_floats(json_at(reply, "logits")).values[0], 7.137, 1e-3);
}

TEST(shards_of_pytorch_model_bin_answer_as_transformers_does) {
    static const char *const files[] = {"pytorch_model.bin.index.json",
                                        "pytorch_model-00001-of-00002.bin",
                                        "pytorch_model-00002-of-00002.bin"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        temp_folder_copy("tests/fixtures/pytorch/sharded", files[i]);
    remove(copy_with("llama-bf16", "{}").text);
    client_serve_temp_folder();
    client_run_cases(FIXTURE_MODELS "llama-bf16/cases.json");
}

/* Adds a member as Python would write it. Of two with one key, the later counts. */
static void copy_with_member(const char *model, const char *key, const char *value) {
    copy_with(model, "{}");
    json_t *config = file_read_json(temp_folder_path("config.json").text, &(Error){0});
    const char *members = json_text(config);
    FILE *file = fopen(temp_folder_path("config.json").text, "w");
    fprintf(file, "%.*s, \"%s\": %s}", (int)strlen(members) - 1, members, key, value);
    fclose(file);
    json_decref(config);
}

static const char *const NOT_FINITE[] = {"NaN", "Infinity", "-Infinity"};

TEST_EACH(a_number_that_is_not_finite_matters_only_in_a_field_that_is_used, COUNT_OF(NOT_FINITE)) {
    static const char *const used[] = {"rms_norm_eps", "hidden_size", "tie_word_embeddings",
                                       "pad_token_id"};
    for (size_t i = 0; i < COUNT_OF(used); i++) {
        copy_with_member("llama-bf16", used[i], NOT_FINITE[row]);
        expect_refusal("config.json", used[i]);
        expect_refusal("config.json", NOT_FINITE[row]);
    }
    copy_with_member("llama-bf16", "best_loss", NOT_FINITE[row]);
    client_serve_temp_folder();
    client_run_cases(FIXTURE_MODELS "llama-bf16/cases.json");
}

TEST(a_weight_that_is_not_finite_is_named) {
    FILE *file = fopen(copy_with("gpt2", "{}").text, "r+b");
    float nan = NAN;
    fseek(file, -(long)sizeof nan, SEEK_END);
    fwrite(&nan, sizeof nan, 1, file);
    fclose(file);
    expect_refusal("model.safetensors", "holds NaN or infinity");
}

TEST(a_sentence_module_that_we_lack_is_refused) {
    copy_with("bert-bare", "{}");
    temp_folder_write_text(
        "modules.json", "[{\"type\":\"sentence_transformers.models.LSTM\",\"path\":\"2_LSTM\"}]");
    expect_refusal("modules.json", "models.LSTM");
}

TEST(half_precision_stays_that_size_and_tied_weights_are_held_once) {
    Error error = {0};
    Model *model = folder_load(FIXTURE_MODELS "gpt2-f16", NULL, NULL, &error);
    EXPECT(model, "%s", error.message);
    ck_assert_int_eq(model->stacks[0].layers[0].up.weight.dtype, DTYPE_F16);
    ck_assert_ptr_eq(model->head.out.weight.data, model->stacks[0].embedding.data);
    folder_unload(model);
}

TEST(several_models_are_served_at_once_and_the_first_is_the_default) {
    Error error = {0};
    Service *service = (Service *)client_serve("bert", NULL);
    ck_assert(service_load(service, "org/name", FIXTURE_MODELS "t5", &error));
    ck_assert(!service_load(service, "tiny", FIXTURE_MODELS "t5", &error));
    EXPECT_CONTAINS(error.message, "NAME=SOURCE");

    json_t *list = client_send("/v1/models", NULL).json;
    ck_assert_uint_eq(json_array_size(json_at(list, "data")), 3);
    ck_assert(json_equal(client_send("/v1/models/org/name", NULL).json, json_at(list, "data.1")));
    ck_assert_str_eq(json_string_value(json_at(list, "data.1.architecture")), "encoder-decoder");
    ck_assert(
        !json_equal(json_at(list, "data.0.weights_hash"), json_at(list, "data.1.weights_hash")));
    ck_assert_str_eq(
        json_string_value(json_at(client_post("/v1/forward", "{'tokens':[1]}"), "model")), "bert");
    json_at(client_post("/v1/forward", "{'model':'org/name','tokens':[1]}"), "cross_attention");
}

TEST(marian_may_have_a_vocabulary_for_each_side) {
    copy_with("marian-apart", "{}");
    temp_folder_copy("tests/fixtures/tokenizers/marian", "source.spm");
    temp_folder_copy("tests/fixtures/tokenizers/marian", "target.spm");
    temp_folder_write_text("tokenizer_config.json", "{\"separate_vocabs\":true}");
    temp_folder_write_text("vocab.json", "{\"</s>\":0,\"<unk>\":1,\"▁\":2,\"!\":3}");
    expect_refusal("target_vocab.json", "does not exist");
    temp_folder_write_text("target_vocab.json", "{\"</s>\":0,\"<unk>\":1,\"!\":20,\"▁\":21}");
    client_serve_temp_folder();
    json_t *source = client_post("/v1/tokenize", "{'text':'!'}");
    ck_assert_str_eq(json_text(json_at(source, "tokens")), "[[2,3,0]]");
    json_t *target = client_post("/v1/tokenize", "{'text':'!','side':'target'}");
    ck_assert_str_eq(json_text(json_at(target, "tokens")), "[[21,20,0]]");
    json_t *text = client_post("/v1/detokenize", "{'tokens':[[21,20]],'side':'target'}");
    ck_assert_str_eq(json_text(json_at(text, "text")), "[\"!\"]");
}

TEST(a_warning_says_which_end_was_truncated) {
    copy_with("bert", "{}");
    temp_folder_copy(FIXTURE_MODELS "bert", "tokenizer.json");
    temp_folder_write_text("tokenizer_config.json", "{\"truncation_side\":\"left\"}");
    client_serve_temp_folder();
    char text[200] = {0};
    json_t *reply = client_post("/v1/tokenize", "{'text':'%s','truncate':true}",
                                (char *)memset(text, '.', sizeof text - 1));
    EXPECT_CONTAINS(json_text(json_at(reply, "warnings")), "lost from its start");
}
