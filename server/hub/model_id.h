/* A model's name on the hub: `org/name[@revision]`, or a bare name such as `gpt2`. */
#pragma once

#include "core/base/error.h"

/* Both are safe as parts of a path. */
typedef struct {
    char repository[200]; /* "org/name" */
    char revision[200];   /* a branch, tag or commit; "main" unless one is given */
} ModelId;

bool model_id_parse(const char *text, ModelId *id, Error *error);

enum { MD5_DIGITS = 32, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

/* Whether `text` is exactly that many lower-case hexadecimal digits. */
bool model_id_is_hash(const char *text, unsigned n_digits);
