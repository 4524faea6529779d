/* Folders as people save them: with adapters, modules, wrappers, stale names and spare tensors. */
#include <stdio.h>
#include <stdlib.h>

#include "core/families/folder.h"
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define FOLDERS "tests/fixtures/folders/"

static void serve(const char *folder) {
    Error error = {0};
    Path base;
    Service *service = (Service *)client_serve(NULL, NULL);
    EXPECT(folder_find_base(folder, &base, &error) &&
               service_load_on_base(service, "m", folder, *base.text ? base.text : NULL, &error),
           "%s", error.message);
}

static const char *const SAVED[] = {"pipeline",  "cross-encoder", "last-token", "two-dense",
                                    "lora-bf16", "lora-tied",     "lora-bias",  "lora-tagger",
                                    "dora",      "lora-vision"};

TEST_EACH(a_saved_folder_gives_its_own_librarys_results, COUNT_OF(SAVED)) {
    Path folder = path_join(FOLDERS, SAVED[row]);
    serve(folder.text);
    client_run_cases(path_join(folder.text, "cases.json").text);
}

TEST(prompts_are_listed_and_chosen_by_name) {
    serve(FOLDERS "pipeline");
    json_t *model = client_send("/v1/models/m", NULL).json;
    ck_assert_str_eq(json_string_value(json_at(model, "prompts.query")), "it is a dog ");
    ck_assert_str_eq(json_string_value(json_at(model, "default_prompt_name")), "query");
    ck_assert_int_eq(json_integer_value(json_at(model, "sizes.d_embedding")), 5);
    client_expect_error("/v1/embeddings", "{'input':'a','prompt_name':'qeury'}", 422, "prompt_name",
                        "document");
    client_expect_error("/v1/embeddings", "{'input':[5],'prompt_name':'query'}", 422, "prompt_name",
                        "needs text");
    client_expect_error("/v1/embeddings", "{'input':'a','prompt':'','prompt_name':'query'}", 422,
                        "prompt", "one of them");
}

TEST(pooled_takes_no_prompt_and_says_so) {
    serve(FOLDERS "pipeline");
    json_t *pass = client_post("/v1/forward", "{'text':'a cat','return':['pooled']}");
    json_t *reply = client_post("/v1/embeddings", "{'input':'a cat','prompt':''}");
    expect_same_floats(json_at(pass, "pooled"), json_at(reply, "data.0.embedding"), 0);
    EXPECT_CONTAINS(json_text(json_at(pass, "warnings")), "default prompt");
}

static void expect_refusal(const char *base, const char *words) {
    Error error = {0};
    ck_assert_ptr_null(folder_load(temp_folder(), base, NULL, &error));
    EXPECT_CONTAINS(error.message, words);
}

static const struct {
    const char *base, *settings, *words;
} ADAPTER_REFUSALS[] = {
    {"gpt2", "\"peft_type\":\"IA3\"", "`peft_type` is \"IA3\""},
    {"gpt2", "\"r\":2,\"init_lora_weights\":\"pissa\"", "`init_lora_weights`"},
    {"gpt2", "\"r\":2,\"next_years_variant\":true", "`next_years_variant`"},
    {"gpt2", "\"r\":2,\"alpha_pattern\":{\"(\":1}", "`alpha_pattern`"},
    {"gpt2", "\"r\":2,\"use_dora\":true", "lacks a tensor of `transformer.h.0.attn.c_attn`"},
    {"gpt2", "\"r\":2,\"task_type\":\"SEQ_CLS\"", "`task_type`"},
    {"gpt2", "\"r\":3", "its rank and the base"},
    {"gpt2-old", "\"r\":2", "trained on this base"},
    {"llama", "\"r\":2", "that the base does not store"},
    {"../folders/dora", "\"r\":2", "has an adapter too"},
};

TEST_EACH(an_adapter_that_does_not_fit_is_refused_by_name, COUNT_OF(ADAPTER_REFUSALS)) {
    char config[200];
    snprintf(config, sizeof config, "{%s%s}", row ? "\"peft_type\":\"LORA\"," : "",
             ADAPTER_REFUSALS[row].settings);
    temp_folder_write_text("adapter_config.json", config);
    temp_folder_copy(FOLDERS "lora-bias", "adapter_model.safetensors");
    expect_refusal(path_join(FIXTURE_MODELS, ADAPTER_REFUSALS[row].base).text,
                   ADAPTER_REFUSALS[row].words);
}

TEST(an_adapter_beside_the_weights_needs_no_base) {
    temp_folder_copy_model(FIXTURE_MODELS "gpt2", "{}");
    temp_folder_copy(FIXTURE_MODELS "gpt2", "tokenizer.json");
    temp_folder_copy(FOLDERS "dora", "adapter_config.json");
    temp_folder_copy(FOLDERS "dora", "adapter_model.safetensors");
    client_serve_temp_folder();
    client_run_cases(FOLDERS "dora/cases.json");
}

/* Copies a fixture with `prefix` on every name, and with one more tensor unless `extra` is NULL. */
static void copy_renamed(const char *model, const char *settings, const char *prefix,
                         const char *extra) {
    Path folder = path_join(FIXTURE_MODELS, model);
    Path weights = temp_folder_copy_model(folder.text, settings);
    MappedFile old;
    ck_assert(file_map(path_join(folder.text, "model.safetensors").text, &old, &(Error){0}));
    uint64_t size;
    memcpy(&size, old.data, sizeof size);
    Text data = text_slice(old, sizeof size + size, old.size);
    json_t *header = json_loadb(old.data + sizeof size, size, 0, NULL), *renamed = json_object();
    json_object_del(header, "__metadata__");
    if (extra)
        json_object_set_new(header, extra,
                            json_pack("{s:s,s:[i],s:[i,i]}", "dtype", "F32", "shape", 1,
                                      "data_offsets", (int)data.size, (int)data.size + 4));
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        char key[200];
        snprintf(key, sizeof key, "%s%s", prefix, name);
        json_object_set(renamed, key, entry);
    }
    const char *text = json_text(renamed);
    FILE *file = fopen(weights.text, "wb");
    ck_assert_ptr_nonnull(file);
    fwrite(&(uint64_t){strlen(text)}, sizeof size, 1, file);
    fputs(text, file);
    fwrite(data.data, 1, data.size, file);
    fwrite(&(float){1}, sizeof(float), extra != NULL, file);
    fclose(file);
    json_decref(header);
    json_decref(renamed);
    file_unmap(&old);
}

static const char *const PREFIXES[] = {"_orig_mod.", "module.", "module._orig_mod.", "model.",
                                       "base_model.model."};

TEST_EACH(a_wrappers_prefix_changes_nothing, COUNT_OF(PREFIXES)) {
    copy_renamed("llama3", "{}", PREFIXES[row], NULL);
    client_serve_temp_folder();
    client_run_cases(FIXTURE_MODELS "llama3/cases.json");
}

TEST(a_weight_that_a_layer_would_drop_is_refused) {
    copy_renamed("llama3", "{}", "", "model.layers.1.self_attn.q_proj.bias");
    expect_refusal(NULL, "`model.layers.1.self_attn.q_proj.bias` is part of a layer");
}

TEST(a_weight_for_a_checkpoints_own_code_is_refused) {
    copy_renamed("llama3", "{\"auto_map\":{\"AutoModel\":\"own.Model\"}}", "", "model.gain");
    expect_refusal(NULL, "`auto_map`");
}

TEST(a_tokenizer_class_that_is_not_implemented_draws_a_warning) {
    temp_folder_copy_model(FIXTURE_MODELS "bert", "{\"tokenizer_class\":\"MBartTokenizer\"}");
    temp_folder_copy(FIXTURE_MODELS "bert", "tokenizer.json");
    Model *model = folder_load(temp_folder(), NULL, NULL, &(Error){0});
    ck_assert(model && model->tokenizer && model->n_warnings == 1);
    EXPECT_CONTAINS(model->warnings[0], "\"MBartTokenizer\", is not implemented");
    folder_unload(model);
}

#define STALE "{\"architectures\":[\"BertForMaskedLM\"]"
#define TAGS ",\"id2label\":{\"0\":\"O\",\"1\":\"B-PER\",\"2\":\"I-PER\"}}"

static const struct {
    const char *model, *settings, *extra;
    HeadKind head;
    const char *warning;
} LOADS[] = {
    {"bert-sequence", STALE TAGS, NULL, HEAD_TOKEN, NULL},
    {"bert-sequence", STALE "}", NULL, HEAD_SEQUENCE, "names neither"},
    {"bert-sequence", STALE ",\"problem_type\":\"regression\"}", NULL, HEAD_SEQUENCE, NULL},
    {"bert-sequence", "{\"pad_token_id\":0" TAGS, NULL, HEAD_SEQUENCE, "look like those of tokens"},
    {"roberta-token", "{\"architectures\":[\"RobertaForMultipleChoice\"]}", NULL, HEAD_NONE,
     "classifier.weight"},
    {"llama3", "{}", "v_head.weight", HEAD_VOCABULARY, "1 stored tensor unused: v_head.weight"},
    {"qwen3-sequence", "{\"auto_map\":{}}", "lm_head.weight", HEAD_SEQUENCE, "lm_head.weight"},
    {"bert-old", "{}", NULL, HEAD_VOCABULARY, NULL},
    {"gpt2-old", "{}", NULL, HEAD_VOCABULARY, NULL},
    {"llama3-old", "{}", NULL, HEAD_VOCABULARY, NULL},
};

TEST_EACH(what_is_guessed_or_left_unused_draws_a_warning, COUNT_OF(LOADS)) {
    copy_renamed(LOADS[row].model, LOADS[row].settings, "", LOADS[row].extra);
    Error error = {0};
    Model *model = folder_load(temp_folder(), NULL, NULL, &error);
    EXPECT(model, "%s", error.message);
    ck_assert_int_eq(model->arch.head.kind, LOADS[row].head);
    ck_assert_uint_eq(model->n_warnings, LOADS[row].warning != NULL);
    if (LOADS[row].warning)
        EXPECT_CONTAINS(model->warnings[0], LOADS[row].warning);
    folder_unload(model);
}
