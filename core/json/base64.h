/* Base64 (RFC 4648), in which JSON carries bytes. */
#pragma once

#include <stdint.h>

#include "core/base/text.h"

/* Writes 4 characters for every 3 bytes or part of 3, and returns the end. */
char *base64_encode(char *out, const uint8_t *bytes, size_t n_bytes);

/*
 * Decodes either alphabet, with or without padding and line breaks. `out` has room for `text.size`
 * bytes. Returns false, with *n_bytes the index of the culprit, at any other character.
 */
bool base64_decode(Text text, uint8_t *out, size_t *n_bytes);
