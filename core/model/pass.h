/*
 * A pass through a model: what its caller sets up, and what its layers share. The mathematics is
 * in transformer.c. Here is what would clutter it: hooks, dropout's keys, masks, the cache, freeing
 * memory, and knowing when to stop.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/cache.h"
#include "core/model/model.h"
#include "core/model/site.h"
#include "core/ops/attention/attention.h"
#include "core/ops/pointwise.h"

/* The stacks of an encoder-decoder. */
enum { ENCODER, DECODER };

/*
 * The keys and values of each sequence's first `n_past` tokens, as another pass computed them.
 * Unlike a cache it is only read, so any number of sequences can go on from the same tokens.
 */
typedef struct {
    const KeysValues *layers;
    const size_t *sources;  /* for each key, its row among those, and then among this pass's own */
    const bool *is_padding; /* for each key, or NULL */
    Layout keys;
} Past;

typedef struct {
    const Model *model;
    const Batch *batches[2]; /* what each stack reads */
    Mask masks[2];           /* of self-attention; the batch's padding is added */

    /* Each sequence of the second stack attends to the source's sequence number `row`. */
    bool is_source_paired; /* or, if this is set, to the one at its own index */
    Mask cross_mask;       /* with no padding of its own, it gets the source's */

    /*
     * The layers to run. The pass begins with the layer of `first`, and ends once it is past both
     * `last` and every hook. To begin in the second stack, give outputs[0] or a cache that has it.
     */
    Site first, last;
    View stream; /* (tokens, D): what enters that first layer. Empty: the embeddings. */

    const Hooks *hooks; /* or NULL */
    Cache *cache;       /* of the last stack, or NULL. With one, its batch has no padding. */
    const Past *past;   /* in place of a cache, or NULL. Not with a Variant. */
    Dropout dropout;    /* of the embeddings and of each sublayer's output, in training */

    /* What the pass leaves. */
    View outputs[2];      /* (tokens, arch_d_output) of each stack that it ran to the end */
    bool has_blind_query; /* some query saw no key */
} Pass;

/* The layer at hand, and what all the layers of its stack share. */
typedef struct {
    Run *run;
    Pass *pass;
    const Arch *arch;
    const Batch *batch;
    Cache *cache; /* or NULL */
    size_t stack, first_layer, layer;
    const LayerSpec *spec;
    const Layer *weights;
    size_t first_row; /* of the tokens at hand, while a sublayer takes some at a time */

    const int32_t *positions; /* (tokens) */
    View angles[N_ROTARIES];  /* (tokens, width) of each rotary table that the model has */
    Layout new_keys;          /* of self-attention, that this pass computes */
    size_t most_keys;         /* of any sequence, cached ones included */
    Layout source_keys;
    Mask mask, cross_mask;

    const Variant *variant; /* or NULL */
    void *state;            /* the variant's own */
} Block;

/*
 * Another way for a stack to attend to itself. Embed it first in a struct with its own settings.
 * Each lives in a folder of core/variants.
 */
struct Variant {
    /* Once for each pass, before the layers. May be NULL. */
    void (*prepare)(Block *block);

    /* From the stream, (tokens, D), to each head's result, (tokens, H * d). */
    View (*attend)(const Block *block, View stream);

    /* A copy that cuts a row into spans of this many tokens, in place of its own; NULL on failure.
     */
    const Variant *(*with_span)(const Variant *variant, size_t length, Arena *arena);

    bool forbids_cache; /* a new token may change what came before it */
};

/* Another way to join sublayers than by adding each to one stream. */
struct Residual {
    size_t n_streams;
    /* Runs the layers that are needed, and returns (tokens, n_streams * D). */
    View (*run_layers)(Block *block, View x);
};

/* Prepares what a stack's layers share, in run->scratch, and stands at the first one to run. */
Block block_start(Run *run, Pass *pass, size_t stack);

/* Any layer, or the one past the last. */
void block_move_to(Block *block, size_t layer);

static inline Site block_site(const Block *block, Point point) {
    return (Site){block->stack, block->layer, point};
}

/* Whether the pass has to get as far as this. */
bool pass_needs(const Pass *pass, Site site);

/* Whether there is a layer at hand, which the pass needs, and no error. */
bool block_is_needed(const Block *block);

/* The hooks at a point of the layer at hand, or NULL. */
const Hook *block_hooks(const Block *block, Point point);

/* Lets them edit and read x, which has a row for each token. */
View block_hook(const Block *block, Point point, View x);

/* Dropout at the embeddings or at a sublayer's output. Outside training it returns x. */
View block_dropout(const Block *block, Point point, View x);

/* The operands of the layer's attention. Keys and values are first added to any cache. */
Attention block_self_attention(const Block *block, View q, KeysValues kv);
Attention block_cross_attention(const Block *block, View q, KeysValues kv);

/* Room for the stream, which holds a copy of `given` or, if that is empty, what `embed` makes. */
View block_enter(const Block *block, View (*embed)(const Block *), View given);

/* Returns `stream` plus what the sublayer makes of `read`. An empty stream counts as zeros. */
typedef View Sublayer(const Block *block, View read, View stream);

/* Runs a sublayer. Only the stream outlives it, so memory does not grow with depth. */
View block_run(const Block *block, Sublayer *sublayer, View read, View stream);

/* Few enough that the hidden values stay in cache, and a multiple of every kernel's tile. */
enum { FFN_ROWS = 1536 };

/* The same for the feed-forward, which takes FFN_ROWS at a time unless hooks look into it. */
View block_run_by_rows(const Block *block, Sublayer *sublayer, View read, View stream);

/* Bytes of scratch that a pass over this many tokens is sure to need, to refuse before the work. */
size_t pass_least_memory(const Arch *arch, size_t stack, size_t n_tokens);
