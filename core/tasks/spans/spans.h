/*
 * Results that are stretches of the text, not tensors: words with their log-probabilities, entities
 * and answers. A text may be longer than the model takes, or be read once for each masked token, so
 * these run passes of their own, over windows of the request's rows.
 */
#pragma once

#include "core/tasks/forward.h"
#include "core/text/text_row.h"

/* How a Forward's text is to be read. */
typedef struct {
    const Forward *forward;
    const TextRow *rows;  /* (B): the tokens that the last stack reads, or a decoder predicts */
    size_t window;        /* the most tokens of one, template and all; 0: rows are read whole */
    size_t stride;        /* the tokens that two neighbouring windows share */
    size_t n_answers;     /* at most, in a row */
    bool has_blind_query; /* set by the passes */
} Reading;

typedef struct {
    int32_t sequence; /* 0 for the text, 1 for its pair */
    Range range;      /* in bytes */
    double score;     /* of a word, its log-probability, or -inf if that is unknown */
    const char *label;
} TextSpan;

typedef struct {
    TextSpan *items;
    size_t count;
} TextSpans;

/* Each returns a list for each row, in run->scratch; NULL on failure. */
typedef TextSpans *SpanFinder(Run *run, Reading *reading);
SpanFinder spans_of_words, spans_of_entities, spans_of_answers;

/* As forward_why_not, for those three results. */
const char *spans_why_not(const Model *model, Want want);

/* The id with which a model's tokens are hidden in turn, or NO_ID if it predicts the next one. */
int32_t spans_mask_id(const Model *model);

/* In tokens, as in BERT's recipe for SQuAD. */
enum { LONGEST_ANSWER = 30 };
