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
#include "server/admission/heap.h"
#include "server/admission/machine.h"
#include "server/cli/signals.h"
#include "server/http/daemon.h"
#include "server/models.h"

#define WATCH_SECONDS 0.5
#define DRAIN_WATCH_SECONDS 0.02

static bool load(Server *server, const Machine *machine, Heap *heap, Error *error) {
    Options *options = &server->options;
    Arena arena = {.error = error};
    ModelSources models;
    /* Downloads come first, while this is the only thread. */
    bool ok = models_resolve(&models, options, &arena, error) &&
              (server->pool = pool_create(options->threads, error)) &&
              (server->service =
                   service_create(&options->limits, server->pool, &server->budget, error)) &&
              models_load(&models, options, server->service, error);
    if (ok) {
        *heap = heap_settle();
        size_t n_taken = size_max(heap_resident(), service_weight_bytes(server->service));
        server->budget.limit = options->memory_budget =
            sizing_memory_budget(options, machine, n_taken);
        options->prefix_cache = sizing_prefix_cache(options);
        ok = service_cache_prefixes(server->service, options->prefix_cache, error);
    }
    arena_free(&arena);
    return ok;
}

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

static void keep_watch(Server *server, Heap *heap) {
    while (!signals_wait(WATCH_SECONDS)) {
        watchdog_sweep(&server->watchdog);
        heap_tend(heap, server->budget.used);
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
    Heap heap;
    if (!load(server, machine, &heap, error) ||
        !((server->metrics = metrics_create()) || error_no_memory(error)) ||
        !(server->log = log_open(STDERR_FILENO, server->options.log_format, error)) ||
        !listener_listen(listener, error))
        return false;
    signals_defer();
    announce(server, &listener->address); /* before any request can be logged */
    Daemon *daemon = daemon_start(server, listener, error);
    if (!daemon)
        return false;
    keep_watch(server, &heap);
    drain(server, daemon);
    return true;
}

static uint64_t first_id(void) {
    uint64_t id;
    return getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id ? id
                                                                 : (uint64_t)(clock_now() * 1e9);
}

bool command_serve(const Options *options, Error *error) {
    Server server = {
        .options = *options,
        .budget = {.limit = SIZE_MAX, .is_shared = true}, /* until the models' size is known */
        .next_id = first_id(),
    };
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
    service_free(server.service);
    pool_free(server.pool);
    return ok;
}
