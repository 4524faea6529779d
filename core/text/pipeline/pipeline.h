/*
 * What a Tokenizer holds: the stages of tokenizer.json, in the order that text passes them. Every
 * format of files is read into this one pipeline.
 */
#pragma once

#include "core/text/models/model.h"
#include "core/text/pipeline/added_tokens.h"
#include "core/text/pipeline/decoders.h"
#include "core/text/pipeline/post_processor.h"

/* The stages that Marian has twice. */
typedef struct {
    Steps pre_tokenizer;
    SubwordModel model;
} Language;

struct Tokenizer {
    AddedTokens added;
    Steps normalizer;
    Language source;
    Language *marian_target; /* NULL for every other kind */
    PostProcessor post;
    Decoder decoder;

    Spelling spelling;
    size_t size, max_length;
    Regex *regexes;
    Arena arena;
};

/* Whether the folder has the files that came before tokenizer.json. */
bool legacy_exists(const char *folder);

/*
 * Translates those files into the tokenizer.json that means the same, which the caller releases.
 * `*main_file` names the vocabulary, for messages. Marian's SentencePiece files are left over.
 */
json_t *legacy_translate(const Loader *loader, const char *folder, const char **main_file);

/* A JSON object from the folder, which the caller releases; NULL if there is no such file. */
json_t *tokenizer_read_file(const Loader *loader, const char *folder, const char *name);

bool marian_exists(const char *folder);

/* Completes a tokenizer that was read from the translation. */
void marian_read(Tokenizer *tokenizer, const Loader *loader, const char *folder);

/* The size of the language code, such as >>fr<<, that the text starts with; or 0. */
size_t marian_code_size(Text text);
