/*
 * From a model's folder to a Model: its config, weights, tokenizer and the files beside them. All
 * is checked and copied as it loads, so a folder that cannot be served stops start-up with its
 * cause, and a file that changes later disturbs no request.
 */
#pragma once

#include <jansson.h>

#include "core/model/model.h"

/* The model owns copies of all it needs. An error names the file, what is wrong, and the cure. */
Model *folder_load(const char *folder, Pool *pool, Error *error);

/* The files of a folder that `attnd train` wrote, as constants of the program. */
typedef struct {
    Text config, weights, tokenizer;
} EmbeddedFolder;

Model *folder_load_embedded(const EmbeddedFolder *folder, Error *error);

void folder_unload(Model *model); /* accepts NULL */

/* The readers of its parts. */

/*
 * Fills model->generation, once the architecture is known. A setting that we cannot follow does not
 * fail the load, since the model can still do everything else: it becomes an obstacle.
 */
bool generation_settings_read(const char *folder, const json_t *config, Model *model, Error *error);

/* Just the start and end tokens. It points into `arch`. */
GenerationSettings generation_settings_of_arch(const Arch *arch);

/* Sets the model's pooling and text limit, if the folder describes them. */
bool sentence_read_pipeline(const char *folder, Model *model, Error *error);
