/* From the values of --model to loaded models. */
#pragma once

#include "server/options.h"

typedef struct {
    const char *name, *folder;
} ModelChoice;

typedef struct {
    ModelChoice items[STRING_LIST_CAPACITY];
    size_t count;
} ModelChoices;

/* Finds each [NAME=]SOURCE's folder, downloading if need be. The texts live in the arena. */
bool models_resolve(ModelChoices *choices, const StringList *values, Arena *arena, Error *error);

/* Those, and then the built-in `dates`. */
bool models_load(const ModelChoices *choices, Service *service, Error *error);

/* The bytes of their weight files: what they come to once every mapped page has been read. */
size_t models_weigh(const ModelChoices *choices);
