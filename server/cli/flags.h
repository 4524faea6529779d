/*
 * The one table of flags. It gives the parser, the ATTND_* variables and --help, so they cannot
 * disagree.
 */
#pragma once

#include <stdio.h>

#include "server/cli/options.h"

typedef enum {
    FLAG_COUNT,   /* size_t */
    FLAG_BYTES,   /* size_t */
    FLAG_SECONDS, /* double */
    FLAG_REAL,    /* double */
    FLAG_TEXT,    /* const char * */
    FLAG_SWITCH,  /* bool: it takes no value, or =true or =false */
    FLAG_LIST,    /* StringList: repeat the flag, or put commas in its variable */
    FLAG_CHOICE,  /* unsigned: an index into the placeholder's "a|b|c" */
} FlagType;

typedef struct {
    const char *name;        /* with its dashes */
    const char *placeholder; /* stands for the value in --help */
    FlagType type;
    unsigned commands; /* the CommandIds that take it */
    size_t offset;     /* in Options */
    const char *help;
    double least, most;  /* of a number; a `most` of 0 means no bound */
    const char *heading; /* starts a section of --help */
} Flag;

extern const Flag FLAGS[]; /* ends with a NULL name */
extern const Options OPTIONS_DEFAULT;

bool flag_is_for(const Flag *flag, CommandId command);

/* Whether it names one of a corpus's files, says how a table is read, or is in the Recipe. */
bool flag_is_corpus(const Flag *flag);
bool flag_is_of_table(const Flag *flag);
bool flag_is_in_recipe(const Flag *flag);

/* Whether the command line or a variable set it. */
static inline bool flag_is_given(const Flag *flag, const Options *options) {
    return options->is_given[flag - FLAGS];
}

/* Never negative. Counts and bytes are whole and fit a size_t. K, M and G are powers of 1024. */
bool quantity_parse(FlagType type, const char *text, double *value);

/* In the largest unit that divides it, so that it reads back the same. */
typedef struct {
    char text[32];
} QuantityText;
QuantityText quantity_text(FlagType type, double value);

/* Reads one value. A text is borrowed. The error does not name the flag. */
bool flag_set(const Flag *flag, Options *options, const char *text, Error *error);

/* The reverse, for a number, a choice or a switch. OPTION_AUTO and OPTION_AUTO_REAL are "auto". */
QuantityText flag_spell(const Flag *flag, const Options *options);

/* ATTND_MAX_BODY for --max-body. */
typedef struct {
    char text[48];
} FlagVariable;
FlagVariable flag_variable(const Flag *flag);

void flags_print_help(CommandId command, FILE *out);
