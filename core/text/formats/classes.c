/*
 * transformers' tokenizer classes, a row each. Version 4 ran the pipeline in tokenizer.json and
 * patched a few settings into it. Version 5 keeps only its vocabulary and builds the class's own
 * pipeline, which loses whatever else the model was trained with, such as SmolLM's split at every
 * digit. So a class here applies its settings to the stages that are of its own kind, and leaves
 * any others as the file has them. docs/tokenizers.md lists where that departs from version 5.
 */
#include <stdio.h>

#include "core/io/file.h"
#include "core/io/json_value.h"
#include "core/text/formats/folder.h"

#define JSON(...) #__VA_ARGS__

/* These model types run their tokenizer.json whatever class is named: many name a wrong one. */
#define KEEP_THEIR_PIPELINE "mistral modernbert olmo2 phi3"

static const char *model_type(const Folder *folder) {
    return json_text(section_get(folder->config, "model_type")).data;
}

/* The i-th component of a stage, whether or not that is a Sequence; NULL past the last. */
static json_t *component_at(const Folder *folder, const Stage *stage, size_t i) {
    json_t *whole = section_get(folder->document, stage->name);
    json_t *list = json_object_get(whole, stage->list_key);
    return list ? json_array_get(list, i) : i == 0 ? whole : NULL;
}

static bool is_type(const json_t *component, const char *types) {
    return words_include(types, json_text(json_object_get(component, "type")).data);
}

static json_t *find_component(const Folder *folder, const Stage *stage, const char *type) {
    json_t *component;
    for (size_t i = 0; (component = component_at(folder, stage, i)) && !is_type(component, type);)
        i++;
    return component;
}

static bool has_only(const Folder *folder, const Stage *stage, const char *types) {
    json_t *component;
    for (size_t i = 0; (component = component_at(folder, stage, i)) && is_type(component, types);)
        i++;
    return !component;
}

static void set_flag(const Folder *folder, json_t *component, const char *key, bool value) {
    folder_set(folder, component, key, json_boolean(value));
}

static void set_stage(const Folder *folder, const char *name, json_t *stage) {
    folder_set(folder, folder->document.json, name, stage);
}

static json_t *parse(const Folder *folder, const char *json) {
    return json_value_parse(text_of(json), 0, &folder->loader->run->error);
}

static void edit_bert(Folder *folder) {
    json_t *normalizer = find_component(folder, &NORMALIZER_STAGE, "BertNormalizer");
    if (!normalizer)
        return;
    Section settings = folder->settings;
    bool lowers = section_flag(settings, "do_lower_case", true);
    set_flag(folder, normalizer, "lowercase", lowers);
    set_flag(folder, normalizer, "strip_accents", section_flag(settings, "strip_accents", lowers));
    set_flag(folder, normalizer, "handle_chinese_chars",
             section_flag(settings, "tokenize_chinese_chars", true));
}

static bool adds_prefix_space(const Folder *folder, bool fallback) {
    return section_flag(folder->settings, "add_prefix_space", fallback);
}

static void edit_byte_level(Folder *folder) {
    json_t *bytes = find_component(folder, &PRE_TOKENIZER_STAGE, "ByteLevel");
    bool is_alone = bytes == section_get(folder->document, PRE_TOKENIZER_STAGE.name);
    if (bytes && (is_alone || section_get(folder->settings, "add_prefix_space")))
        set_flag(folder, bytes, "add_prefix_space", adds_prefix_space(folder, false));
}

static json_t *metaspace(const char *scheme, bool splits) {
    return json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARKER,
                     "prepend_scheme", scheme, "split", splits);
}

/*
 * SentencePiece drops the spaces around a special token, and at the ends. Many conversions to
 * tokenizer.json, such as Flan-T5's, make a token of each, which the model never saw.
 */
static void edit_unigram(Folder *folder, const char *scheme) {
    json_t *old = find_component(folder, &PRE_TOKENIZER_STAGE, "Metaspace");
    Text old_scheme = json_text(json_object_get(old, "prepend_scheme"));
    bool is_conversion =
        json_is_array(json_object_get(section_get(folder->document, "model"), "vocab")) &&
        has_only(folder, &NORMALIZER_STAGE, "Precompiled Replace Strip") &&
        has_only(folder, &PRE_TOKENIZER_STAGE, "Metaspace WhitespaceSplit");
    /* "first" is a choice that version 4 saved, for `legacy` false. */
    if (!is_conversion || text_equals(old_scheme, text_of("first")))
        return;
    json_t *rules = find_component(folder, &NORMALIZER_STAGE, "Precompiled");
    set_stage(folder, "normalizer", rules ? json_incref(rules) : json_null());
    set_stage(folder, "pre_tokenizer",
              json_pack("{ss s[{ss} o]}", "type", "Sequence", "pretokenizers", "type",
                        "WhitespaceSplit", metaspace(scheme, true)));
    set_stage(folder, "decoder", metaspace(scheme, true));
    folder->loader->has_exact_scores = true;
}

static void edit_t5(Folder *folder) {
    edit_unigram(folder, "always");
    size_t count = special_tokens_count_sentinels(folder);
    if (!folder->is_converted && special_tokens_are_listed(folder))
        return;
    for (size_t i = 0; i < count && section_ok(folder->settings); i++) {
        char name[40];
        snprintf(name, sizeof name, "<extra_id_%zu>", i);
        special_tokens_add(folder, text_of(name), true);
    }
}

static void edit_xlm_roberta(Folder *folder) {
    edit_unigram(folder, adds_prefix_space(folder, true) ? "always" : "never");
}

static void edit_camembert(Folder *folder) {
    edit_xlm_roberta(folder);
    static const char *const unused[] = {"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        if (!folder->is_converted && !special_tokens_are_listed(folder))
            special_tokens_add(folder, text_of(unused[i]), true);
}

/* With `legacy`, the text after every special token starts with a space too. */
static void edit_llama(Folder *folder) {
    Section settings = folder->settings;
    bool is_asked = section_get(settings, "legacy") || section_get(settings, "add_prefix_space");
    if (!folder->is_converted &&
        !(is_asked && !words_include(KEEP_THEIR_PIPELINE, model_type(folder)) &&
          has_only(folder, &NORMALIZER_STAGE, "Prepend Replace") &&
          has_only(folder, &PRE_TOKENIZER_STAGE, "Metaspace")))
        return;
    bool adds_space = adds_prefix_space(folder, true);
    const char *scheme = section_flag(settings, "legacy", false) ? "always" : "first";
    set_stage(folder, "normalizer", json_null());
    set_stage(folder, "pre_tokenizer", metaspace(adds_space ? scheme : "never", false));
    /* clang-format off */
    json_t *decoder = parse(folder, JSON({"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
        {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1}]}));
    /* clang-format on */
    if (!adds_space)
        json_array_remove(json_object_get(decoder, "decoders"), 3);
    set_stage(folder, "decoder", decoder);
}

static void edit_gemma(Folder *folder) {
    if (folder->is_converted)
        set_stage(folder, "normalizer",
                  json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", " ", "content",
                            SPACE_MARKER));
}

static void edit_reformer(Folder *folder) {
    json_t *rules = section_get(folder->document, "normalizer");
    if (is_type(rules, "Precompiled"))
        set_stage(folder, "normalizer",
                  json_pack("{ss s[O {ss s{ss} ss}]}", "type", "Sequence", "normalizers", rules,
                            "type", "Replace", "pattern", "Regex", " {2,}", "content", " "));
}

static void finish_bert(const Folder *folder, Tokenizer *tokenizer) {
    int32_t cls, sep;
    if (special_tokens_frame(folder, tokenizer, CLS, &cls) &&
        special_tokens_frame(folder, tokenizer, SEP, &sep))
        tokenizer->post = post_processor_bert(cls, sep);
}

static bool frame_as_roberta(const Folder *folder, Tokenizer *tokenizer, TokenRole first,
                             TokenRole last) {
    int32_t cls, sep;
    if (!special_tokens_frame(folder, tokenizer, first, &cls) ||
        !special_tokens_frame(folder, tokenizer, last, &sep))
        return false;
    tokenizer->post = post_processor_roberta(cls, sep);
    return true;
}

static void finish_mpnet(const Folder *folder, Tokenizer *tokenizer) {
    if (frame_as_roberta(folder, tokenizer, CLS, SEP))
        tokenizer->post.trims_offsets = true;
}

static void finish_roberta(const Folder *folder, Tokenizer *tokenizer) {
    if (!frame_as_roberta(folder, tokenizer, CLS, SEP))
        return;
    tokenizer->post.trims_offsets = section_flag(folder->settings, "trim_offsets", true);
    tokenizer->post.keeps_prefix_space = adds_prefix_space(folder, false);
}

static void finish_xlm_roberta(const Folder *folder, Tokenizer *tokenizer) {
    frame_as_roberta(folder, tokenizer, BOS, EOS);
}

static void finish_t5(const Folder *folder, Tokenizer *tokenizer) {
    int32_t eos;
    if (!special_tokens_frame(folder, tokenizer, EOS, &eos))
        return;
    tokenizer->post = post_processor_around(-1, eos);
    post_processor_clear_types(&tokenizer->post);
}

static bool names_ends(Section section) {
    return section_get(section, "add_bos_token") || section_get(section, "add_eos_token");
}

static void frame_by_settings(const Folder *folder, Tokenizer *tokenizer, bool adds_bos) {
    int32_t bos = added_find(&tokenizer->added, folder->roles[BOS]);
    int32_t eos = added_find(&tokenizer->added, folder->roles[EOS]);
    tokenizer->post =
        post_processor_around(section_flag(folder->settings, "add_bos_token", adds_bos) ? bos : -1,
                              section_flag(folder->settings, "add_eos_token", false) ? eos : -1);
}

/* Beside a tokenizer.json, only some classes have ever read these two settings from a file. */
static void finish_plain(const Folder *folder, Tokenizer *tokenizer) {
    if (folder->is_converted || names_ends(folder->arguments))
        frame_by_settings(folder, tokenizer, false);
}

static void finish_gpt_neox(const Folder *folder, Tokenizer *tokenizer) {
    frame_by_settings(folder, tokenizer, false);
}

static void finish_llama(const Folder *folder, Tokenizer *tokenizer) {
    if (folder->is_converted || names_ends(folder->settings))
        frame_by_settings(folder, tokenizer, true);
}

/* clang-format off */
#define END_OF_TEXT "<|endoftext|>"
#define ROLES(...) ((const char *const[N_ROLES]){__VA_ARGS__})
#define FAIRSEQ_ROLES(unknown) \
    ROLES([BOS] = "<s>", [EOS] = "</s>", [UNK] = (unknown), [SEP] = "</s>", [PAD] = "<pad>", \
          [CLS] = "<s>", [MASK] = "<mask>")

#define WORDPIECE_FILES \
    .vocab_file = "vocab.txt", .read_model = vocab_files_wordpiece, .edit = edit_bert, \
    .stages = JSON({"normalizer": {"type": "BertNormalizer"}, \
                    "pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece"}})
#define BYTE_LEVEL_FILES \
    .vocab_file = "vocab.json", .read_model = vocab_files_byte_level, .edit = edit_byte_level
#define GPT2_STAGES JSON({"pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"}})

/* Runs a tokenizer.json as it is. */
static const TokenizerClass GENERIC = {.finish = finish_plain};

/* A folder that names neither class nor model gets the first row whose file it has. */
static const TokenizerClass CLASSES[] = {
    {"Marian", "marian", ROLES([EOS] = "</s>", [UNK] = "<unk>", [PAD] = "<pad>"),
     .vocab_file = "source.spm", .read_model = vocab_files_marian, .stages = "{}",
     .finish = marian_finish},
    {"Bert DistilBert Electra ConvBert MobileBert SqueezeBert LayoutLM Lxmert "
     "DPRContextEncoder DPRQuestionEncoder", "bert distilbert electra",
     ROLES([UNK] = "[UNK]", [SEP] = "[SEP]", [PAD] = "[PAD]", [CLS] = "[CLS]", [MASK] = "[MASK]"),
     WORDPIECE_FILES, .finish = finish_bert},
    {"MPNet", "mpnet", FAIRSEQ_ROLES("[UNK]"), .mask_takes_space = true,
     WORDPIECE_FILES, .finish = finish_mpnet},
    {"GPT2", "gpt2 gpt_neo opt", ROLES([BOS] = END_OF_TEXT, [EOS] = END_OF_TEXT, [UNK] = END_OF_TEXT),
     BYTE_LEVEL_FILES, .stages = GPT2_STAGES, .finish = finish_plain},
    {"Roberta Bart Longformer LED", "roberta bart", FAIRSEQ_ROLES("<unk>"), .mask_takes_space = true,
     BYTE_LEVEL_FILES, .stages = GPT2_STAGES, .finish = finish_roberta},
    {"GPTNeoX", "gpt_neox",
     ROLES([BOS] = END_OF_TEXT, [EOS] = END_OF_TEXT, [UNK] = END_OF_TEXT, [PAD] = "<|padding|>"),
     BYTE_LEVEL_FILES, .finish = finish_gpt_neox,
     .stages = JSON({"normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "ByteLevel"},
                     "decoder": {"type": "ByteLevel"}})},
    {"Qwen2", "qwen2 qwen3", ROLES([EOS] = END_OF_TEXT, [UNK] = END_OF_TEXT, [PAD] = END_OF_TEXT),
     BYTE_LEVEL_FILES, .finish = finish_plain,
     .stages = JSON({"normalizer": {"type": "NFC"}, "decoder": {"type": "ByteLevel"},
         "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
             {"type": "Split", "pattern": {"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
             {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})},
    {"T5 MT5", "t5 mt5", ROLES([EOS] = "</s>", [UNK] = "<unk>", [PAD] = "<pad>"),
     .vocab_file = "spiece.model", .read_model = vocab_files_t5, .stages = "{}",
     .edit = edit_t5, .finish = finish_t5},
    {"Reformer", "reformer", ROLES([EOS] = "</s>", [UNK] = "<unk>"),
     .vocab_file = "spiece.model", .read_model = vocab_files_sentencepiece_bpe,
     .stages = JSON({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
                     "decoder": {"type": "Metaspace", "replacement": "▁"}}),
     .edit = edit_reformer, .finish = finish_plain},
    {"XLMRoberta", "xlm-roberta", FAIRSEQ_ROLES("<unk>"),
     .vocab_file = "sentencepiece.bpe.model", .read_model = vocab_files_xlm_roberta, .stages = "{}",
     .edit = edit_xlm_roberta, .finish = finish_xlm_roberta},
    {"Camembert", "camembert", FAIRSEQ_ROLES("<unk>"), .mask_takes_space = true,
     .vocab_file = "sentencepiece.bpe.model", .read_model = vocab_files_camembert, .stages = "{}",
     .edit = edit_camembert, .finish = finish_xlm_roberta},
    {"Llama", "llama mistral phi3", ROLES([BOS] = "<s>", [EOS] = "</s>", [UNK] = "<unk>"),
     .vocab_file = "tokenizer.model", .read_model = vocab_files_sentencepiece_bpe, .stages = "{}",
     .edit = edit_llama, .finish = finish_llama},
    {"Gemma", "gemma2 gemma3 gemma3_text",
     ROLES([BOS] = "<bos>", [EOS] = "<eos>", [UNK] = "<unk>", [PAD] = "<pad>", [MASK] = "<mask>"),
     .vocab_file = "tokenizer.model", .read_model = vocab_files_sentencepiece_bpe,
     .stages = JSON({"decoder": {"type": "Sequence", "decoders": [
         {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
         {"type": "Fuse"}]}}),
     .edit = edit_gemma, .finish = finish_llama},
};
/* clang-format on */

/* The generic class, and others that version 4 let run their tokenizer.json unchanged. */
#define GENERIC_NAMES                                                                        \
    "PreTrained TokenizersBackend Albert Barthez BigBird Bloom CodeLlama DebertaV2 Herbert " \
    "Pegasus RemBert XLNet"

const char *classes_find_vocab_file(const char *path) {
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++)
        if (file_exists(path_join(path, CLASSES[i].vocab_file).text))
            return CLASSES[i].vocab_file;
    return NULL;
}

/* "Bert" from "BertTokenizerFast". */
static const char *short_name(const Folder *folder, const char *name) {
    size_t size = strlen(name) - (text_ends_with(name, "Fast") ? strlen("Fast") : 0);
    char *copy = arena_copy(&folder->loader->run->scratch, name, size);
    if (copy && text_ends_with(copy, "Tokenizer"))
        copy[size - strlen("Tokenizer")] = '\0';
    return copy ? copy : "";
}

/* `row` is the class that the folder names, or else its model type's. Llama's applies only if it is
 * named, and a Marian with no SentencePiece files has only tokenizer.json. */
static const TokenizerClass *class_over_file(const Folder *folder, const TokenizerClass *row,
                                             bool is_named) {
    bool is_llama = words_include(row->names, "Llama");
    bool is_generic = is_llama ? !is_named : words_include(KEEP_THEIR_PIPELINE, model_type(folder));
    return is_generic || words_include(row->names, "Marian") ? &GENERIC : row;
}

const TokenizerClass *classes_choose(const Folder *folder, Tokenizer *tokenizer) {
    const char *type = model_type(folder), *key = "tokenizer_class";
    Section owner = section_get(folder->settings, key) ? folder->settings : folder->config;
    /* Qwen2's fine-tunes often name Llama's class, and transformers overrules them. */
    bool is_named = section_get(owner, key) && strcmp(type, "qwen2") != 0;
    const char *full_name = is_named ? json_text(section_need(owner, key, JSON_STRING)).data : type;
    const char *name = is_named ? short_name(folder, full_name) : type;
    for (const TokenizerClass *row = CLASSES; row < CLASSES + COUNT_OF(CLASSES); row++) {
        bool is_match = words_include(is_named ? row->names : row->model_types, name);
        if (folder->is_converted && (is_match || !*full_name) &&
            folder_has(folder, row->vocab_file))
            return row;
        if (!folder->is_converted && is_match)
            return class_over_file(folder, row, is_named);
    }
    if (folder->is_converted)
        section_refuse(
            is_named ? owner : folder->config, "`%s` \"%.60s\" with %s and no tokenizer.json",
            is_named ? key : "model_type", full_name, classes_find_vocab_file(folder->path));
    else if (is_named && !words_include(GENERIC_NAMES, name) &&
             !words_include(KEEP_THEIR_PIPELINE, type))
        tokenizer->unknown_class = arena_printf(folder->loader->arena, "%.60s", full_name);
    return &GENERIC;
}
