/*
 * The files of a repository that attnd reads. The rest, often most of it, are never fetched.
 *
 * Files name other files: modules.json its folders, an index its shards. So one walk decides what
 * is needed, as it goes. It serves both to download and to see what a snapshot lacks.
 */
#pragma once

#include "server/hub/cache.h"

#define MODEL_CONFIG "config.json"
#define MODEL_ADAPTER "adapter_config.json"
#define MODEL_MODULES "modules.json"

typedef struct {
    const HubCache *cache;
    /*
     * Called for each file that may be needed, with a name that passes path_is_inside. It may put
     * the file in the snapshot; what is there then decides what comes next.
     */
    bool (*visit)(void *context, const char *name, Error *error);
    void *context;
    bool keeps_format; /* weights that are cached as a pickle will do, whatever else the hub has */
    bool skips_rare;   /* files that are worth fetching with the rest, but not going online for */
    bool has_weights;  /* set by the walk: those of a Transformer or of an adapter, all there */
} FileWalk;

bool model_files_walk(FileWalk *walk, Error *error);
