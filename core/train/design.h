/*
 * The model to train: what the user's --config says, and for the rest what suits the corpus, the
 * tokenizers and the time allowed. The given JSON is kept beside the config that it was read into,
 * to tell a field that the user set from a default.
 */
#pragma once

#include "core/families/torch.h"
#include "core/train/vocabulary.h"

/* Start from zero. */
typedef struct {
    json_t *given; /* an object, which design_free releases */
    TorchConfig config;
    Arch arch; /* once it is complete */
} Design;

/* `argument` is JSON, or the name of a file of it, or NULL. A trained config.json will do. */
bool design_read(Run *run, const char *argument, Design *design);

/* Takes an earlier run's complete config in place of the given one, which must agree with it. */
bool design_restore(Run *run, Design *design, Text stored);

/* Some settings are both flags and fields. Makes the two agree, or says where they cannot. */
bool design_meet_recipe(Run *run, Design *design, ArchKind kind, Recipe *recipe);

/* Fills in all that was not given, but for the dropout, which depends on the result. */
bool design_complete(Run *run, Design *design, const Scale *scale, const Recipe *recipe,
                     const Vocabularies *vocabularies);

void design_free(Design *design);
