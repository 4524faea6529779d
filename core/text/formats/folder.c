#include "core/text/formats/folder.h"

#include "core/io/file.h"
#include "core/io/json_value.h"
#include "core/text/formats/vocab_json.h"

const char *folder_path_of(const Folder *folder, const char *name) {
    const char *path = arena_printf(&folder->loader->run->scratch, "%s/%s", folder->path, name);
    return path ? path : "";
}

bool folder_has(const Folder *folder, const char *name) {
    return file_exists(path_join(folder->path, name).text);
}

void folder_set(const Folder *folder, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        error_no_memory(&folder->loader->run->error);
}

void folder_append(const Folder *folder, json_t *list, json_t *value) {
    if (json_array_append_new(list, value) != 0)
        error_no_memory(&folder->loader->run->error);
}

static Section read_optional(const Folder *folder, const char *name) {
    Section file = {.loader = folder->loader, .name = folder_path_of(folder, name)};
    file.json = folder_has(folder, name) ? vocab_json_read(file) : NULL;
    return file;
}

/* sentence-transformers can lower the case ahead of the tokenizer, and override its settings. */
static void read_sentence_config(Folder *folder, Tokenizer *tokenizer) {
    Section file = read_optional(folder, "sentence_bert_config.json");
    if (section_flag(file, "do_lower_case", false))
        steps_add(file, &tokenizer->normalizer,
                  (EncodeStep){rewrite_chars, .map = map_to_lowercase});
    const char *key = section_get(file, "tokenizer_args") ? "tokenizer_args" : "processor_kwargs";
    folder->arguments = file;
    folder->arguments.json =
        section_get(file, key) ? json_incref(section_need(file, key, JSON_OBJECT)) : NULL;
    json_decref(file.json);
    if (!folder->settings.json)
        folder->settings.json = json_incref(folder->arguments.json);
    else if (folder->arguments.json &&
             json_object_update(folder->settings.json, folder->arguments.json) != 0)
        error_no_memory(&folder->loader->run->error);
}

static void convert(Folder *folder) {
    const TokenizerClass *class = folder->class;
    folder->document =
        (Section){.loader = folder->loader,
                  .json = json_value_parse(text_of(class->stages), 0, &folder->loader->run->error),
                  .name = folder_path_of(folder, class->vocab_file)};
}

static bool lists_type_ids(const json_t *input_names) {
    for (size_t i = 0; i < json_array_size(input_names); i++)
        if (text_equals(json_text(json_array_get(input_names, i)), text_of("token_type_ids")))
            return true;
    return false;
}

/* The mended pattern tells upper case from lower. Version 5 saves that one, and the setting. */
static bool is_unfixed_mistral(const Folder *folder) {
    const json_t *list =
        json_object_get(section_get(folder->document, "pre_tokenizer"), "pretokenizers");
    const json_t *pattern = json_object_get(json_array_get(list, 0), "pattern");
    return text_equals(json_text(section_get(folder->config, "model_type")), text_of("mistral")) &&
           pattern && !strstr(json_text(json_object_get(pattern, "Regex")).data, "\\p{Lu}");
}

/* The settings that every class has. `padding_side` is not one: rows are never padded. */
static void apply_settings(const Folder *folder, Tokenizer *tokenizer) {
    Section settings = folder->settings;
    static const char *const refused[] = {"fast_tokenizer_files", "init_inputs"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (json_array_size(section_get(settings, refused[i])) > 0)
            section_refuse(settings, "`%s`", refused[i]);

    if (section_flag(settings, "fix_mistral_regex", false) && is_unfixed_mistral(folder))
        section_refuse(settings, "`fix_mistral_regex` before the tokenizer is saved with it");

    /* transformers writes "no limit" as 10^30. */
    const char *key = section_get(settings, "model_max_length") ? "model_max_length" : "max_len";
    double length = json_number_value(section_get(settings, key));
    if (section_get(settings, key))
        tokenizer->max_length = length >= 1 && length <= INT32_MAX ? (size_t)length : 0;

    const json_t *stored =
        json_object_get(section_get(folder->document, "truncation"), "direction");
    tokenizer->truncates_start =
        section_choice(settings, "truncation_side", (const char *[]){"right", "left", NULL},
                       text_equals(json_text(stored), text_of("Left")));
    tokenizer->added.skips_special = section_flag(settings, "split_special_tokens", false);
    tokenizer->cleans_up =
        section_flag(settings, "clean_up_tokenization_spaces", false) &&
        (!json_object_get(section_get(folder->document, "model"), "merges") ||
         section_flag(settings,
                      "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
                      false));

    /* A model that is not handed type ids takes them to be 0. */
    const json_t *input_names = section_get(settings, "model_input_names");
    if (input_names && !lists_type_ids(input_names))
        post_processor_clear_types(&tokenizer->post);
}

static void build(Folder *folder, Tokenizer *tokenizer) {
    Run *run = folder->loader->run;
    const TokenizerClass *class = folder->class;
    if (folder->is_converted)
        convert(folder);
    else
        folder->document = read_optional(folder, TOKENIZER_FILE);
    special_tokens_start(folder);
    if (folder->is_converted && run_ok(run))
        folder_set(folder, folder->document.json, "model", class->read_model(folder));
    special_tokens_add_all(folder);
    if (class->edit && run_ok(run))
        class->edit(folder);
    if (!run_ok(run))
        return;
    pipeline_read(tokenizer, folder->document);
    if (class->finish && run_ok(run))
        class->finish(folder, tokenizer);
    apply_settings(folder, tokenizer);
    tokenizer->named_tokens = special_tokens_name_all(folder);
}

void folder_read_tokenizer(Loader *loader, const char *path, bool is_target, Tokenizer *tokenizer) {
    if (!tokenizer_exists(path)) {
        error_record(&loader->run->error, ERROR_NOT_FOUND, "no_tokenizer", NULL,
                     "%s has no tokenizer.json, nor an older vocabulary such as vocab.txt. Save "
                     "the model's tokenizer there.",
                     path);
        return;
    }
    Folder folder = {.loader = loader, .path = path, .is_target = is_target};
    folder.config = read_optional(&folder, "config.json");
    folder.settings = read_optional(&folder, "tokenizer_config.json");
    folder.token_map = folder.added_file = (Section){.loader = loader, .name = ""};
    /* This key replaced two files. Where it is, they are stale or say the same. */
    if (!section_get(folder.settings, "added_tokens_decoder")) {
        folder.token_map = read_optional(&folder, "special_tokens_map.json");
        folder.added_file = read_optional(&folder, "added_tokens.json");
    }
    read_sentence_config(&folder, tokenizer);
    /* Marian's class never reads a tokenizer.json, which could not have its two languages. */
    folder.is_converted = !folder_has(&folder, TOKENIZER_FILE) || folder_has(&folder, "source.spm");
    folder.class = classes_choose(&folder, tokenizer);
    if (run_ok(loader->run))
        build(&folder, tokenizer);
    json_t *owned[] = {folder.config.json,    folder.settings.json, folder.arguments.json,
                       folder.token_map.json, folder.document.json, folder.added_file.json,
                       folder.added};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
}
