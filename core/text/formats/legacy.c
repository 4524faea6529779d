/*
 * The files that came before tokenizer.json hold a vocabulary, and leave the pipeline to a class
 * in transformers. Here each such class is a row, and writes the tokenizer.json that it means.
 */
#include <stdlib.h>

#include "core/io/file.h"
#include "core/text/pipeline/pipeline.h"

enum { CONFIG, SETTINGS, SPECIAL_TOKENS, ADDED_TOKENS, N_FILES };
static const char *const FILE_NAMES[N_FILES] = {"config.json", "tokenizer_config.json",
                                                "special_tokens_map.json", "added_tokens.json"};

enum { BOS, EOS, UNK, SEP, PAD, CLS, MASK, N_ROLES };
static const char *const ROLE_KEYS[N_ROLES] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                               "pad_token", "cls_token", "mask_token"};

typedef struct Family Family;

typedef struct {
    const Loader *loader;
    const char *folder;
    Section files[N_FILES];
    const Family *family;
    json_t *vocab, *added_tokens;
    const char *roles[N_ROLES]; /* each special token's text, or NULL */
} Legacy;

typedef struct {
    const char *vocab_file;
    json_t *(*translate)(const Legacy *legacy); /* all but the added tokens */
} Format;

struct Family {
    const char *model_type, *class_name;
    const Format *format;
    const char *post_processor;
    const char *const *roles; /* the defaults */
    bool is_mask_a_word;      /* it takes the space before it */
};

/* Hands each line, without its ending, to `take`, which returns jansson's status. */
static void read_lines(const Legacy *legacy, const char *name, json_t *target,
                       int (*take)(json_t *target, Text line, size_t index)) {
    Path path = path_join(legacy->folder, name);
    Section section = {legacy->loader, NULL, path.text};
    MappedFile file = {0};
    if (!section_ok(section) || !file_map(path.text, &file, &legacy->loader->run->error))
        return;
    Text text = text_skip_bom((Text){file.data, file.size});
    if (!utf8_is_valid(text))
        section_reject(section, "it is not UTF-8");
    for (size_t at = 0, index = 0; at < text.size && section_ok(section); index++) {
        const char *newline = memchr(text.data + at, '\n', text.size - at);
        Text line = text_slice(text, at, newline ? (size_t)(newline - text.data) : text.size);
        at += line.size + 1;
        line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
        if (index > MAX_TOKEN_ID || memchr(line.data, '\0', line.size))
            section_reject(section, "line %zu has a NUL, or is one line too many", index + 1);
        else if (take(target, line, index) != 0)
            error_no_memory(&legacy->loader->run->error);
    }
    file_unmap(&file);
}

static int take_token(json_t *vocab, Text line, size_t index) {
    char *key = strndup(line.data, line.size);
    int status = json_object_set_new_nocheck(vocab, key, json_integer((json_int_t)index));
    free(key);
    return status;
}

static int take_merge(json_t *merges, Text line, size_t index) {
    if (line.size == 0 || (index == 0 && text_has_prefix(line, text_of("#version"))))
        return 0;
    return json_array_append_new(merges, json_stringn_nocheck(line.data, line.size));
}

static json_t *find_added(const Legacy *legacy, const char *content) {
    for (size_t i = 0; i < json_array_size(legacy->added_tokens); i++) {
        json_t *token = json_array_get(legacy->added_tokens, i);
        if (strcmp(json_text(json_object_get(token, "content")).data, content) == 0)
            return token;
    }
    return NULL;
}

static json_int_t id_of(const Legacy *legacy, size_t role) {
    const char *content = legacy->roles[role];
    const json_t *id = json_object_get(legacy->vocab, content);
    if (!id && !(id = json_object_get(find_added(legacy, content), "id")))
        section_reject(legacy->files[SETTINGS], "`%s` is \"%.60s\", which is not in %s",
                       ROLE_KEYS[role], content, legacy->family->format->vocab_file);
    return json_integer_value(id);
}

static json_t *translate_post_processor(const Legacy *legacy, bool adds_space) {
    const char *type = legacy->family->post_processor;
    if (!type)
        return json_null();
    json_t *post = json_pack("{ss s[sI] s[sI]}", "type", type, "cls", legacy->roles[CLS],
                             id_of(legacy, CLS), "sep", legacy->roles[SEP], id_of(legacy, SEP));
    bool trims = section_flag(legacy->files[SETTINGS], "trim_offsets", true);
    if (strcmp(type, "RobertaProcessing") == 0 &&
        (json_object_set_new(post, "trim_offsets", json_boolean(trims)) != 0 ||
         json_object_set_new(post, "add_prefix_space", json_boolean(adds_space)) != 0))
        error_no_memory(&legacy->loader->run->error);
    return post;
}

static json_t *translate_wordpiece(const Legacy *legacy) {
    Section settings = legacy->files[SETTINGS];
    bool lowers = section_flag(settings, "do_lower_case", true);
    if (!section_flag(settings, "do_basic_tokenize", true))
        section_refuse(settings, "`do_basic_tokenize` false");
    if (json_array_size(section_get(settings, "never_split")) > 0)
        section_refuse(settings, "`never_split`");
    /* clang-format off */
    return json_pack("{s{ss sb sb sb} s{ss} s{ss sO ss} so s{ss}}",
        "normalizer", "type", "BertNormalizer", "lowercase", lowers,
            "strip_accents", section_flag(settings, "strip_accents", lowers),
            "handle_chinese_chars", section_flag(settings, "tokenize_chinese_chars", true),
        "pre_tokenizer", "type", "BertPreTokenizer",
        "model", "type", "WordPiece", "vocab", legacy->vocab, "unk_token", legacy->roles[UNK],
        "post_processor", translate_post_processor(legacy, false),
        "decoder", "type", "WordPiece");
    /* clang-format on */
}

static json_t *translate_byte_level(const Legacy *legacy) {
    Section settings = legacy->files[SETTINGS];
    bool adds_space = section_flag(settings, "add_prefix_space", false);
    static const char *const refused[] = {"add_bos_token", "add_eos_token"};
    for (size_t i = 0; i < COUNT_OF(refused) && !legacy->family->post_processor; i++)
        if (section_flag(settings, refused[i], false))
            section_refuse(settings, "`%s`", refused[i]);
    json_t *merges = json_array();
    read_lines(legacy, "merges.txt", merges, take_merge);
    /* clang-format off */
    return json_pack("{s{ss sb} s{ss sO so} so s{ss}}",
        "pre_tokenizer", "type", "ByteLevel", "add_prefix_space", adds_space,
        "model", "type", "BPE", "vocab", legacy->vocab, "merges", merges,
        "post_processor", translate_post_processor(legacy, adds_space),
        "decoder", "type", "ByteLevel");
    /* clang-format on */
}

static json_t *template_slot(const char *kind, const char *id) {
    return json_pack("{s{ss si}}", kind, "id", id, "type_id", 0);
}

static json_t *translate_marian(const Legacy *legacy) {
    if (section_flag(legacy->files[SETTINGS], "separate_vocabs", false))
        section_refuse(legacy->files[SETTINGS], "`separate_vocabs`");
    if (json_object_size(section_get(legacy->files[SETTINGS], "sp_model_kwargs")) > 0)
        section_refuse(legacy->files[SETTINGS], "`sp_model_kwargs`");
    /* clang-format off */
    return json_pack("{s{ss sO ss} s{ss s[oo] s[ooo] s{s{s[I]}}}}",
        "model", "type", "WordLevel", "vocab", legacy->vocab, "unk_token", legacy->roles[UNK],
        "post_processor", "type", "TemplateProcessing",
            "single", template_slot("Sequence", "A"), template_slot("SpecialToken", "end"),
            "pair", template_slot("Sequence", "A"), template_slot("Sequence", "B"),
                template_slot("SpecialToken", "end"),
            "special_tokens", "end", "ids", id_of(legacy, EOS));
    /* clang-format on */
}

static const Format WORDPIECE = {"vocab.txt", translate_wordpiece};
static const Format BYTE_LEVEL = {"vocab.json", translate_byte_level};
static const Format MARIAN = {"vocab.json", translate_marian};

static const char *const BERT_ROLES[N_ROLES] = {NULL,    NULL,    "[UNK]", "[SEP]",
                                                "[PAD]", "[CLS]", "[MASK]"};
static const char *const MPNET_ROLES[N_ROLES] = {"<s>",   "</s>", "[UNK]", "</s>",
                                                 "<pad>", "<s>",  "<mask>"};
static const char *const ROBERTA_ROLES[N_ROLES] = {"<s>",   "</s>", "<unk>", "</s>",
                                                   "<pad>", "<s>",  "<mask>"};
static const char *const GPT2_ROLES[N_ROLES] = {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};
static const char *const MARIAN_ROLES[N_ROLES] = {[EOS] = "</s>", [UNK] = "<unk>", [PAD] = "<pad>"};

/* A folder that names neither class nor model gets the first row of its format. */
static const Family FAMILIES[] = {
    {"bert", "BertTokenizer", &WORDPIECE, "BertProcessing", BERT_ROLES},
    {"distilbert", "DistilBertTokenizer", &WORDPIECE, "BertProcessing", BERT_ROLES},
    {"mpnet", "MPNetTokenizer", &WORDPIECE, "RobertaProcessing", MPNET_ROLES, true},
    {"gpt2", "GPT2Tokenizer", &BYTE_LEVEL, NULL, GPT2_ROLES},
    {"roberta", "RobertaTokenizer", &BYTE_LEVEL, "RobertaProcessing", ROBERTA_ROLES, true},
    {"bart", "BartTokenizer", &BYTE_LEVEL, "RobertaProcessing", ROBERTA_ROLES, true},
    {"marian", "MarianTokenizer", &MARIAN, NULL, MARIAN_ROLES},
};

static const Format *format_of(const char *folder) {
    if (marian_exists(folder))
        return &MARIAN;
    if (file_exists(path_join(folder, WORDPIECE.vocab_file).text))
        return &WORDPIECE;
    return file_exists(path_join(folder, BYTE_LEVEL.vocab_file).text) ? &BYTE_LEVEL : NULL;
}

bool legacy_exists(const char *folder) {
    return format_of(folder) != NULL;
}

static bool is_class(const char *name, const char *class_name) {
    return text_starts_with(name, class_name) &&
           (!name[strlen(class_name)] || strcmp(name + strlen(class_name), "Fast") == 0);
}

static const Family *find_family(const Legacy *legacy, const Format *format) {
    Section owner =
        legacy->files[section_get(legacy->files[SETTINGS], "tokenizer_class") ? SETTINGS : CONFIG];
    const char *key = section_get(owner, "tokenizer_class") ? "tokenizer_class" : "model_type";
    const char *name = json_text(section_get(owner, key)).data;
    for (const Family *row = FAMILIES; row < FAMILIES + COUNT_OF(FAMILIES); row++)
        if (row->format == format &&
            (!*name || is_class(name, row->class_name) || strcmp(name, row->model_type) == 0))
            return row;
    section_refuse(owner, "`%s` \"%.60s\" with %s and no tokenizer.json", key, name,
                   format->vocab_file);
    return NULL;
}

static void add_token(const Legacy *legacy, json_t *token) {
    if (json_array_append_new(legacy->added_tokens, token) != 0)
        error_no_memory(&legacy->loader->run->error);
}

static int compare_by_id(const void *left, const void *right) {
    json_int_t a = json_integer_value(json_object_get(*(json_t *const *)left, "id"));
    json_int_t b = json_integer_value(json_object_get(*(json_t *const *)right, "id"));
    return (a > b) - (a < b);
}

/* They are {"id": {settings}} in newer files, and {"text": id} in added_tokens.json. */
static void read_numbered_tokens(const Legacy *legacy) {
    json_t *by_id = section_get(legacy->files[SETTINGS], "added_tokens_decoder"), *value;
    json_t *source = by_id ? by_id : legacy->files[ADDED_TOKENS].json;
    json_t **tokens = ARENA_NEW(&legacy->loader->run->scratch, json_t *, json_object_size(source));
    if (!tokens)
        return;
    size_t n_tokens = 0;
    const char *key;
    json_object_foreach (source, key, value) {
        json_int_t id =
            by_id ? strtoll(key, NULL, 10) : section_to_id(legacy->files[ADDED_TOKENS], value, key);
        json_t *token = by_id ? json_incref(value) : json_pack("{ss}", "content", key);
        if (json_object_set_new(token, "id", json_integer(id)) != 0)
            section_reject(legacy->files[SETTINGS], "added token %.60s must be an object", key);
        tokens[n_tokens++] = token;
    }
    qsort(tokens, n_tokens, sizeof(json_t *), compare_by_id);
    for (size_t i = 0; i < n_tokens; i++)
        add_token(legacy, tokens[i]);
}

/* `given` is the token's text, or an object with its settings, or NULL. Returns the text. */
static const char *add_special(const Legacy *legacy, Section file, json_t *given,
                               const char *fallback, bool strips_left) {
    const json_t *text = json_is_object(given) ? json_object_get(given, "content") : given;
    const char *content = given ? json_string_value(text) : fallback;
    if (given && !content)
        section_reject(file, "a special token must be a string, or have `content`");
    if (!content)
        return fallback;
    json_t *token = find_added(legacy, content);
    if (!token) {
        token = json_is_object(given)
                    ? json_copy(given)
                    : json_pack("{ss sb}", "content", content, "lstrip", strips_left);
        add_token(legacy, token);
    }
    if (run_ok(legacy->loader->run) && json_object_set_new(token, "special", json_true()) != 0)
        error_no_memory(&legacy->loader->run->error);
    return content;
}

/* The file that has the last word on a special token. */
static Section owner_of(const Legacy *legacy, const char *key) {
    Section older = legacy->files[SPECIAL_TOKENS], newer = legacy->files[SETTINGS];
    bool prefers_newer = section_get(newer, key) && section_get(newer, "added_tokens_decoder");
    return section_get(older, key) && !prefers_newer ? older : newer;
}

static void read_special_tokens(Legacy *legacy) {
    for (size_t role = 0; role < N_ROLES; role++) {
        Section file = owner_of(legacy, ROLE_KEYS[role]);
        legacy->roles[role] = add_special(legacy, file, section_get(file, ROLE_KEYS[role]),
                                          legacy->family->roles[role],
                                          role == MASK && legacy->family->is_mask_a_word);
    }
    static const char *const list_keys[] = {"additional_special_tokens", "extra_special_tokens"};
    for (size_t i = 0; i < COUNT_OF(list_keys); i++) {
        Section file = owner_of(legacy, list_keys[i]);
        const json_t *list = section_get(file, list_keys[i]);
        size_t count = json_array_size(list); /* each is looked for among all the added tokens */
        if (size_mul(count, count + json_array_size(legacy->added_tokens)) > 32 * MIB)
            section_refuse(file, "so long a list of `%s`", list_keys[i]);
        for (size_t j = 0; j < count && section_ok(file); j++)
            add_special(legacy, file, json_array_get(list, j), NULL, false);
    }
    if (section_flag(legacy->files[SETTINGS], "split_special_tokens", false))
        section_refuse(legacy->files[SETTINGS], "`split_special_tokens`");
}

static json_t *translate(Legacy *legacy, const Format *format) {
    Run *run = legacy->loader->run;
    legacy->family = find_family(legacy, format);
    if (!legacy->family || !run_ok(run))
        return NULL;
    if (format == &WORDPIECE)
        read_lines(legacy, format->vocab_file, legacy->vocab = json_object(), take_token);
    else
        legacy->vocab =
            file_read_json(path_join(legacy->folder, format->vocab_file).text, &run->error);
    legacy->added_tokens = json_array();
    read_numbered_tokens(legacy);
    read_special_tokens(legacy);
    json_t *document = run_ok(run) ? format->translate(legacy) : NULL;
    if (json_object_set(document, "added_tokens", legacy->added_tokens) != 0)
        error_no_memory(&run->error);
    return document;
}

json_t *legacy_translate(const Loader *loader, const char *folder, const char **main_file) {
    const Format *format = format_of(folder);
    if (!format) {
        error_record(&loader->run->error, ERROR_NOT_FOUND, "no_tokenizer", NULL,
                     "%s has no tokenizer.json, vocab.txt, vocab.json or source.spm. Save the "
                     "model's tokenizer there.",
                     folder);
        return NULL;
    }
    *main_file = format->vocab_file;
    Legacy legacy = {loader, folder};
    for (size_t i = 0; i < N_FILES; i++) {
        const char *path = arena_printf(&loader->run->scratch, "%s/%s", folder, FILE_NAMES[i]);
        legacy.files[i] =
            (Section){loader, tokenizer_read_file(loader, folder, FILE_NAMES[i]), path ? path : ""};
    }
    json_t *document = translate(&legacy, format);
    for (size_t i = 0; i < N_FILES; i++)
        json_decref(legacy.files[i].json);
    json_decref(legacy.vocab);
    json_decref(legacy.added_tokens);
    return document;
}
