/*
 * What sentence-transformers puts around a Transformer: prompts and a limit before it, and after it
 * the modules that modules.json lists. Files of every version are read, from the first's flags to
 * the sixth's, which keeps the limit in the tokenizer's settings.
 */
#pragma once

#include "core/io/file.h"
#include "core/model/model.h"

/* The folder of the Transformer: `top`, unless modules.json says. Refuses what we cannot run. */
bool sentence_find_transformer(const char *top, Path *transformer, Error *error);

/* Sets model->pooling and the limit for text, once the Transformer, of this `config`, is loaded. */
bool sentence_read(Run *run, const char *top, const char *transformer, const json_t *config,
                   Model *model);

/* The part of that which reads modules.json, and each module's folder. */
bool sentence_read_modules(Run *run, const char *top, Model *model);
