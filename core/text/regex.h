/* Regular expressions written for Oniguruma, which the reference uses, and run by PCRE2. */
#pragma once

#include "core/text/spec.h"
#include "core/text/unicode.h"
#include "core/text/work.h"

/* Joins the loader's list. Syntax that the two engines read differently is mended or refused. */
const Regex *regex_compile(Spec spec, Text source);
void regex_free_all(Regex *list);

/* The first match that starts at `from` or later. False also on failure. */
bool regex_find(Work *work, const Regex *regex, Text text, size_t from, Range *match);
