#include "server/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    _exit(128 + number); /* as a shell reports a process that a signal ended */
}

void signals_abort(void) {
    signal(SIGTERM, on_abort);
    signal(SIGINT, on_abort);
}

void signals_defer(void) {
    is_deferring = true;
}

bool signals_wait(double seconds) {
    poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, (int)(seconds * 1000));
    char byte;
    return read(ends[0], &byte, 1) == 1;
}
