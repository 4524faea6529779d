/*
 * Generated tokens as text, a token at a time and in constant time for each. Decoding a token alone
 * would split characters and lose spaces, and decoding all of them again would cost the square of
 * the length. Text that may turn out to be a stop string is held back.
 */
#pragma once

#include "core/model/generation.h"
#include "core/text/tokenizer.h"

typedef struct {
    const Tokenizer *tokenizer; /* NULL: there is no text */
    const Text *stops;          /* none is empty */
    size_t n_stops;
} Detokenizer;

enum { DETOKENIZER_WINDOW = 16 };

/* The state after a token. It is a value, so beams fork by copying it. Texts are in run->kept. */
typedef struct {
    Text fresh;       /* what this token adds: never half a character, nor any of a stop string */
    bool has_stopped; /* a stop string came next */

    Text held;    /* may be the start of a stop string */
    Text unclean; /* follows it, and may have a space that tokenizer_clean_up will take */
    /* A token's text depends on its neighbours, so the last few are decoded together. */
    int32_t window[DETOKENIZER_WINDOW];
    size_t n_tokens, n_settled; /* the first `n_settled` are there as context only */
    Text seen;                  /* the start of the window's text, which has been passed on */
} Detokenized;

/* The text will be what continues `prompt`, with any space between the two. */
Detokenized detokenizer_start(Run *run, const Detokenizer *detokenizer, Ids prompt);

/*
 * Special tokens have no text, but one that is a stop string stops. With `is_last`, nothing is held
 * back any longer.
 */
void detokenizer_add(Run *run, const Detokenizer *detokenizer, Detokenized *state, int32_t token,
                     bool is_last);
