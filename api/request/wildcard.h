/* Names made of parts between dots, such as `layers.0.attn.q`, and patterns with `*` for a part. */
#pragma once

#include <stdbool.h>

/* Compares part by part. *is_any_layer is set if a `*` stood for a number. */
bool wildcard_matches(const char *pattern, const char *name, bool *is_any_layer);
