/*
 * SentencePiece's model files. They are Protocol Buffers, of which so few fields matter that they
 * are read without a schema.
 */
#pragma once

#include "core/text/section.h"

/* The numbers are those of sentencepiece_model.proto. */
typedef enum { SPM_UNIGRAM = 1, SPM_BPE = 2 } SpmAlgorithm;
typedef enum { SPM_NORMAL = 1, SPM_CONTROL = 3, SPM_USER_DEFINED = 4, SPM_BYTE = 6 } SpmPieceType;

typedef struct {
    Text text;
    float score;
    SpmPieceType type;
} SpmPiece;

typedef struct {
    SpmPiece *pieces; /* (n_pieces), by id */
    size_t n_pieces;
    SpmAlgorithm algorithm;
    Text charsmap;
    const char *unusual; /* names a setting for spaces that is not at its default, or is NULL */
} SpmModel;

/* The section's name is the path. The result is in the loader's scratch, and empty on failure. */
SpmModel sentencepiece_read(Section file);
