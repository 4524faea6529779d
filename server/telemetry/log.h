/*
 * One line a request. A thread of its own writes them in batches, so that no request pays for a
 * system call or waits for whoever reads the log. Lines that find the buffer full are dropped.
 */
#pragma once

#include "server/cli/options.h"
#include "server/telemetry/outcome.h"

typedef struct Log Log;

/* Writes to a file descriptor, which stays the caller's. */
Log *log_open(int output, LogFormat format, Error *error);

/* Writes what is left, unless the reader stays stuck. Accepts NULL. */
void log_close(Log *log);

void log_request(Log *log, const Outcome *outcome);
size_t log_count_dropped(const Log *log);
