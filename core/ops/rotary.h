/*
 * Rotary positions (Su et al., 2021). Pair i of a query's or a key's columns is turned by the angle
 * position * theta^(-2i / width), so that q . k depends on their distance alone.
 *
 * A scaling slows some of those frequencies, to serve a longer context than the model first
 * learned. All of it is in float32 on purpose: the checkpoints were trained with angles rounded
 * that way.
 */
#pragma once

#include <stdint.h>

#include "core/ops/layout.h"
#include "core/ops/op.h"

typedef enum {
    ROTARY_PLAIN,
    ROTARY_LINEAR,   /* slows every frequency by the factor */
    ROTARY_LLAMA3,   /* slows the low ones, and blends by their turns in the original length */
    ROTARY_YARN,     /* likewise, and blends by their index */
    ROTARY_DYNAMIC,  /* raises theta once a sequence is past the original length */
    ROTARY_LONGROPE, /* has a factor for each, and another set for past the original length */
} RotaryScaling;

typedef struct {
    double theta;
    size_t width; /* of a head's columns, the first so many turn; 0: there is no such table */
    RotaryScaling scaling;
    double factor;
    size_t original_length;
    double low_turns, high_turns; /* Llama 3 and YaRN: fewer are slowed in full, more not at all */
    bool rounds_blend;            /* YaRN: it begins and ends at whole indices */
    const float *factors[2];      /* LongRoPE: (width / 2), for short and for long sequences */
    double gain;                  /* multiplies the turned columns */
    bool renews_cache;            /* at the original length, generation reads its text again */
} Rotary;

/*
 * (tokens, width): each token's cosines, then its sines. A sequence's length, where that matters,
 * is its own highest position plus one, so that no row depends on its neighbours.
 */
View op_rotary_angles(Run *run, const Rotary *rotary, const int32_t *positions,
                      const Layout *layout);

/* Sequences of two lengths are turned by the same frequencies if this is the same for both. */
size_t rotary_frequencies_id(const Rotary *rotary, size_t length);

/* Turns each head of x, pairing column i with i + width / 2. */
View op_rotate(Run *run, View x, size_t d_head, View angles);
