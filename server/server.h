/*
 * What all connections share. server/serve.c builds it and takes it down.
 *
 *   cli/         flags and variables, signals, progress on a terminal
 *   http/        from a socket to api_handle and back: start at exchange.h
 *   admission/   how much work, memory and waiting the server takes on
 *   telemetry/   the log and the metrics
 *   hub/         downloads
 */
#pragma once

#include "server/admission/gate.h"
#include "server/admission/watchdog.h"
#include "server/http/access.h"
#include "server/models.h"
#include "server/telemetry/log.h"
#include "server/telemetry/metrics.h"

typedef struct {
    Options options; /* with nothing left at OPTION_AUTO */
    Key key;
    Models models;
    Gate gate;
    Watchdog watchdog;
    Metrics *metrics;
    Log *log;
    _Atomic uint64_t next_id; /* starts at random, so that replicas' ids differ */
    atomic_bool is_draining;
} Server;
