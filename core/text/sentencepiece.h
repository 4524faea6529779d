/* SentencePiece's own model files, and its way of normalizing. */
#pragma once

#include "core/text/cutter.h"
#include "core/text/steps.h"

/*
 * Adds the file's normalization to `steps`, and makes `cutter` cut by its pieces. Ids come from
 * the vocabulary that the cutter has already, not from the file.
 */
void sentencepiece_read(const Loader *loader, const char *path, Steps *steps, Cutter *cutter);
