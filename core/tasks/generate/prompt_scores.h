/*
 * How likely the model found each token of a prompt, read from a generation's first pass. Harnesses
 * test a token for being the likeliest by comparing its log-probability with the best
 * alternative's, so both come from the same arithmetic.
 */
#pragma once

#include "core/model/transformer.h"
#include "core/tasks/generate/sample.h"

typedef struct {
    float logprob;
    const TokenLogprob *alternatives;
} PromptScore;

/*
 * From a decoder's `output` for the whole prompt, fills `scores`, which has one for each token. A
 * row's first token follows nothing, and its score is left alone.
 */
void prompt_scores_fill(Run *run, const Model *model, const Batch *prompt, View output,
                        size_t n_alternatives, PromptScore *scores);

/* The bytes that this takes. */
size_t prompt_scores_memory(const Arch *arch, const Batch *prompt, size_t n_alternatives);
