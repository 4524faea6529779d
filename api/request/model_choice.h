/*
 * Which model a request is for: a loaded one, or one that its `config` describes. The second is
 * built in the request's own memory, and lasts as long.
 */
#pragma once

#include "api/request/call.h"
#include "core/families/torch.h"

typedef struct {
    const char *name;
    TorchConfig config;
    NamedTensors weights;
} ModelChoice;

/* A group of `model`, `config` and `weights`. */
extern const Field MODEL_CHOICE_FIELDS[];

/* The row for an endpoint that takes only a loaded model, into a `const char *`. */
#define FIELD_MODEL_NAME(offset)                                                    \
    {                                                                               \
        "model", FIELD_STRING, offset,                                              \
            "A loaded model's name. Without it, the first one loaded, else `tiny`." \
    }

/* Finds a loaded model, and names it in the reply. NULL on failure. */
const Model *model_choose_loaded(Call *call, const char *name);

/*
 * The same, or describes the model of a `config`, and puts the resolved config in the reply. That
 * model has no weights until model_choice_build, so that the rest of a request is checked first.
 */
const Model *model_choose(Call *call, ModelChoice *choice);

/* The last step before the work. It refuses a request that has no room for `n_later` bytes more. */
bool model_choice_build(Call *call, const ModelChoice *choice, const Model *model, size_t n_later);

/* The choices of a field `side`, which name the stacks. */
extern const char *const SIDE_NAMES[];

/* A stack's tokenizer, or NULL and an error about `param`. */
const Tokenizer *model_tokenizer(Call *call, const Model *model, size_t stack, const char *param);
