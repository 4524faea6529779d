#include "server/http/daemon.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "server/http/exchange.h"

/* At its limit the library resets newcomers, so the watchdog must make room well before that. */
enum { SPARE_CONNECTIONS = 64, OTHER_FILES = 32 };

typedef struct {
    Connection connection;
    Exchange exchange;
} Session;

static Session *open_session(Server *server, struct MHD_Connection *handle) {
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Session *session = malloc(sizeof *session);
    if (!session) {
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    Connection *connection = &session->connection;
    connection->server = server;
    connection->handle = handle;
    connection->peer = address_of(
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    watchdog_add(&server->watchdog, &connection->client, socket);
    return session;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    Server *server = context;
    Session *session = *state;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = open_session(server, handle);
    } else if (session) {
        watchdog_remove(&server->watchdog, &session->connection.client);
        free(session);
    }
}

static void *on_first_line(void *context, const char *uri, struct MHD_Connection *handle) {
    (void)context;
    Session *session =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!session)
        return NULL;
    exchange_begin(&session->exchange, &session->connection, uri ? uri : "");
    return &session->exchange;
}

static bool answer(Exchange *exchange) {
    client_progress(&exchange->connection->client, 0);
    buffer_trim(&exchange->body); /* a chunked one's spare room may be what its work needs */
    bool has_reply = dispatch(exchange);
    buffer_free(&exchange->body);
    return has_reply && respond(exchange);
}

/* Called with the headers, with each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state) {
    (void)context, (void)handle;
    Exchange *exchange = *state;
    if (!exchange)
        return MHD_NO;
    bool goes_on;
    if (!exchange->method) {
        /* A reply to the first call also ends the connection, so only a refusal is given here. */
        goes_on = intake_start(exchange, method, path, version) || answer(exchange);
    } else if (*piece_size > 0) {
        goes_on = intake_append(exchange, piece, *piece_size);
        *piece_size = 0;
    } else {
        goes_on = answer(exchange);
    }
    return goes_on ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *handle, void **state,
                           enum MHD_RequestTerminationCode reason) {
    (void)context, (void)handle;
    if (*state)
        exchange_end(*state, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    *state = NULL;
}

/* Raises the limit on open files, and lowers --max-connections if that is not enough. */
static void fit_open_files(Options *options) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    size_t n_reserved = SPARE_CONNECTIONS + OTHER_FILES;
    files.rlim_cur =
        size_min(size_max(files.rlim_cur, options->max_connections + n_reserved), files.rlim_max);
    setrlimit(RLIMIT_NOFILE, &files);
    size_t n_possible = size_max(files.rlim_cur, n_reserved + 2) - n_reserved;
    options->max_connections = size_min(options->max_connections, n_possible);
}

Daemon *daemon_start(Server *server, const Listener *listener, Error *error) {
    fit_open_files(&server->options);
    /* No timeout: the watchdog keeps time, and the library's would spin in its last second. */
    Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, NULL,                                    //
        MHD_OPTION_LISTEN_SOCKET, listener->socket,          //
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, //
        MHD_OPTION_URI_LOG_CALLBACK, on_first_line, NULL,    //
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,   //
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->options.max_connections + SPARE_CONNECTIONS,
        MHD_OPTION_END);
    if (!daemon)
        error_record(error, ERROR_UNAVAILABLE, "cannot_listen", NULL,
                     "libmicrohttpd could not start. Check the limits on threads and open files.");
    return daemon;
}

void daemon_stop_accepting(Daemon *daemon) {
    /* Merely not accepting would leave new clients hanging in the kernel's backlog. */
    shutdown(MHD_quiesce_daemon(daemon), SHUT_RDWR);
}

void daemon_stop(Daemon *daemon) {
    MHD_stop_daemon(daemon);
}
