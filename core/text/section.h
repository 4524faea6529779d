/*
 * Reading the sections of a tokenizer's JSON files. The error sticks: after one, readers return
 * harmless values and allocations NULL, so a section is read straight through and checked once.
 *
 * Each stage of the pipeline has a table of its types and their settings. Whatever a table does not
 * list is refused by name, since a setting that was ignored would give wrong ids.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "core/base/run.h"
#include "core/base/text.h"

enum { MAX_TOKEN_ID = (1 << 22) - 1 }; /* keeps tables by id small; real ones reach 2^18 */

typedef struct Regex Regex;

/* How the vocabulary writes its tokens, as the parts that are read give it away. */
typedef struct {
    bool is_byte_level;   /* in GPT-2's alphabet */
    bool has_byte_tokens; /* <0x41> is a byte */
    bool is_wordpiece;    /* a token that continues a word says so, as "##ing" does */
    Text space_marker;    /* or empty */
} Spelling;

typedef struct {
    Run *run;        /* holds the error, and scratch that ends with the loading */
    Arena *arena;    /* lives as long as the tokenizer */
    Regex **regexes; /* a list, which the tokenizer frees */
    Spelling *spelling;
    bool has_exact_scores; /* Unigram's, as when Python reads them: see unigram.c */
} Loader;

/* A JSON object, and what to call it in messages. */
typedef struct {
    const Loader *loader;
    json_t *json;
    const char *name;
} Section;

static inline bool section_ok(Section section) {
    return run_ok(section.loader->run);
}

/* The file is wrong. The message goes on to say how to get a good one. */
void section_reject(Section section, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The file may be right, but what the message names is not implemented. */
void section_refuse(Section section, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A member, or NULL if it is absent or null. */
json_t *section_get(Section section, const char *key);

/* A member that must be there, with this type. */
json_t *section_need(Section section, const char *key, json_type type);

bool section_flag(Section section, const char *key, bool fallback);

/* A copy that the tokenizer owns. A NULL fallback makes the member required. */
Text section_text(Section section, const char *key, const char *fallback);
Text section_char(Section section, const char *key);

/* The index of the member in a list that ends with NULL. */
size_t section_choice(Section section, const char *key, const char *const *words, size_t fallback);

/* `value` as a whole number up to MAX_TOKEN_ID. `what` names it in the message. */
int32_t section_to_id(Section section, const json_t *value, const char *what);
size_t section_count(Section section, const char *key, size_t fallback);

static inline Text json_text(const json_t *string) {
    return json_is_string(string) ? (Text){json_string_value(string), json_string_length(string)}
                                  : (Text){"", 0};
}

/* Whether `word` is one of `words`, which have spaces between them. */
bool words_include(const char *words, const char *word);

/* One value of "type". */
typedef struct {
    const char *name;
    const char *settings; /* the members it may have, with spaces between */
    void (*read)(Section section, void *target);
} ComponentType;

/* One stage of the pipeline. */
typedef struct {
    const char *name;     /* its key in tokenizer.json */
    const char *list_key; /* where a Sequence of it keeps its parts; NULL if there are none */
    const ComponentType *types;
    size_t n_types;
} Stage;

/* Reads the document's part for this stage, if it has one, into `target`. */
void stage_read(const Stage *stage, Section document, void *target);
