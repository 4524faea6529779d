/*
 * Counts of requests, and their Prometheus text. Labels are routes, statuses and loaded models,
 * never a client's words, so the tables have a fixed size and recording allocates nothing.
 */
#pragma once

#include <stdbool.h>

#include "server/telemetry/outcome.h"

typedef struct Metrics Metrics;

Metrics *metrics_create(void); /* NULL if out of memory */
void metrics_free(Metrics *metrics);

/* Safe across threads. */
void metrics_record(Metrics *metrics, const Outcome *outcome);

/* A number that is read off the server at the moment of a scrape. */
typedef struct {
    const char *name, *help; /* a name that ends in _total is a counter's */
    size_t value;
} Reading;

/* A string that the caller frees, or NULL if out of memory. */
char *metrics_render(Metrics *metrics, const Reading *readings, size_t n_readings);
