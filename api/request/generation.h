/*
 * What every route that generates checks, from its request into a Generate. A route calls these in
 * order, and gives the Generate its prompt after generation_describe. All that can be refused is
 * refused by the end of planning, since a stream's status goes out before its first token.
 */
#pragma once

#include "api/request/sampling.h"
#include "api/request/selection.h"

/* The bits of `return`. */
enum { RETURN_ATTENTION = 1, RETURN_CROSS_ATTENTION = 2, RETURN_LOGPROBS = 4 };

typedef struct {
    SamplingRequest sampling;
    bool stream;
    unsigned wanted;
    Selection select;
    ReduceRequest reduce;
    List edits;
    Format format;

    /* A route has its own rows for these, or sets them. */
    int64_t max_new_tokens; /* FIELD_UNSET: as many as there is room for. 0: one, to be dropped. */
    const char *limit_name; /* what the request calls that */
    int64_t n_copies;       /* of each prompt; 0 is 1 */
    int64_t top_logprobs, beams;
    bool has_offsets; /* in its reply, so that `offset_unit` matters */
    double length_penalty;
    Texts stop;
} GenerationRequest;

/* A group of the fields that have one name and meaning in all those routes. */
extern const Field GENERATION_FIELDS[];

/* Refuses fields that cannot go together, and sets the reply's format. It needs no model. */
bool generation_check(Call *call, const GenerationRequest *request);

/* Fills in all that does not depend on the prompt. */
bool generation_describe(Call *call, const GenerationRequest *request, const Model *model,
                         Generate *generate);

/* Fills in the rest, once the Generate has its prompt. */
bool generation_resolve(Call *call, const GenerationRequest *request, Generate *generate);

/* The most tokens that one reply or event scores, and the values of their alternatives. */
size_t generation_count_steps(const Generate *generate);
size_t generation_count_values(const Generate *generate);

/* Refuses too many of those values. They are no tensor, so planning does not count them. */
bool generation_check_values(Call *call, const Generate *generate);
