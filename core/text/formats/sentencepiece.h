/*
 * SentencePiece's own model files, and its way of normalizing. They are Protocol Buffers, of which
 * so few fields matter that they are read without a schema.
 */
#pragma once

#include "core/text/models/model.h"
#include "core/text/pipeline/steps.h"

/*
 * Adds the file's normalization to `steps`, and gives `model` its pieces. Ids come from the
 * vocabulary that the model has already, not from the file.
 */
void sentencepiece_read(const Loader *loader, const char *path, Steps *steps, SubwordModel *model);
