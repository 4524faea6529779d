/*
 * The server's life: start, keep watch, drain, stop.
 *
 * What can fail quickly comes first, so that a wrong key or a port in use is reported before a
 * model is downloaded. Once connections have their threads, the main thread only looks after them:
 * it cuts off slow clients and trims the heap until a signal comes.
 */
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "server/cli/signals.h"
#include "server/http/daemon.h"

#define WATCH_SECONDS 0.5
#define DRAIN_WATCH_SECONDS 0.02

static void announce(const Server *server, const Address *address) {
    if (address->scope != SCOPE_LOOPBACK && !key_is_set(&server->key))
        fprintf(stderr,
                "attnd: warning: anyone who can reach this machine can use the server, since it "
                "listens on %s with no key. Set --api-key or --api-key-file.\n",
                address->text);
    fprintf(stderr,
            strchr(address->text, ':') ? "listening on http://[%s]:%u\n"
                                       : "listening on http://%s:%u\n",
            address->text, address->port);
}

static void keep_watch(Server *server) {
    while (!signals_wait(WATCH_SECONDS)) {
        watchdog_sweep(&server->watchdog);
        heap_tend(&server->models.heap, server->models.budget.used);
    }
}

/* Lets requests under way end, until --drain-timeout or a second signal. */
static void drain(Server *server, Daemon *daemon) {
    server->is_draining = true;
    daemon_stop_accepting(daemon);
    double give_up = clock_now() + server->options.drain_timeout;
    while (!signals_wait(DRAIN_WATCH_SECONDS) && clock_now() < give_up &&
           watchdog_count(&server->watchdog).n_busy > 0)
        watchdog_sweep(&server->watchdog);
    watchdog_cut_all(&server->watchdog); /* work stops when it sees its client gone */
    daemon_stop(daemon);
}

static bool run(Server *server, const Listener *listener, const Machine *machine, Error *error) {
    if (!models_open(&server->models, &server->options, machine, error) ||
        !((server->metrics = metrics_create()) || error_no_memory(error)) ||
        !(server->log = log_open(STDERR_FILENO, server->options.log_format, error)) ||
        !listener_listen(listener, error))
        return false;
    signals_defer();
    announce(server, &listener->address); /* before any request can be logged */
    Daemon *daemon = daemon_start(server, listener, error);
    if (!daemon)
        return false;
    keep_watch(server);
    drain(server, daemon);
    return true;
}

static uint64_t first_id(void) {
    uint64_t id;
    return getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id ? id
                                                                 : (uint64_t)(clock_now() * 1e9);
}

bool command_serve(const Options *options, Error *error) {
    Server server = {.options = *options, .next_id = first_id()};
    Machine machine = machine_measure();
    sizing_choose_counts(&server.options, &machine);
    heap_limit_arenas(server.options.threads);
    server.gate = GATE(server.options.max_concurrent, server.options.max_queue);
    server.watchdog = WATCHDOG(&server.options);

    Listener listener;
    if (!signals_install(error) || !key_load(&server.key, options, error) ||
        !cors_validate(&options->cors_origins, error) ||
        !listener_bind(&listener, options->host, options->port, error))
        return false;
    bool ok = run(&server, &listener, &machine, error);
    listener_close(&listener);
    log_close(server.log);
    metrics_free(server.metrics);
    models_close(&server.models);
    return ok;
}
