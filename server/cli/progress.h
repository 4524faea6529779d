/* What a long job tells the user, on standard error: a bar on a terminal, a few lines in a log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of one file's download. */
typedef struct {
    const char *name;
    uint64_t total, first, done; /* bytes: in all, at the start, so far */
    double started_at, shown_at;
    bool is_terminal;
} Progress;

/* A `total` of 0 may also mean that it is not known, and gets no bar. */
Progress progress_start(const char *name, uint64_t done, uint64_t total, bool may_draw);
void progress_update(Progress *progress, uint64_t done);

/* Ends the bar's line, so that a message can follow. */
void progress_stop(Progress *progress);

/* Prints one line, with no control characters whatever the arguments hold. */
void progress_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Draws over the terminal's present line, and leaves it open. */
void progress_draw(const char *line);

/* "[=====     ]" */
typedef struct {
    char text[24];
} Bar;
Bar progress_bar(double share, int width); /* at most 20 wide */

/* "90.9 MB" */
typedef struct {
    char text[24];
} ByteCount;
ByteCount progress_bytes(uint64_t count);

/* "2:05" or "1:02:05" */
typedef struct {
    char text[32];
} Duration;
Duration progress_duration(double seconds);
