/*
 * From tokens' texts back to text. Each decoder of tokenizer.json becomes a few steps, and each
 * step rewrites the list of tokens. The list is joined only at the end, or by a step that says so,
 * because some rules apply to the first token or to each token by itself.
 */
#pragma once

#include "core/text/pipeline/pattern.h"
#include "core/text/tokenizer.h"

enum { MAX_DECODE_STEPS = 32 };

typedef struct DecodeStep DecodeStep;

/* Changes the tokens in place, and returns how many are left. There is at least one. */
typedef size_t Decode(Workspace *ws, const DecodeStep *step, Text *tokens, size_t n_tokens);

struct DecodeStep {
    Decode *decode;
    Pattern pattern;
    Text text;
    union {
        struct {
            bool is_first_deleted, is_last_deleted; /* a match there becomes nothing, not `text` */
        } replace;
        struct {
            size_t n_left, n_right;
        } strip;
        const Tokenizer *tokenizer;
    };
};

typedef struct {
    DecodeStep steps[MAX_DECODE_STEPS];
    size_t n_steps;
} Decoder;

void decoder_read(Decoder *decoder, Section document);

/* The result may point into the tokens' texts or the run's scratch. */
Text decoder_run(Workspace *ws, const Decoder *decoder, Text *tokens, size_t n_tokens);

/* The tokens end to end, with `glue` between them. Empty on failure. */
Text decoder_join(Workspace *ws, const Text *tokens, size_t n_tokens, Text glue);

/* The step that replaces `old` by `new` in each token. */
DecodeStep decode_literal(Text old, Text new);

/* Writes at most token.size bytes: those it spells in GPT-2's alphabet, or else its own. */
size_t token_to_bytes(Text token, char *bytes);

/* The byte that a token such as <0xE2> stands for, or -1. */
int token_to_byte(Text token);
