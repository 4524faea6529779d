/*
 * Something to look for in text, and a walk over its matches and the gaps between them. Regular
 * expressions run on Oniguruma, as in `tokenizers`, so they mean the same here. It backtracks, so
 * each attempt to match has limits, and between attempts the run's deadline is looked at.
 */
#pragma once

#include "core/text/section.h"
#include "core/text/unicode.h"
#include "core/text/workspace.h"

/* The first of these that is set. */
typedef struct {
    const Regex *regex;
    CharClass *is_member; /* matches one character at a time */
    Text literal;
} Pattern;

/* The result joins the loader's list, which regex_free_all frees. */
const Regex *regex_compile(Section section, Text source);
void regex_free_all(Regex *list);

/* Python's re.match, for a name in a model's files: 1 or 0, or -1 if it cannot be done. */
int regex_match_name(const char *source, const char *name);

/* From the member "pattern": {"String": ...} or {"Regex": ...}. */
Pattern pattern_read(Section section);

/* Start from `{ws, pattern, text}`. */
typedef struct {
    Workspace *ws;
    const Pattern *pattern;
    Text text;
    Range range;   /* the current stretch; only a match can be empty */
    bool is_match; /* whether it is a match or a gap */
    Range ahead;   /* the match that ends the current gap */
    bool has_ahead;
} Scan;

/* Moves to the next stretch. False at the end, and on failure. */
bool scan_next(Scan *scan);
