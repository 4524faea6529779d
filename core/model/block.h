/* One layer of the forward pass, and its sublayers. */
#pragma once

#include "core/model/memory.h"
#include "core/model/stack.h"

/* A pass under way: what its layers share. */
typedef struct {
    Run *run;
    Pass *pass;
    const Arch *arch;
    const Layout *layout;
    size_t layer;
    View angles;        /* for rotary positions, or empty */
    Relative distances; /* for relative positions, unless a cache has each layer's */
    Recall recall;
    Mask self_mask, cross_mask;
    Layout self_keys, cross_keys;

    size_t first_row;  /* of the tokens at hand, while the feed-forward takes some at a time */
    View kept_buckets; /* (layers * tokens, H * rounds) if the layers will run again, else empty */
    bool is_replay;    /* they are running again */
} Step;

/* Runs the hooks of a point in the layer at hand, and its dropout. */
View block_hook(const Step *step, Point point, View x);
View block_drop(const Step *step, Point point, View x);

/* Returns `stream` plus what the sublayer makes of `read`. An empty stream counts as zeros. */
typedef View Sublayer(const Step *step, View read, View stream);
Sublayer block_self_attention, block_feed_forward;

/* Runs a sublayer. Only the stream outlives it, so memory does not grow with depth. */
View block_advance(const Step *step, Sublayer *sublayer, View read, View stream);

/* Few enough that the hidden values stay in cache, and a multiple of every kernel's tile. */
enum { BLOCK_FFN_ROWS = 1536 };

/* The same for the feed-forward, which takes BLOCK_FFN_ROWS at a time unless hooks see inside. */
View block_advance_by_rows(const Step *step, View read, View stream);

/* The whole layer, on one residual stream. */
View block_forward(const Step *step, View x);
