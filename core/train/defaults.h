/*
 * What the user leaves open in a recipe follows from sizes and a nominal speed, never
 * from a clock or the thread count, so the same command resolves the same way on every machine.
 */
#pragma once

#include "core/train/dataset.h"
#include "core/train/recipe.h"

/* A size of model, with what suits it. */
typedef struct {
    size_t d_model, n_layers;
    size_t vocab_size, batch_tokens;
    size_t least_bytes, least_steps; /* of text and of training, for it to beat the size below */
} Scale;

/* The largest that the corpus and the limits can feed. With neither limit, it sets the minutes. */
const Scale *defaults_choose_scale(Recipe *recipe, const Corpus *corpus);

/* The following fill in what is still open, each once its arguments are known. */
bool defaults_choose_vocabulary(Run *run, Recipe *recipe, const Scale *scale, const Corpus *corpus);
bool defaults_choose_rows(Run *run, Recipe *recipe, const Arch *arch);
void defaults_choose_hold_out(Recipe *recipe, const Dataset *dataset);
void defaults_choose_steps(Recipe *recipe, const Scale *scale, const Arch *arch,
                           const Dataset *dataset);
