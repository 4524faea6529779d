/* The pipeline that a sentence-transformers checkpoint adds to its Transformer. */
#pragma once

#include "core/model/model.h"

/* Sets the model's pooling and text limit, if the folder describes them. */
bool sentence_read_pipeline(const char *folder, Model *model, Error *error);
