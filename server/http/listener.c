/* The listening socket of daemon.h. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "server/http/daemon.h"

static bool explain(const char *host, size_t port, int cause, Error *error) {
    const char *cure = cause == EADDRINUSE ? "Stop what uses it, or choose another --port."
                       : cause == EACCES   ? "Choose a --port of 1024 or more."
                                           : "--host must be an address of this machine.";
    return error_set(error, ERROR_UNAVAILABLE, "cannot_listen", NULL,
                     "Could not listen on %s, port %zu: %s. %s", host, port, strerror(cause), cure);
}

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

/* Returns 0, or the errno. */
static int try_bind(Listener *listener, const struct addrinfo *choice) {
    int fd = socket(choice->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;
    /* Lets a restart have the port at once. SO_REUSEPORT would let two servers share it unseen. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* connections inherit it */
    if (choice->ai_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0); /* :: takes IPv4 too */

    struct sockaddr_storage bound = {0};
    if (bind(fd, choice->ai_addr, choice->ai_addrlen) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0) {
        int cause = errno;
        close(fd);
        return cause;
    }
    *listener = (Listener){fd, address_of((struct sockaddr *)&bound)};
    return 0;
}

bool listener_bind(Listener *listener, const char *host, size_t port, Error *error) {
    char name[NI_MAXHOST], service[NI_MAXSERV];
    int n_brackets = host[0] == '[' && text_ends_with(host, "]");
    snprintf(name, sizeof name, "%.*s", (int)strlen(host) - 2 * n_brackets, host + n_brackets);
    snprintf(service, sizeof service, "%zu", port);

    struct addrinfo *choices, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(name, service, &hints, &choices);
    if (failure)
        return error_invalid(error, "cannot_listen", NULL,
                             "--host: could not resolve \"%s\": %s. Give an address with no port, "
                             "such as 127.0.0.1, 0.0.0.0 or ::1.",
                             host, gai_strerror(failure));
    /* A port in use ends the search: a name must not lead to two different servers. */
    int cause = EADDRNOTAVAIL;
    for (const struct addrinfo *at = choices; at && cause && cause != EADDRINUSE; at = at->ai_next)
        cause = try_bind(listener, at);
    freeaddrinfo(choices);
    return cause == 0 || explain(host, port, cause, error);
}

bool listener_listen(const Listener *listener, Error *error) {
    return listen(listener->socket, SOMAXCONN) == 0 ||
           explain(listener->address.text, listener->address.port, errno, error);
}

void listener_close(Listener *listener) {
    close(listener->socket);
    listener->socket = -1;
}
