#include "server/http/exchange.h"

#include <stdlib.h>

#include "core/base/clock.h"
#include "server/telemetry/numeral.h"

void exchange_begin(Exchange *exchange, Connection *connection, const char *uri) {
    Server *server = connection->server;
    *exchange = (Exchange){
        .connection = connection,
        .outcome = {.id = exchange->id,
                    .client = connection->peer.text,
                    .method = "OTHER",
                    .route = "other"},
        .began = clock_now(),
        .body.budget = &server->models.budget,
        .large_block.budget = &server->models.budget,
    };
    numeral_write(exchange->id, server->next_id++, 16, 16);
    /* Once decoded, "/health%00x" could not be told from "/health". */
    exchange->has_nul_in_path = memmem(uri, strcspn(uri, "?"), "%00", strlen("%00")) != NULL;
    client_start_transfer(&connection->client);
    client_wait(&connection->client, 0);
}

void exchange_return_permit(Exchange *exchange) {
    if (exchange->payload.reply)
        reply_pause(exchange->payload.reply);
    if (exchange->has_permit)
        gate_leave(&exchange->connection->server->gate);
    exchange->has_permit = false;
}

void exchange_drop_payload(Exchange *exchange) {
    if (exchange->payload.reply) {
        const ReplyInfo *info = reply_info(exchange->payload.reply);
        exchange->outcome.error_code = info->error_code;
        exchange->outcome.model = info->model;
        exchange->outcome.n_input_tokens = info->n_input_tokens;
        exchange->outcome.n_cached_tokens = info->n_cached_tokens;
        exchange->outcome.n_generated_tokens = info->n_generated_tokens;
    }
    payload_free(&exchange->payload);
    free(exchange->made_text);
    exchange->made_text = NULL;
}

static void set_result(Outcome *outcome, int status, const char *error_code) {
    outcome->status = status;
    outcome->error_code = error_code;
}

static bool has_code(const Outcome *outcome, const char *error_code) {
    return outcome->error_code && strcmp(outcome->error_code, error_code) == 0;
}

/* The status line, if one went out, no longer says how the request ended. */
static void explain_breakdown(Exchange *exchange) {
    Client *client = &exchange->connection->client;
    Outcome *outcome = &exchange->outcome;
    if (client->is_cut && exchange->connection->server->is_draining)
        set_result(outcome, MHD_HTTP_SERVICE_UNAVAILABLE, "draining");
    else if (client->is_cut)
        set_result(outcome, MHD_HTTP_REQUEST_TIMEOUT, "client_too_slow");
    else if (outcome->status >= MHD_HTTP_BAD_REQUEST)
        return;
    else if (has_code(outcome, "deadline_exceeded"))
        outcome->status = MHD_HTTP_GATEWAY_TIMEOUT;
    else if (client_has_left(client))
        set_result(outcome, STATUS_CLIENT_LEFT, "client_gone");
    else if (outcome->status == 0)
        set_result(outcome, MHD_HTTP_BAD_REQUEST, "malformed_http");
    else
        set_result(outcome, MHD_HTTP_INTERNAL_SERVER_ERROR, "reply_failed");
}

void exchange_end(Exchange *exchange, bool is_complete) {
    Server *server = exchange->connection->server;
    Outcome *outcome = &exchange->outcome;
    exchange_drop_payload(exchange);
    exchange_return_permit(exchange);
    buffer_free(&exchange->body);
    buffer_free(&exchange->large_block);

    if (is_complete && outcome->status != 0)
        outcome->n_sent += exchange->n_handed;
    else
        explain_breakdown(exchange);
    /* A stream's last words may fit the socket's buffer though nobody is there to read them. */
    if (has_code(outcome, "client_gone"))
        outcome->status = STATUS_CLIENT_LEFT;
    outcome->seconds = clock_now() - exchange->began;
    metrics_record(server->metrics, outcome);
    log_request(server->log, outcome);
    client_become_idle(&exchange->connection->client);
}

Block exchange_block(const Exchange *exchange) {
    if (exchange->large_block.data)
        return (Block){exchange->large_block.data, exchange->large_block.capacity};
    return (Block){exchange->connection->small_block, sizeof exchange->connection->small_block};
}
