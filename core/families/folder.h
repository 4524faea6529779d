/* A checkpoint's folder, read as it was published or as `attnd train` wrote it. */
#pragma once

#include "core/model/model.h"

/* The model owns copies of all it needs. An error names the file, what is wrong, and the cure. */
Model *folder_load(const char *folder, Pool *pool, Error *error);
void folder_unload(Model *model); /* accepts NULL */
