/*
 * From a request that has arrived to its status, content type and payload. Only a route that
 * computes waits at the gate, so /health, /metrics and the viewer answer under any load.
 */
#include "core/base/clock.h"
#include "server/admission/heap.h"
#include "server/http/exchange.h"

static bool adopt_reply(Exchange *exchange, Reply *reply) {
    if (!reply) {
        exchange->outcome.status = MHD_HTTP_SERVICE_UNAVAILABLE;
        exchange->outcome.error_code = "out_of_memory";
        return false;
    }
    const ReplyInfo *info = reply_info(reply);
    exchange->payload.reply = reply;
    exchange->outcome.status = info->status;
    exchange->content_type = info->content_type;
    exchange->is_events = info->is_events;
    /* So that the retry finds room, if what fills the memory is only waiting on slow clients. */
    if (info->error_code && strcmp(info->error_code, "memory_busy") == 0)
        watchdog_shed(&exchange->connection->server->watchdog);
    return true;
}

bool dispatch_refusal(Exchange *exchange) {
    exchange_drop_payload(exchange);
    return adopt_reply(exchange, api_refuse(&exchange->error));
}

static bool admit(Exchange *exchange, double arrived) {
    Server *server = exchange->connection->server;
    const Options *options = &server->options;
    GateTicket ticket = {.deadline = arrived + options->limits.timeout,
                         .is_abandoned = client_has_left,
                         .context = &exchange->connection->client};
    GateResult result = gate_enter(&server->gate, &ticket);
    if (result == GATE_FULL)
        return error_set(&exchange->error, ERROR_BUSY, "queue_full", NULL,
                         "The server is working on %s (--max-concurrent), with %zu more "
                         "waiting (--max-queue). Try again shortly.",
                         counted(options->max_concurrent, "request").text, options->max_queue);
    exchange->outcome.has_queued = true;
    exchange->outcome.queue_seconds = clock_now() - arrived;
    if (result == GATE_TIMED_OUT)
        return error_set(&exchange->error, ERROR_DEADLINE, "deadline_exceeded", NULL,
                         "The request was still in the queue after %g s (--timeout). Try again "
                         "when the server is less busy.",
                         options->limits.timeout);
    if (result == GATE_ABANDONED)
        return error_set(&exchange->error, ERROR_CANCELLED, "client_gone", NULL,
                         "The client closed the connection while the request was in the queue.");
    exchange->has_permit = true;
    return true;
}

static bool ask_api(Exchange *exchange) {
    Connection *connection = exchange->connection;
    Request request = {
        .method = exchange->method,
        .path = exchange->path,
        .body = {exchange->body.data ? exchange->body.data : "", exchange->body.size},
        .started = clock_now(),
        .is_abandoned = client_has_left,
        .context = &connection->client,
    };
    if (exchange->route.computes && intake_is_routed(exchange) && !admit(exchange, request.started))
        return dispatch_refusal(exchange);
    Reply *reply = api_handle(connection->server->models.service, &request);
    exchange->compute_seconds = clock_now() - request.started - exchange->outcome.queue_seconds;
    return adopt_reply(exchange, reply);
}

static bool passes_selftest(const Service *service) {
    Reply *reply = api_handle(service, &(Request){"GET", "/health", text_of("")});
    bool has_passed = reply && reply_info(reply)->status == MHD_HTTP_OK;
    reply_free(reply);
    return has_passed;
}

static bool show_metrics(Exchange *exchange) {
    Server *server = exchange->connection->server;
    GateLoad load = gate_load(&server->gate);
    const Options *options = &server->options;
    size_t n_cached = service_prefix_bytes(server->models.service),
           n_used = server->models.budget.used;
    BatchCounts batches = service_batch_counts(server->models.service);
    const Reading readings[] = {
        {"attnd_requests_active", "Requests that hold a place.", load.n_active},
        {"attnd_requests_active_limit", "--max-concurrent.", options->max_concurrent},
        {"attnd_requests_queued", "Requests that wait for a place.", load.n_waiting},
        {"attnd_requests_queued_limit", "--max-queue.", options->max_queue},
        {"attnd_connections", "Open connections.", watchdog_count(&server->watchdog).n_open},
        {"attnd_threads", "--threads.", options->threads},
        {"attnd_batches_total", "Passes over the weights that were open to several requests.",
         batches.n_batches},
        {"attnd_batched_passes_total", "Requests' passes and decoding steps in those.",
         batches.n_passes},
        {"attnd_memory_used_bytes", "Memory that requests hold.",
         n_used - size_min(n_cached, n_used)},
        {"attnd_prefix_cache_bytes", "Memory of the budget that earlier prompts hold.", n_cached},
        {"attnd_memory_budget_bytes", "--memory-budget.", server->models.budget.limit},
        {"attnd_selftest_passed", "1 if the mask self-test passed just now, else 0.",
         passes_selftest(server->models.service)},
        {"attnd_log_lines_dropped_total", "Lines lost because the log was not read.",
         log_count_dropped(server->log)},
        {"process_resident_memory_bytes", "Resident memory.", heap_resident()},
    };
    if (!(exchange->made_text = metrics_render(server->metrics, readings, COUNT_OF(readings)))) {
        error_no_memory(&exchange->error);
        return dispatch_refusal(exchange);
    }
    exchange->outcome.status = MHD_HTTP_OK;
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    exchange->payload.ready = text_of(exchange->made_text);
    return true;
}

static bool show_asset(Exchange *exchange) {
    const char *cached = exchange->headers.if_none_match;
    bool is_cached = cached && strstr(cached, exchange->asset->hash);
    exchange->outcome.status = is_cached ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK;
    exchange->content_type = exchange->asset->content_type;
    exchange->payload.ready = exchange->asset->content; /* a 304 still gives its length */
    return true;
}

bool dispatch(Exchange *exchange) {
    if (exchange->error.kind != ERROR_NONE)
        return dispatch_refusal(exchange);
    if (exchange->handler == HANDLER_API)
        return ask_api(exchange);
    if (exchange->handler == HANDLER_PREFLIGHT) {
        exchange->outcome.status = MHD_HTTP_NO_CONTENT;
        return true;
    }
    if (!intake_is_routed(exchange)) {
        error_record(&exchange->error, ERROR_METHOD, "method_not_allowed", NULL,
                     "%s takes GET, not %.20s.", exchange->path, exchange->method);
        return dispatch_refusal(exchange);
    }
    return exchange->handler == HANDLER_METRICS ? show_metrics(exchange) : show_asset(exchange);
}
