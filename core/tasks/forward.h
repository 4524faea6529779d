/*
 * One pass through a model, and whatever was asked of it. It goes in two steps. Planning works out
 * every result's shape and hangs hooks on the pass, so that limits refuse a request before it costs
 * anything. Computing then runs as far as the last thing that was asked for.
 */
#pragma once

#include "core/model/transformer.h"
#include "core/tasks/attention/reduce.h"
#include "core/tasks/edit.h"
#include "core/variants/xl/xl.h"

/* In the order of a reply. WANT_NAMES has each one's name there, and ends with NULL. */
typedef enum {
    WANT_OUTPUT,
    WANT_ATTENTION,
    WANT_DECODER_ATTENTION,
    WANT_CROSS_ATTENTION,
    WANT_ENCODER_OUTPUT,
    WANT_HIDDEN_STATES,
    WANT_DECODER_HIDDEN_STATES,
    WANT_LOGITS,
    WANT_PREDICTIONS,
    WANT_LOSS,
    WANT_LOGPROBS,
    WANT_POOLED,
    WANT_TRACE, /* needs no computing: the caller walks the sites */
    WANT_HEAD_STATS,
    WANT_ROLLOUT,
    WANT_LOGIT_LENS,
    WANT_ATTRIBUTION,
    WANT_SCORE,
    WANT_CONTRIBUTIONS,
    WANT_KEY_CONTRIBUTIONS,
    WANT_NEURON_CONTRIBUTIONS,
    WANT_MEMORY,
    WANT_WORD_LOGPROBS, /* from here on, the caller asks spans/ for them */
    WANT_ENTITIES,
    WANT_ANSWERS,
    N_WANTS,
} Want;

extern const char *const WANT_NAMES[];

#define WANTED(want) (1U << (want))
#define WANTED_PATTERNS \
    (WANTED(WANT_ATTENTION) | WANTED(WANT_DECODER_ATTENTION) | WANTED(WANT_CROSS_ATTENTION))
#define WANTED_SPANS (WANTED(WANT_WORD_LOGPROBS) | WANTED(WANT_ENTITIES) | WANTED(WANT_ANSWERS))
#define WANTED_STATES (WANTED(WANT_HIDDEN_STATES) | WANTED(WANT_DECODER_HIDDEN_STATES))

/* NULL if the architecture can give this result, else the reason why not. */
const char *forward_why_not(const Model *model, Want want);

/* One stack's input. */
typedef struct {
    Batch batch;
    Mask mask;
    Selection select;
    Groups groups; /* needed if the reduction merges tokens */
    /*
     * Set if its attention's rows belong to the tokens that they predict. `rows` then groups the
     * queries by those tokens, or is NULL if tokens are not merged.
     */
    Groups written;
} Side;

/* What the rows of its attention are, with the length of each sequence. */
const Layout *side_attention_rows(const Side *side);

/* Whether some lines of its per-token results are of no token. */
static inline bool side_leaves_gaps(const Side *side) {
    return layout_is_ragged(&side->batch.layout) || side->select.positions.of_row;
}

/* See circuits/ and attribution/. */
typedef struct Scoring Scoring;
typedef struct Aim Aim;
typedef struct Sweep Sweep;
typedef struct Attribution Attribution;
typedef struct PathOutcome PathOutcome;

/* Everything in it has been checked against the model. */
typedef struct {
    const Model *model;
    Side sides[2];
    Mask cross_mask;
    Edits edits;

    unsigned wanted; /* WANTED bits */
    const Site *activations, *gradients;
    size_t n_activations, n_gradients;
    Reduction reduce;
    Merging position_merging; /* of activations and hidden states */
    size_t top_k;
    const int32_t *logit_ids; /* NULL: all */
    size_t n_logit_ids;
    /* For each token of the last stack, or each row of a classifier. A negative one is left out. */
    const int32_t *labels;
    double label_smoothing;
    const Scoring *scoring;         /* if any result is about the score */
    const Sweep *sweep;             /* or NULL */
    const Attribution *attribution; /* if that result is wanted */
    size_t max_values;
} Forward;

static inline const Side *forward_last_side(const Forward *forward) {
    return &forward->sides[arch_last_stack(&forward->model->arch)];
}

typedef struct ForwardPlan ForwardPlan;

typedef struct {
    Results results;
    size_t least_memory; /* that computing will take, beside what planning has taken */
    Site last_read;      /* by any result */
    bool has_blind_query;
    const Aim *aims;             /* for each row, with a Scoring */
    const float *scores;         /* likewise */
    const PathOutcome *outcomes; /* for each row, with integrated gradients */
    Memory *memory;              /* if that is wanted; its states are among the results */
    ForwardPlan *plan;
} ForwardOutput;

/* Works out the results' shapes, and refuses what is too large. It needs no weights yet. */
bool forward_plan(Run *run, const Forward *forward, ForwardOutput *output);

/* Fills the planned results, and releases the scratch taken since planning began. */
bool forward_compute(Run *run, const Forward *forward, ForwardOutput *output);

/* The pass that its results need, with these hooks. */
Pass forward_pass(const Forward *forward, const Hooks *hooks);

/* The whole shape of the value at a site. */
Shape forward_site_shape(const Forward *forward, Site site);
