/*
 * Sends a reply as it is made, a block at a time, so that a large one never exists as text and a
 * client that stalls holds no permit.
 */
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/uio.h>

#include "server/http/exchange.h"

/* poll stays silent until a megabyte has drained, which would make a steady reader look stalled. */
enum { RETRY_MILLISECONDS = 100 };

/* A reply gives up its permit while its client isn't reading. */
static bool await_reader(Exchange *exchange) {
    Client *client = &exchange->connection->client;
    exchange_return_permit(exchange);
    client_wait(client, 0);
    struct pollfd event = {.fd = client->socket, .events = POLLOUT};
    bool ok = poll(&event, 1, RETRY_MILLISECONDS) >= 0 || errno == EINTR;
    client_progress(client, 0);
    return ok;
}

/*
 * A stream of events queues again. Any other reply is finished but for its formatting, and holds
 * its memory until that is done: so it never waits, but it does keep new requests waiting.
 */
static bool regain_permit(Exchange *exchange) {
    if (exchange->has_permit || !exchange->outcome.has_queued)
        return true;
    Gate *gate = &exchange->connection->server->gate;
    if (!exchange->is_events) {
        gate_overdraw(gate);
        return exchange->has_permit = true;
    }
    GateTicket ticket = {INFINITY, client_has_left, &exchange->connection->client,
                         .is_returning = true};
    return exchange->has_permit = gate_enter(gate, &ticket) == GATE_ADMITTED;
}

static void skip(struct msghdr *message, size_t n_bytes) {
    for (; message->msg_iovlen > 0; message->msg_iov++, message->msg_iovlen--) {
        struct iovec *part = message->msg_iov;
        if (n_bytes < part->iov_len) {
            *part = (struct iovec){(char *)part->iov_base + n_bytes, part->iov_len - n_bytes};
            return;
        }
        n_bytes -= part->iov_len;
    }
}

static bool send_chunk(Exchange *exchange, char *data, size_t size) {
    Client *client = &exchange->connection->client;
    char heading[24], ending[] = "\r\n";
    size_t n_heading = (size_t)snprintf(heading, sizeof heading, "%zx\r\n", size);
    struct iovec parts[] = {{heading, n_heading}, {data, size}, {ending, strlen(ending)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (!exchange->takes_chunks) /* the end of the connection ends the body */
        message = (struct msghdr){.msg_iov = &parts[1], .msg_iovlen = 1};

    while (message.msg_iovlen > 0) {
        ssize_t n = sendmsg(client->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n >= 0) {
            client_progress(client, (size_t)n);
            skip(&message, (size_t)n);
        } else if (errno != EINTR && (errno != EAGAIN || !await_reader(exchange))) {
            return false;
        }
    }
    exchange->outcome.n_sent += size;
    return true;
}

/*
 * Writes every chunk itself, and leaves libmicrohttpd only the terminator. The library asks for the
 * body once its headers are out, and this thread is the socket's only writer. Its own way would
 * copy each block and send it 32 KB at a time, and would hide from us when the client stalls.
 */
static ssize_t send_unsized(void *context, uint64_t position, char *unused, size_t n_unused) {
    (void)position, (void)unused, (void)n_unused;
    Exchange *exchange = context;
    Client *client = &exchange->connection->client;
    Block block = exchange_block(exchange);
    client_progress(client, 0);
    ssize_t n = (ssize_t)exchange->n_prepared;
    do {
        if ((n > 0 && !send_chunk(exchange, block.data, (size_t)n)) || !regain_permit(exchange))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    } while ((n = payload_read(&exchange->payload, block.data, block.capacity)) > 0);
    exchange_drop_payload(exchange);
    exchange_return_permit(exchange);
    client_wait(client, 0);
    return n == 0 ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
}

/* With a Content-Length the library has to count the bytes, and sends them from `buffer`. */
static ssize_t read_sized(void *context, uint64_t position, char *buffer, size_t capacity) {
    Exchange *exchange = context;
    Client *client = &exchange->connection->client;
    client_progress(client, exchange->n_handed);
    exchange->outcome.n_sent = position;
    ssize_t n;
    if (position < exchange->n_prepared) {
        n = (ssize_t)size_min(exchange->n_prepared - position, capacity);
        memcpy(buffer, exchange_block(exchange).data + position, (size_t)n);
    } else {
        n = regain_permit(exchange) ? payload_read(&exchange->payload, buffer, capacity) : -1;
        exchange_return_permit(exchange);
        if (n <= 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    exchange->n_handed = (size_t)n;
    client_wait(client, exchange->n_handed);
    return n;
}

struct MHD_Response *stream_create(Exchange *exchange, size_t size) {
    if (size == REPLY_SIZE_UNKNOWN)
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 1, send_unsized, exchange, NULL);
    return MHD_create_response_from_callback(size, exchange_block(exchange).capacity, read_sized,
                                             exchange, NULL);
}
