/* Something to look for in text, and a walk over its matches and the gaps between them. */
#pragma once

#include "core/text/regex.h"
#include "core/text/unicode.h"

/* The first of these that is set. */
typedef struct {
    const Regex *regex;
    CharClass *is_member; /* matches one character at a time */
    Text literal;
} Pattern;

/* From the member "pattern": {"String": ...} or {"Regex": ...}. */
Pattern pattern_read(Spec spec);

/* Start from `{work, pattern, text}`. */
typedef struct {
    Work *work;
    const Pattern *pattern;
    Text text;
    Range range;   /* the current stretch; only a match can be empty */
    bool is_match; /* whether it is a match or a gap */
    Range ahead;   /* the match that ends the current gap */
    bool has_ahead;
} Scan;

/* Moves to the next stretch. False at the end, and on failure. */
bool scan_next(Scan *scan);
