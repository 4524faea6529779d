#include "server/cli/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/clock.h"

/* A pipe, not sigwait: OpenBLAS starts threads before main, and those block no signals. */
static int ends[2];
static atomic_bool is_deferring;

static void on_signal(int number) {
    (void)number;
    if (!is_deferring)
        _exit(EXIT_SUCCESS);
    int saved = errno;
    ssize_t n_written = write(ends[1], "", 1); /* if it is full, enough signals are waiting */
    (void)n_written;
    errno = saved;
}

bool signals_install(Error *error) {
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return error_set(error, ERROR_UNAVAILABLE, "no_pipe", NULL, "Could not make a pipe: %s.",
                         strerror(errno));
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* whoever reads the log may go away */
    return true;
}

static void on_abort(int number) {
    _exit(signals_status(number));
}

void signals_abort(void) {
    signal(SIGTERM, on_abort);
    signal(SIGINT, on_abort);
}

static atomic_int noted;
static _Atomic double noted_at = INFINITY;

/* `timeout` and `make` pass a signal on, so that one Ctrl-C may arrive twice in a moment. */
static void on_note(int number) {
    if (atomic_compare_exchange_strong(&noted, &(int){0}, number))
        noted_at = clock_now();
    else if (clock_now() > noted_at + 1)
        on_abort(number);
}

void signals_note(void) {
    struct sigaction action = {.sa_handler = on_note, .sa_flags = SA_RESTART}, hang_up;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) /* not nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signals_noted(void) {
    return noted;
}

void signals_defer(void) {
    is_deferring = true;
}

bool signals_wait(double seconds) {
    poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, (int)(seconds * 1000));
    char byte;
    return read(ends[0], &byte, 1) == 1;
}
