/*
 * What the command line and the ATTND_* variables say, as one struct for every command. flags.c
 * describes each field. A flag overrides its variable.
 */
#pragma once

#include <stdio.h>

#include "api/api.h"
#include "core/train/pairs_format.h"
#include "core/train/recipe.h"

typedef enum {
    COMMAND_SERVE = 1,
    COMMAND_PULL = 2,
    COMMAND_HEALTH = 4,
    COMMAND_TRAIN = 8,
    COMMAND_CALL = 16,
} CommandId;

/* A mistake in the command line itself, for which the program has an exit status of its own. */
#define CODE_USAGE "usage"
#define usage_error(error, ...) error_invalid(error, CODE_USAGE, NULL, __VA_ARGS__)

/* A number that is left for the program to work out, from the machine or from the corpus. */
#define OPTION_AUTO RECIPE_AUTO
#define OPTION_AUTO_REAL RECIPE_AUTO_REAL

enum { STRING_LIST_CAPACITY = 64, MOST_FLAGS = 128 };

typedef struct {
    const char *items[STRING_LIST_CAPACITY];
    size_t count;
} StringList;

typedef enum { LOG_TEXT, LOG_JSON, LOG_NONE } LogFormat;
typedef enum { COMPRESS_AUTO, COMPRESS_ALWAYS, COMPRESS_NEVER } Compression;
typedef enum { QUANTIZE_NONE, QUANTIZE_INT8 } Quantization;

/* Each is NULL if not given. */
typedef struct {
    const char *source, *target, *pairs, *text;
    const char *validation_source, *validation_target, *validation_pairs, *validation_text;
} CorpusPaths;

typedef struct {
    CorpusPaths corpus;
    PairsFormat table;
    const char *out, *config, *tokenizer, *target_tokenizer; /* NULL if not given */
    bool resumes, overwrites;
    Recipe recipe;
} TrainOptions;

typedef struct {
    const char *host;
    size_t port;
    StringList models;
    const char *chat_template; /* a file, or NULL */
    size_t threads;
    const char *kernels;
    unsigned quantize; /* a Quantization */

    const char *api_key, *api_key_file; /* NULL if not given */
    StringList cors_origins;
    bool serves_weights;

    Limits limits;

    size_t memory_budget, prefix_cache, max_concurrent, max_queue, max_connections, min_rate;
    double client_timeout, idle_timeout, drain_timeout;

    unsigned log_format; /* a LogFormat */
    unsigned compress;   /* a Compression */

    TrainOptions train;

    bool is_given[MOST_FLAGS]; /* by a flag's index in the table */
    const char *operands[2];   /* the words that are no flags, or NULL */
    bool wants_help, wants_version;
} Options;

/*
 * Reads one command's flags: defaults, then `variables`, then `words`. Both lists end in NULL and
 * must outlive the options, as must the arena.
 */
bool options_parse(Options *options, CommandId command, char *const *words, char *const *variables,
                   Arena *arena, Error *error);

/* Warns of each variable that is nearly a flag's: ATTND_APIKEY would leave a server open. */
void options_warn_of_misspellings(char *const *variables, FILE *out);

/* The commands, of which server/main.c has the table. */

/* Returns once a signal has stopped the server, or at once if it could not start. */
bool command_serve(const Options *options, Error *error);

/* Fails with ERROR_CANCELLED if a signal stopped it. */
bool command_train(const Options *options, Error *error);

/* Fails if any request did, and with ERROR_CANCELLED if a signal stopped it. */
bool command_call(const Options *options, Error *error);

bool command_pull(const Options *options, Error *error);
bool command_health(const Options *options, Error *error);
