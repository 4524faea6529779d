/*
 * From the values of --model to loaded models, in two steps: every source is resolved to a folder
 * while the process has one thread, as downloads need, and then the pool loads them.
 */
#pragma once

#include "server/cli/options.h"

typedef struct {
    const char *name, *folder;
    const char *base; /* the folder of the model that an adapter is for, or NULL */
} ModelSource;

typedef struct {
    ModelSource items[STRING_LIST_CAPACITY];
    size_t count;
    Text chat_template; /* `data` is NULL without --chat-template */
} ModelSources;

/* Finds each [NAME=]SOURCE's folder, downloading if need be. The texts live in the arena. */
bool models_resolve(ModelSources *sources, const Options *options, Arena *arena, Error *error);

/* Those, with their warnings on standard error, and then the built-in `dates`. */
bool models_load(const ModelSources *sources, const Options *options, Service *service,
                 Error *error);
