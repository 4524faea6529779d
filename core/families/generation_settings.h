/* A model's settings for generating: from generation_config.json, else from config.json. */
#pragma once

#include <jansson.h>

#include "core/model/model.h"

/*
 * Fills model->generation, once the architecture is known. A setting that we cannot follow does not
 * fail the load, since the model can still do everything else: it becomes an obstacle.
 */
bool generation_settings_read(const char *folder, const json_t *config, Model *model, Error *error);

/* A loaded model's settings, or the start and end tokens of a `config`. It points into the model.
 */
GenerationSettings generation_settings_of(const Model *model);
