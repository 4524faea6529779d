/* Counts of requests, and their Prometheus text. Labels are routes, statuses and loaded models. */
#pragma once

#include <stdbool.h>

#include "server/outcome.h"

typedef struct Metrics Metrics;

Metrics *metrics_create(void); /* NULL if out of memory */
void metrics_free(Metrics *metrics);

/* Safe across threads. */
void metrics_record(Metrics *metrics, const Outcome *outcome);

/* What is read off the server at the moment of a scrape. */
typedef struct {
    size_t n_threads, n_active, max_active, n_queued, max_queued, n_connections;
    size_t memory_used, memory_budget, memory_resident;
    size_t n_log_lines_dropped;
    size_t selftest_passed; /* 0 or 1 */
} Readings;

/* A string that the caller frees, or NULL if out of memory. */
char *metrics_render(Metrics *metrics, const Readings *readings);
