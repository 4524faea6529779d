/*
 * Every open connection, and how long its client may keep us waiting.
 *
 * libmicrohttpd's own timeout sees only silence, so a trickle defeats it. Here a client starts each
 * transfer with --client-timeout seconds in hand. Waiting for it spends them, and moving --min-rate
 * bytes earns one back. One that runs out has its socket shut down, which wakes its thread.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "server/cli/options.h"

typedef struct Client Client;

typedef struct {
    const Options *options;
    pthread_mutex_t lock; /* guards the list */
    Client *first;
} Watchdog;

#define WATCHDOG(settings) ((Watchdog){.options = (settings), .lock = PTHREAD_MUTEX_INITIALIZER})

struct Client {
    const Options *options;
    int socket;
    Client *next, **link;
    double in_hand, waited, wait_began; /* seconds; for the connection's own thread */
    _Atomic double deadline;            /* INFINITY while it is the server's turn */
    _Atomic double waiting_since;       /* as if all this transfer's waits were one; or INFINITY */
    atomic_bool is_idle, is_cut;
};

/* Past --max-connections, whoever has kept us waiting longest makes room. */
void watchdog_add(Watchdog *watchdog, Client *client, int socket);
void watchdog_remove(Watchdog *watchdog, Client *client); /* before the socket is closed */

/* Cuts off those who are out of time. */
void watchdog_sweep(Watchdog *watchdog);

/* For when memory is short: cuts off transfers that have waited a tenth of --client-timeout. */
void watchdog_shed(Watchdog *watchdog);

void watchdog_cut_all(Watchdog *watchdog);

typedef struct {
    size_t n_open, n_busy; /* busy: with a request under way */
} ClientCount;
ClientCount watchdog_count(Watchdog *watchdog);

/* The rest is for the connection's own thread. */
void client_become_idle(Client *client);

/* Starts a request's or a reply's transfer. It is the server's turn until client_wait. */
void client_start_transfer(Client *client);

/* It is the client's turn. Allows extra time for `n_unwatched` bytes that will move unreported. */
void client_wait(Client *client, size_t n_unwatched);

/* It is the server's turn, and `n_bytes` have moved. */
void client_progress(Client *client, size_t n_bytes);

/* Takes a Client. Also true of one that has closed only its sending side: TCP can't tell. */
bool client_has_left(void *client);
