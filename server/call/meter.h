/*
 * How far `attnd call` has come through its input, for a terminal on standard error.
 *
 * Replies may reach the same terminal. If they go straight there, the bar makes way for each. If
 * they go down a pipe, nobody knows when they will, so progress is a whole line now and then.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { METER_OFF, METER_BAR, METER_BAR_UNDER_REPLIES, METER_LINES } MeterStyle;

typedef struct {
    MeterStyle style;
    uint64_t n_bytes; /* of the input, or 0 if that is not known */
    double started_at, shown_at;
    bool is_drawn;
} Meter;

typedef struct {
    size_t n_requests, n_failed;
    uint64_t n_bytes; /* of the input, read so far */
} Tally;

Meter meter_start(void);
void meter_update(Meter *meter, const Tally *tally);

/* Call before a reply is written. */
void meter_make_way(Meter *meter);

/* Leaves one line of totals in place of the bar. */
void meter_stop(Meter *meter, const Tally *tally);
