/* What all connections share. server/serve.c builds it and takes it down. */
#pragma once

#include "server/gate.h"
#include "server/key.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/watchdog.h"

typedef struct {
    Options options; /* with nothing left at OPTION_AUTO */
    Key key;
    Pool *pool;
    Budget budget;
    Service *service;
    Gate gate;
    Watchdog watchdog;
    Metrics *metrics;
    Log *log;
    _Atomic uint64_t next_id; /* starts at random, so that replicas' ids differ */
    atomic_bool is_draining;
} Server;
