/*
 * The `masks` object of a request. Nothing is expanded to (B,H,T,S): a tensor gets a stride of 0 on
 * each axis that it lacks, and `causal` and `window` stay rules.
 */
#pragma once

#include "core/json/fields.h"
#include "core/ops/attention/mask.h"

typedef struct {
    int causal; /* or FIELD_UNSET */
    int64_t window;
    Tensor padding;
    Indices lengths;
    Tensor blocked, allowed, bias;
} MaskRequest;

extern const Field MASK_FIELDS[];

/* A group for every request with `masks`: other libraries' names for them, which it refuses. */
extern const Field MASK_MISTAKES[];

/* The attention that the masks are for. */
typedef struct {
    size_t n_heads, n_queries;
    const Layout *keys;
    size_t n_memory_slots; /* keys before those, which are never padding */
} MaskTarget;

/*
 * Checks the shapes and fills `mask`, whose `causal` holds the default. Keys that `padding` or
 * `lengths` hide are set in *is_padding, which is allocated in run->kept if need be.
 */
bool masks_resolve(Run *run, const char *param, const MaskRequest *request, MaskTarget target,
                   Mask *mask, bool **is_padding);

/* The batch and head axes that the masks themselves have: 1 where none has one. */
void masks_own_axes(const MaskRequest *request, size_t *n_rows, size_t *n_heads);

/* What a reply says when some query saw no key. */
extern const char MASKS_BLIND_WARNING[];
