/*
 * A model's folder, read as transformers' AutoTokenizer reads it. tokenizer.json is only part of
 * that: the files beside it add tokens, and name a class whose settings change the pipeline.
 *
 *   folder.c          reads the files, and takes these steps in turn
 *   classes.c         chooses the class, and applies its settings
 *   vocab_files.c     makes the model of a tokenizer.json where there is none, from older files
 *   special_tokens.c  gathers the added tokens from all the files
 *
 * They edit the JSON, and the one reader of tokenizer.json then checks the result.
 */
#pragma once

#include "core/text/pipeline/pipeline.h"

#define TOKENIZER_FILE "tokenizer.json"

typedef enum { BOS, EOS, UNK, SEP, PAD, CLS, MASK, N_ROLES } TokenRole;

typedef struct TokenizerClass TokenizerClass;

typedef struct {
    Loader *loader;
    const char *path;
    /* A file that is absent has a NULL `json`, which reads as an empty object. */
    Section config;     /* config.json */
    Section settings;   /* tokenizer_config.json, with `arguments` over it */
    Section arguments;  /* what sentence-transformers passes to AutoTokenizer */
    Section token_map;  /* special_tokens_map.json */
    Section added_file; /* added_tokens.json */
    Section document;   /* tokenizer.json, or what stands in for it */
    const TokenizerClass *class;
    bool is_converted;    /* from older files */
    bool is_target;       /* the second of Marian's two vocabularies */
    json_t *added;        /* the document's added tokens, by content */
    bool is_new[N_ROLES]; /* whether no file lists the role's token as an added one */
    Text roles[N_ROLES];  /* each special token's text; empty if there is none */
} Folder;

struct TokenizerClass {
    const char *names;        /* without "Tokenizer", with spaces between */
    const char *model_types;  /* that get it when no class is named */
    const char *const *roles; /* (N_ROLES): the default special tokens */
    bool mask_takes_space;    /* the one before it */

    /* Where there is no tokenizer.json: the file that has the vocabulary, and the other stages. */
    const char *vocab_file;
    json_t *(*read_model)(Folder *folder);
    const char *stages;

    /* Either may be NULL. One comes before the document is read, and one after, when ids exist. */
    void (*edit)(Folder *folder);
    void (*finish)(const Folder *folder, Tokenizer *tokenizer);
};

/* folder.c */

void folder_read_tokenizer(Loader *loader, const char *path, bool is_target, Tokenizer *tokenizer);
bool folder_has(const Folder *folder, const char *name);
const char *folder_path_of(const Folder *folder, const char *name); /* in the loader's scratch */

/* Takes over `value`. NULL, as jansson's builders return it, means that memory ran out. */
void folder_set(const Folder *folder, json_t *object, const char *key, json_t *value);
void folder_append(const Folder *folder, json_t *list, json_t *value);

/* classes.c */

/* The name of a vocabulary file that came before tokenizer.json, if the folder has one. */
const char *classes_find_vocab_file(const char *path);
const TokenizerClass *classes_choose(const Folder *folder, Tokenizer *tokenizer);

/* vocab_files.c: each returns the "model" of a tokenizer.json. */

json_t *vocab_files_wordpiece(Folder *folder);
json_t *vocab_files_byte_level(Folder *folder);
json_t *vocab_files_marian(Folder *folder);
json_t *vocab_files_t5(Folder *folder);
json_t *vocab_files_xlm_roberta(Folder *folder);
json_t *vocab_files_camembert(Folder *folder);
json_t *vocab_files_sentencepiece_bpe(Folder *folder);

/* special_tokens.c */

/* Fills `roles` and `added`, which the models above need. */
void special_tokens_start(Folder *folder);
void special_tokens_add_all(Folder *folder);
const NamedToken *special_tokens_name_all(const Folder *folder); /* in the loader's arena */

/* Adds a token unless one has this text already. */
void special_tokens_add(Folder *folder, Text content, bool is_special);
bool special_tokens_are_listed(const Folder *folder);        /* beyond those that have a role */
size_t special_tokens_count_sentinels(const Folder *folder); /* T5's `extra_ids` */

/*
 * The id of a token for the class's template. False if the class should leave the template alone:
 * a tokenizer.json that adds no tokens, or has never heard of this one, was trained so.
 */
bool special_tokens_frame(const Folder *folder, const Tokenizer *tokenizer, TokenRole role,
                          int32_t *id);

/* marian.c */

void marian_finish(const Folder *folder, Tokenizer *tokenizer);
