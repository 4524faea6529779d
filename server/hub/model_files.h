/* The files of a repository that attnd reads. The rest, often most of it, are never fetched. */
#pragma once

#include "server/hub/cache.h"

/* Marks a repository as a model. */
#define MODEL_CONFIG "config.json"

/*
 * Called for each file that may be needed, but for MODEL_CONFIG, with a name that passes
 * path_is_inside. It may put the file in the snapshot; what is there then decides what comes next.
 */
typedef struct {
    bool (*visit)(void *context, const char *name, Error *error);
    void *context;
} FileVisitor;

/* The tokenizer and the settings, all optional. */
bool model_files_visit_settings(const HubCache *cache, FileVisitor visitor, Error *error);

/* Fails unless the snapshot then has all the weights. */
bool model_files_visit_weights(const HubCache *cache, FileVisitor visitor, Error *error);
