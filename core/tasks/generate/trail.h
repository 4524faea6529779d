/*
 * The tokens generated so far, as links that point backwards. Links never change, so beams share
 * their common past, and the winner's attention is found by walking back from its last token.
 */
#pragma once

#include "core/base/view.h"
#include "core/tasks/generate/transcript.h"

typedef enum { FINISH_NONE, FINISH_EOS, FINISH_LENGTH, FINISH_STOP } Finish;

/* Where a new token looked: at the tokens before it, or at the source. */
typedef enum { GAZE_SELF, GAZE_CROSS, N_GAZES } Gaze;

/* What one pass says about a sequence's next token. */
typedef struct {
    View attention[N_GAZES]; /* (layers * heads, keys) of its last query, in run->kept; or empty */
    const float *logits;
    float log_total; /* of their exponentials; 0 if nothing needs it */
} Outlook;

typedef struct Link {
    const struct Link *previous; /* NULL in the first, which stands for the prompt */
    size_t n_tokens;             /* new ones, this one included */
    int32_t token;
    float logprob;           /* the model's own, before any rule or temperature */
    View attention[N_GAZES]; /* in a stream, only the newest link's is still there */
    Transcript transcript;
    Finish finish;
} Link;

/* What ends a trail. */
typedef struct {
    Ids ends;
    size_t max_new_tokens;
    Transcriber transcriber;
} Ending;

/* Both are in run->kept, or NULL on failure. */
const Link *trail_start(Run *run, const Ending *ending, Ids prompt);
const Link *trail_extend(Run *run, const Ending *ending, const Link *last, const Outlook *outlook,
                         int32_t token);

/* Writes the last->n_tokens new tokens, in order. */
void trail_tokens(const Link *last, int32_t *tokens);

/* All the text, in run->scratch. `data` is NULL on failure. */
Text trail_text(Run *run, const Link *last);
