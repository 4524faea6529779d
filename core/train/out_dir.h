/*
 * The folder that a run writes to, --out. Hours of training may lie in it, so it is checked and
 * locked before any work begins: nothing is replaced unless the user said so, and two runs never
 * write to one folder.
 */
#pragma once

#include <limits.h>

#include "core/base/error.h"

/* Beside the model's own files, which core/families/trained.h lists. */
#define OUT_DIR_CHECKPOINT "checkpoint.safetensors"
#define OUT_DIR_SETTINGS "settings.json"
#define OUT_DIR_LOG "log.csv"
#define OUT_DIR_CURVES "curves.svg"

typedef enum { START_AFRESH, START_OVER, START_FROM_CHECKPOINT } Start;

/* Start from zero. */
typedef struct {
    const char *path; /* NULL unless it is open */
    int lock;
    bool is_made[PATH_MAX]; /* [n]: the path's first n bytes name a folder that this run made */
} OutDir;

/*
 * Makes the folder if need be, and locks it against other runs. A run that starts afresh is refused
 * if any file that it would write is there. Files of other names are never touched. It does nothing
 * to one that is open. Close it even on failure.
 */
bool out_dir_open(OutDir *out_dir, const char *path, Start start, Error *error);

/*
 * The same before the slow start of a run, which a signal may end with no clean-up. So a folder
 * that had to be made is removed again, and left for out_dir_open to make when there is something
 * to save.
 */
bool out_dir_check(OutDir *out_dir, const char *path, Start start, Error *error);

/* Removes the folders that were made for nothing. Accepts one that is not open. */
void out_dir_close(OutDir *out_dir);
