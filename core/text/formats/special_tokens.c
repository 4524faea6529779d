/*
 * The added tokens of a folder. Over the years transformers has kept them in four files, and it
 * still reads them all. Their order decides the id of each one that the vocabulary lacks: those of
 * tokenizer.json, then the numbered ones of the other files, then the special tokens.
 */
#include <stdlib.h>

#include "core/text/formats/folder.h"

#define ADDITIONAL_KEY "additional_special_tokens"
#define EXTRA_KEY "extra_special_tokens"

enum { MAX_SENTINELS = 65536 };

static const char *const ROLE_KEYS[N_ROLES] = {
    [BOS] = "bos_token", [EOS] = "eos_token", [UNK] = "unk_token",  [SEP] = "sep_token",
    [PAD] = "pad_token", [CLS] = "cls_token", [MASK] = "mask_token"};

/* A token is given as its text, or as an object with its settings. */
static Text content_of(Section token) {
    const json_t *text = json_is_object(token.json) ? section_get(token, "content") : token.json;
    if (!json_is_string(text))
        section_reject(token, "an added or special token must be a string, or have `content`");
    return json_text(text);
}

static json_t *find(const Folder *folder, Text content) {
    return json_object_getn(folder->added, content.data, content.size);
}

static void index_token(Folder *folder, json_t *token) {
    Text content = json_text(json_object_get(token, "content"));
    if (json_object_setn_nocheck(folder->added, content.data, content.size, token) != 0)
        error_no_memory(&folder->loader->run->error);
}

/* With the flags of `given`, so that a wrong one is blamed on its own file. */
static json_t *append(Folder *folder, Text content, Section given, bool is_special) {
    json_t *token =
        json_pack("{ss% sb}", "content", content.data, content.size, "special", is_special);
    static const char *const flags[] = {"lstrip", "rstrip", "single_word", "normalized"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (section_get(given, flags[i]))
            folder_set(folder, token, flags[i], json_boolean(section_flag(given, flags[i], false)));
    index_token(folder, token);
    folder_append(folder, section_get(folder->document, "added_tokens"), token);
    return section_ok(given) ? token : NULL;
}

static Section within(Section file, json_t *json) {
    file.json = json;
    return file;
}

void special_tokens_add(Folder *folder, Text content, bool is_special) {
    if (!find(folder, content))
        append(folder, content, within(folder->settings, NULL), is_special);
}

/* special_tokens_map.json has the last word, even if that is null. */
static Section given_for(const Folder *folder, const char *key) {
    bool is_mapped =
        json_object_get(folder->token_map.json, key) && !section_get(folder->arguments, key);
    Section file = is_mapped ? folder->token_map : folder->settings;
    return within(file, json_object_get(file.json, key));
}

static void index_stored(Folder *folder) {
    folder->added = json_object();
    if (!folder->added)
        error_no_memory(&folder->loader->run->error);
    if (!section_get(folder->document, "added_tokens"))
        folder_set(folder, folder->document.json, "added_tokens", json_array());
    const json_t *stored = section_need(folder->document, "added_tokens", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(stored); i++)
        index_token(folder, json_array_get(stored, i));
}

static void read_roles(Folder *folder) {
    const char *const *defaults = folder->class->roles;
    for (size_t role = 0; role < N_ROLES; role++) {
        Section given = given_for(folder, ROLE_KEYS[role]);
        if (given.json)
            folder->roles[role] = json_is_null(given.json) ? text_of("") : content_of(given);
        else
            folder->roles[role] = text_of(defaults && defaults[role] ? defaults[role] : "");
    }
    const json_t *padding = section_get(folder->document, "padding");
    if (!defaults && !given_for(folder, ROLE_KEYS[PAD]).json)
        folder->roles[PAD] = json_text(json_object_get(padding, "pad_token"));
}

void special_tokens_start(Folder *folder) {
    read_roles(folder);
    index_stored(folder);
}

typedef struct {
    int32_t id;
    Text content;
    json_t *settings; /* or NULL */
} Numbered;

static int compare_ids(const void *left, const void *right) {
    return ((const Numbered *)left)->id - ((const Numbered *)right)->id;
}

/*
 * They are {"id": {settings}} in `added_tokens_decoder`, which overrides tokenizer.json's settings,
 * or else {"text": id} in added_tokens.json. Either way the ids give only their order.
 */
static void add_numbered(Folder *folder, json_t *plain) {
    bool is_by_id = section_get(folder->settings, "added_tokens_decoder");
    Section file = is_by_id ? folder->settings : folder->added_file;
    json_t *all = is_by_id ? section_need(file, "added_tokens_decoder", JSON_OBJECT) : file.json;
    Numbered *tokens = ARENA_NEW(&folder->loader->run->scratch, Numbered, json_object_size(all));
    if (!tokens)
        return;
    size_t n_tokens = 0, key_size;
    const char *key;
    json_t *value;
    json_object_keylen_foreach (all, key, key_size, value) {
        if (is_by_id && !json_is_object(value))
            section_reject(file, "added token %.60s must be an object", key);
        tokens[n_tokens++] =
            is_by_id ? (Numbered){(int32_t)size_min(strtoul(key, NULL, 10), MAX_TOKEN_ID),
                                  content_of(within(file, value)), value}
                     : (Numbered){section_to_id(file, value, key), {key, key_size}};
    }
    qsort(tokens, n_tokens, sizeof *tokens, compare_ids);
    for (const Numbered *at = tokens; at < tokens + n_tokens && section_ok(file); at++) {
        Section given = within(file, at->settings);
        if (!is_by_id && find(folder, at->content))
            continue;
        json_t *token = append(folder, at->content, given, section_flag(given, "special", false));
        if (!is_by_id && json_object_setn_nocheck(plain, at->content.data, at->content.size, token))
            error_no_memory(&folder->loader->run->error);
    }
}

/* A token that is there already keeps its settings, but may yet become special. */
static void add_special(Folder *folder, Text content, Section given, const json_t *promotable) {
    json_t *token = json_object_getn(promotable, content.data, content.size);
    if (json_is_object(token))
        folder_set(folder, token, "special", json_true());
    else if (content.size > 0 && !find(folder, content))
        append(folder, content, given, true);
}

static bool is_custom_role(const char *key, const json_t *value) {
    for (size_t role = 0; role < N_ROLES; role++)
        if (strcmp(key, ROLE_KEYS[role]) == 0)
            return false;
    return text_ends_with(key, "_token") && (json_is_string(value) || json_is_object(value));
}

/* Roles such as "image_token", at the top or in an object under `extra_special_tokens`. */
static void add_custom_roles(Folder *folder, Section file, const json_t *promotable) {
    const char *key;
    json_t *value;
    json_object_foreach (file.json, key, value)
        if (is_custom_role(key, value))
            add_special(folder, content_of(within(file, value)), within(file, value), promotable);
    json_object_foreach (section_get(file, EXTRA_KEY), key, value)
        add_special(folder, content_of(within(file, value)), within(file, value), promotable);
}

/* Version 5 renamed the list, and where the new one is, it does not read the old. */
static void add_listed(Folder *folder, Section file, const json_t *promotable) {
    bool is_renamed = json_is_array(given_for(folder, EXTRA_KEY).json);
    const json_t *list = section_get(file, is_renamed ? EXTRA_KEY : ADDITIONAL_KEY);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Section given = within(file, json_array_get(list, i));
        add_special(folder, content_of(given), given, promotable);
    }
}

bool special_tokens_are_listed(const Folder *folder) {
    return json_is_array(given_for(folder, EXTRA_KEY).json) ||
           json_is_array(given_for(folder, ADDITIONAL_KEY).json);
}

void special_tokens_add_all(Folder *folder) {
    json_t *plain = json_object(); /* those of added_tokens.json, which have no settings */
    if (!plain)
        error_no_memory(&folder->loader->run->error);
    add_numbered(folder, plain);
    for (size_t role = 0; role < N_ROLES; role++)
        folder->is_new[role] = folder->roles[role].size > 0 && !find(folder, folder->roles[role]);
    const json_t *promotable = folder->class->roles ? folder->added : plain;
    for (size_t role = 0; role < N_ROLES && section_ok(folder->settings); role++) {
        Text content = folder->roles[role];
        Section given = given_for(folder, ROLE_KEYS[role]);
        add_special(folder, content, given, promotable);
        if (role == MASK && folder->class->mask_takes_space && folder->is_new[role] &&
            !json_is_object(given.json))
            folder_set(folder, find(folder, content), "lstrip", json_true());
    }
    add_custom_roles(folder, folder->settings, promotable);
    add_custom_roles(folder, folder->token_map, promotable);
    add_listed(folder, folder->settings, plain);
    add_listed(folder, folder->token_map, plain);
    json_decref(plain);
}

static void add_name(const Folder *folder, const NamedToken **list, const char *name, Text text) {
    Arena *arena = folder->loader->arena;
    NamedToken *token = text.size > 0 ? ARENA_NEW(arena, NamedToken, 1) : NULL;
    if (!token)
        return;
    *token = (NamedToken){arena_copy(arena, name, strlen(name)),
                          {arena_copy(arena, text.data, text.size), text.size},
                          *list};
    *list = token;
}

const NamedToken *special_tokens_name_all(const Folder *folder) {
    const NamedToken *list = NULL;
    for (size_t role = 0; role < N_ROLES; role++)
        add_name(folder, &list, ROLE_KEYS[role], folder->roles[role]);
    const char *key;
    json_t *value;
    json_object_foreach (folder->settings.json, key, value)
        if (is_custom_role(key, value))
            add_name(folder, &list, key, content_of(within(folder->settings, value)));
    json_object_foreach (section_get(folder->settings, EXTRA_KEY), key, value)
        add_name(folder, &list, key, content_of(within(folder->settings, value)));
    return list;
}

size_t special_tokens_count_sentinels(const Folder *folder) {
    size_t count = section_count(folder->settings, "extra_ids", 100);
    if (count > MAX_SENTINELS)
        section_refuse(folder->settings, "`extra_ids` of more than %d", MAX_SENTINELS);
    return section_ok(folder->settings) ? count : 0;
}

bool special_tokens_frame(const Folder *folder, const Tokenizer *tokenizer, TokenRole role,
                          int32_t *id) {
    Text content = folder->roles[role];
    *id = added_find(&tokenizer->added, content);
    /* Such a token was just given the next free id, for which the model has no row. */
    bool is_unknown = *id < 0 || (folder->is_new[role] &&
                                  vocab_find(&tokenizer->source.model.vocab, content) < 0);
    if (is_unknown && folder->is_converted)
        section_reject(folder->settings, "`%s` is \"%.60s\", which is not in %s", ROLE_KEYS[role],
                       content.data, folder->document.name);
    bool is_given = given_for(folder, ROLE_KEYS[role]).json;
    return folder->is_converted
               ? !is_unknown
               : *id >= 0 && (is_given || !is_unknown) && tokenizer->post.templates[0].n_slots > 1;
}
