/*
 * The labels of a forward request, and what an encoder-decoder's decoder reads. The rules are
 * transformers': with labels alone it reads them shifted right, and -100 is left out.
 */
#pragma once

#include "api/request/input.h"

typedef struct {
    Rows tokens, labels;
    Texts text;
} TargetRequest;

/* A group of `target_tokens`, `target_text` and `labels`. */
extern const Field TARGET_FIELDS[];

typedef struct {
    Input input;     /* of the second stack, if there is one */
    int32_t *labels; /* as Forward takes them, or NULL */
    TextRequest text;
} Target;

/* `source` has its padding set. `options` says how to tokenize. */
bool target_resolve(Call *call, const Model *model, const TargetRequest *request,
                    const TextRequest *options, const Batch *source, Target *target);
