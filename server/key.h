/* The optional API key. */
#pragma once

#include "server/options.h"

/* Padded with zeros, so that comparing takes as long whatever its length. Empty: none is set. */
typedef struct {
    char padded[512];
} Key;

/* From --api-key or --api-key-file. No error quotes it. */
bool key_load(Key *key, const Options *options, Error *error);

bool key_is_set(const Key *key);

/* `authorization` is the header's value, or NULL. Always passes when no key is set. */
bool key_check(const Key *key, const char *authorization, Error *error);
