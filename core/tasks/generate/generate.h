/*
 * Generating tokens, a step at a time, so that a stream can send each one as it is chosen. A step
 * is one pass over the newest token of every running beam of every row, followed by logits
 * processors and then sampling or beam search. All memory is taken, or refused, before the first.
 */
#pragma once

#include "core/model/transformer.h"
#include "core/tasks/attention/reduce.h"
#include "core/tasks/edit.h"
#include "core/tasks/generate/prompt_scores.h"
#include "core/tasks/generate/row_results.h"
#include "core/tasks/generate/sample.h"

/* Everything in it has been checked against the model. */
typedef struct {
    const Model *model;
    GenerationSettings settings;
    Batch prompt; /* what the generating stack reads first; it has no padding */
    Batch source; /* of an encoder-decoder */
    Edits edits;
    Stopping stopping;

    Sampling sampling;
    uint32_t seed;
    size_t n_beams;
    double length_penalty;

    bool wants_attention[N_ATTENTION_TYPES], wants_logprobs;
    size_t n_alternatives;      /* that each Hypothesis keeps */
    PromptScore *prompt_scores; /* NULL, or (prompt tokens) for the first step to fill */
    Selection select;
    Reduction reduce;
    const RowGroups *groups; /* (B), of the source or else the prompt; NULL: tokens stay apart */
    bool is_stream;          /* results are read after each step, for that step's token alone */
    size_t max_values;
} Generate;

typedef struct Generation Generation;

/* NULL if the architecture can generate, else the reason why not. */
const char *generate_why_not(const Arch *arch);

/* Takes the memory, or refuses what is too large. It needs no weights yet. In run->kept. */
Generation *generate_plan(Run *run, const Generate *generate);

/* The bytes that the steps will take, beside what planning has taken. */
size_t generate_memory(const Generation *generation);

/* Adds a token to each unfinished row. Returns false if there was none, or on failure. */
bool generate_step(Run *run, Generation *generation);

/* How many tokens of a row's prompt the first step found in the run's prefix cache. */
size_t generate_n_cached(const Generation *generation, size_t row);

/* Whether some query so far saw no key. */
bool generate_had_blind_query(const Generation *generation);

/* The most tokens of a finished row that one pass read: its prompt, or without a cache all. */
size_t generate_n_read_at_once(const Generation *generation, size_t row);

/* A row's newest token. With beams it is NULL until some beam has finished. */
const Hypothesis *generate_last(const Generation *generation, size_t row);

/* Fills a row's results, up to that token. They hold until the next call for the row. */
const RowResults *generate_results(Run *run, const Generation *generation, size_t row);
