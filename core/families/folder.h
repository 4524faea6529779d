/* A checkpoint's folder, read as it was published or as `attnd train` wrote it. */
#pragma once

#include "core/model/model.h"

/* The model owns copies of all it needs. An error names the file, what is wrong, and the cure. */
Model *folder_load(const char *folder, Pool *pool, Error *error);

/* The files of a folder that `attnd train` wrote, as constants of the program. */
typedef struct {
    Text config, weights, tokenizer;
} EmbeddedFolder;

Model *folder_load_embedded(const EmbeddedFolder *folder, Error *error);

void folder_unload(Model *model); /* accepts NULL */
