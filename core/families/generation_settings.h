/* A model's settings for generating: from generation_config.json, else from config.json. */
#pragma once

#include <jansson.h>

#include "core/model/model.h"

/*
 * Fills model->generation, once the architecture is known. A setting that we cannot follow does not
 * fail the load, since the model can still do everything else: it becomes an obstacle.
 */
bool generation_settings_read(const char *folder, const json_t *config, Model *model, Error *error);

/* Just the start and end tokens. It points into `arch`. */
GenerationSettings generation_settings_of_arch(const Arch *arch);

/* A loaded model's settings, or those of a `config`'s architecture. */
GenerationSettings generation_settings_of(const Model *model);
