/* The folder that a run writes to. */
#pragma once

#include <stddef.h>

#include "core/base/error.h"

/* Beside the model's own files, which core/families/trained.h lists. */
#define DESTINATION_CHECKPOINT "checkpoint.safetensors"
#define DESTINATION_SETTINGS "settings.json"
#define DESTINATION_LOG "log.csv"
#define DESTINATION_CURVES "curves.svg"

typedef enum { START_AFRESH, START_OVER, START_FROM_CHECKPOINT } Start;

/* Start from zero. */
typedef struct {
    const char *path; /* NULL unless it is open */
    int lock;
    size_t n_made; /* folders at the end of the path that were made for this run */
} Destination;

/*
 * Makes the folder if need be, and locks it against other runs. A run that starts afresh is refused
 * if any file that it would write is there. Files of other names are never touched.
 */
bool destination_open(Destination *destination, const char *path, Start start, Error *error);

/* Removes the folders that were made for nothing. Accepts one that is not open. */
void destination_close(Destination *destination);
