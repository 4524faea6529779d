/*
 * Where words and sentences end, by Unicode's default rules (UAX #29). They need no dictionary, so
 * "Dr. Who" is two sentences, a line break ends one, and each Chinese character is a word.
 */
#pragma once

#include "core/base/run.h"
#include "core/base/text.h"

/*
 * The first boundary after `at`, which is a boundary before the end of valid UTF-8. Spaces between
 * words are a segment of their own; those after a sentence belong to it. If the run ends first, the
 * result is still past `at`.
 */
typedef size_t NextBoundary(Run *run, Text text, size_t at);

NextBoundary next_word_boundary, next_sentence_boundary;
