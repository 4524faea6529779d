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
    const NamedToken *named_tokens;
    size_t max_length;
    bool truncates_start; /* of a text that is too long, rather than its end */
    bool cleans_up;       /* decoded text: see tokenizer_clean_up */
    bool has_target_vocabulary;
    const char *unknown_class; /* see tokenizer_unknown_class */
    size_t size;
    Regex *regexes;
    Arena arena;
};

/* Reads a whole tokenizer.json. */
void pipeline_read(Tokenizer *tokenizer, Section file);

/* The size of the language code, such as >>fr<<, that the text starts with; or 0. */
size_t marian_code_size(Text text);
