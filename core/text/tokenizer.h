/*
 * Text to ids and back, with the results of Hugging Face's `tokenizers` library, whose stages and
 * their names this folder keeps. A Tokenizer is immutable, so threads share it.
 *
 *   pipeline/  added tokens, normalizer, pre-tokenizer, post-processor, decoder; start at encode.c
 *   models/    BPE, Unigram and WordPiece, which turn one word into tokens
 *   formats/   a model's folder: the files beside tokenizer.json, and those that came before it
 *   learn/     learning a BPE vocabulary from a corpus
 */
#pragma once

#include <stdint.h>

#include "core/base/run.h"
#include "core/base/text.h"

typedef struct Tokenizer Tokenizer;

/* Whether the folder has a tokenizer's files. A model without them takes ids only. */
bool tokenizer_exists(const char *folder);

/* As transformers' AutoTokenizer would. A setting that is not implemented is refused by name. */
Tokenizer *tokenizer_load(const char *folder, Error *error);

/* Marian's `separate_vocabs`: whether the decoder has a tokenizer of its own, and that one. */
bool tokenizer_has_target(const Tokenizer *tokenizer);
Tokenizer *tokenizer_load_target(const char *folder, Error *error);

/* A `tokenizer_class` that is not implemented, so that tokenizer.json runs as it is; or NULL. */
const char *tokenizer_unknown_class(const Tokenizer *tokenizer);

/* From the text of a tokenizer.json alone. Messages call it `name`. */
Tokenizer *tokenizer_parse(Text json, const char *name, Error *error);

void tokenizer_free(Tokenizer *tokenizer); /* accepts NULL */

/* One more than the largest id. A model's table may be longer. */
size_t tokenizer_size(const Tokenizer *tokenizer);
bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id);

/* A special token that has a role, such as "bos_token". */
typedef struct NamedToken {
    const char *name;
    Text text;
    const struct NamedToken *next;
} NamedToken;

/* transformers' `special_tokens_map`. NULL if there are none. */
const NamedToken *tokenizer_named_tokens(const Tokenizer *tokenizer);

/* The id of one of those, such as "mask_token"; -1 if there is none. */
int32_t tokenizer_named_id(const Tokenizer *tokenizer, const char *name);

/* The id that stands for whatever its vocabulary lacks; -1 if there is none. */
int32_t tokenizer_unknown_id(const Tokenizer *tokenizer);

/* Whether its tokens tell where words begin, as WordPiece's "##" does. */
bool tokenizer_marks_words(const Tokenizer *tokenizer);

/* `model_max_length` in tokenizer_config.json, or 0 for no limit. Encoding does not apply it. */
size_t tokenizer_max_length(const Tokenizer *tokenizer);

/* Whether `max_tokens` takes tokens from the start of a text, as `truncation_side` "left" asks. */
bool tokenizer_truncates_start(const Tokenizer *tokenizer);

/* As `id 7 is "the" in one and "der" in the other`. Empty if there is no difference. */
typedef struct {
    char text[200];
} Difference;

/* The first id that does not stand for the same token in both. */
Difference tokenizer_compare(const Tokenizer *one, const Tokenizer *other);

typedef enum { OFFSET_CODEPOINT, OFFSET_UTF16, OFFSET_BYTE } OffsetUnit;

typedef struct {
    bool add_special_tokens;
    bool is_target;    /* Marian tokenizes its two languages differently */
    size_t max_tokens; /* truncates the longer text first, keeping special tokens; 0: never */
    OffsetUnit offset_unit;
    /* For each character of a text with no pair, or NULL: no special token may take this one in. */
    const bool *is_quoted;
} EncodeOptions;

typedef struct {
    int32_t id, type_id;
    int32_t sequence;    /* 0 for the text, 1 for its pair, -1 for a token of the template */
    int32_t word;        /* counts from 0 within its sequence; -1 for a token of the template */
    uint32_t start, end; /* in its own sequence's text; both 0 for a token of the template */
} Token;

typedef struct {
    Token *tokens; /* in run->kept */
    size_t n_tokens;
    size_t n_cut[2]; /* tokens that max_tokens took from the text and from its pair */
} Encoding;

/* `text` and `pair` (or NULL) are valid UTF-8. Takes time linear in their size, or nearly. */
bool tokenizer_encode(Run *run, const Tokenizer *tokenizer, Text text, const Text *pair,
                      const EncodeOptions *options, Encoding *encoding);

/* What a token stands for, in `arena`: perhaps part of a character, or for an unused id nothing. */
Text tokenizer_bytes(Arena *arena, const Tokenizer *tokenizer, int32_t id);

/*
 * The following return valid UTF-8 in `arena`, with a NUL after it; `data` is NULL on failure.
 * Any id is accepted.
 *
 * A label for one token: "##ing", " cat", "[CLS]". Space markers become spaces, a byte that is
 * only part of a character reads <0xE2>, and an id with no token reads <id:50300>.
 */
Text tokenizer_piece(Arena *arena, const Tokenizer *tokenizer, int32_t id);

/*
 * In run->kept. Ids with no token are left out, and broken characters become U+FFFD, as in
 * `tokenizers`.
 */
Text tokenizer_decode(Run *run, const Tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                      bool skip_special_tokens);

/*
 * The two halves of tokenizer_decode, for text that comes a part at a time. The second is
 * `clean_up_tokenization_spaces`, which makes "it 's here ." into "it's here.". It keeps in
 * `*waiting`, which starts as "", an end that the next part might change. It may return `part`.
 */
Text tokenizer_decode_part(Arena *arena, const Tokenizer *tokenizer, const int32_t *ids,
                           size_t n_ids, bool skip_special_tokens);
Text tokenizer_clean_up(Arena *arena, const Tokenizer *tokenizer, Text *waiting, Text part,
                        bool is_last);
