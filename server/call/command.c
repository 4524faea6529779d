/*
 * `attnd call`: the server's models and its api_handle, with standard input and output in place of
 * a socket. A reply has the bytes that it would have over HTTP.
 *
 * Each line of input gets one line of output, whatever goes wrong with it, so that the two can be
 * laid side by side. A signal takes effect between lines.
 */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "api/response/document.h"
#include "server/call/meter.h"
#include "server/call/question.h"
#include "server/call/requests.h"
#include "server/cli/signals.h"
#include "server/models.h"

typedef struct {
    const Service *service;
    Question question;
    Error *error;    /* what ends the command; a request that fails does not */
    char fault[512]; /* why the first request that failed did */
    Tally tally;
    char block[256 * KIB];
} Caller;

static bool is_interrupted(void *context) {
    (void)context;
    return signals_noted();
}

static Reply *ask(const Caller *caller, Text body) {
    Request request = {caller->question.method, caller->question.path, body,
                       .is_abandoned = is_interrupted, .is_written_whole = true};
    return api_handle(caller->service, &request);
}

static bool write_out(Text bytes, Error *error) {
    if (fwrite(bytes.data, 1, bytes.size, stdout) == bytes.size && fflush(stdout) == 0)
        return true;
    return error_set(error, ERROR_UNAVAILABLE, "unwritable_file", NULL,
                     "Standard output cannot be written: %s.", strerror(errno));
}

/* `ending` is the last block of a reply. An error, or an event that is one, fits in it whole. */
static void note_failure(Caller *caller, Text ending) {
    if (caller->tally.n_failed++ > 0)
        return;
    size_t start = text_has_prefix(ending, text_of("data: ")) ? strlen("data: ") : 0;
    json_t *reply = json_loadb(ending.data + start, ending.size - start, 0, NULL);
    const char *message = "The reply says what failed.";
    json_unpack(reply, "{s:{s:s}}", "error", "message", &message);
    snprintf(caller->fault, sizeof caller->fault, "%s", message);
    json_decref(reply);
}

/* Writes a reply as it is made, and frees it. False if the command must end. */
static bool print_reply(Caller *caller, Reply *reply) {
    if (!reply)
        return error_no_memory(caller->error);
    const ReplyInfo *info = reply_info(reply);
    Text last = text_of("");
    ssize_t size;
    while ((size = reply_read(reply, caller->block, sizeof caller->block)) > 0) {
        last = (Text){caller->block, (size_t)size};
        if ((info->error_code && signals_noted()) || !write_out(last, caller->error))
            break;
    }
    bool has_failed = info->error_code || info->status != 200;
    reply_free(reply);
    if (size == 0 && has_failed)
        note_failure(caller, last);
    return size < 0 ? error_no_memory(caller->error) : size == 0;
}

static bool is_binary(const Reply *reply) {
    return reply && strcmp(reply_info(reply)->content_type, SAFETENSORS_TYPE) == 0;
}

static bool answer_one(Caller *caller) {
    Reply *reply = ask(caller, caller->question.body);
    if (is_binary(reply) && isatty(STDOUT_FILENO)) {
        reply_free(reply);
        return usage_error(caller->error, "The reply is binary. Send it to a file, as with "
                                          "> reply.safetensors.");
    }
    if (!print_reply(caller, reply))
        return error_set(caller->error, ERROR_CANCELLED, "interrupted", NULL, "Interrupted.");
    return !caller->tally.n_failed ||
           error_invalid(caller->error, "request_failed", NULL, "%s", caller->fault);
}

/* The reply, or an error in place of one that would not be a line of text. */
static Reply *ask_for_line(const Caller *caller, const Requests *requests) {
    Error refusal = {0};
    Reply *reply = NULL;
    if (requests->size > requests->max_size)
        error_record(&refusal, ERROR_LIMIT, "body_too_large", NULL,
                     "The request is %zu bytes, and the limit is %zu (--max-body).", requests->size,
                     requests->max_size);
    else if (is_binary(reply = ask(caller, (Text){requests->body, requests->size})))
        error_record(&refusal, ERROR_INVALID, "unsupported_field", "encoding",
                     "A safetensors reply is not a line of text. Use \"base64\", or give the "
                     "request as an argument.");
    else if (reply && reply_info(reply)->is_events)
        error_record(&refusal, ERROR_INVALID, "unsupported_field", "stream",
                     "A stream is not one line. Leave `stream` out, or give the request as an "
                     "argument.");
    else
        return reply;
    reply_free(reply);
    return api_refuse(&refusal);
}

static bool answer_line(Caller *caller, const Requests *requests, Meter *meter) {
    bool is_blank = requests_is_blank(requests);
    Reply *reply = is_blank ? NULL : ask_for_line(caller, requests);
    meter_make_way(meter);
    if (!(is_blank ? write_out(text_of("\n"), caller->error) : print_reply(caller, reply)))
        return false;
    caller->tally.n_requests += !is_blank;
    caller->tally.n_bytes = requests->n_bytes;
    meter_update(meter, &caller->tally);
    return true;
}

static bool answer_lines(Caller *caller, size_t max_body) {
    const Tally *tally = &caller->tally;
    if (isatty(STDIN_FILENO))
        fputs("Type a JSON request on each line. Ctrl-D ends.\n", stderr);
    Requests requests = {.max_size = max_body};
    Meter meter = meter_start();
    size_t first_failed = 0;
    const char *advice = "";
    while (requests_next(&requests, caller->error) && answer_line(caller, &requests, &meter))
        if (tally->n_failed && !first_failed) {
            first_failed = requests.line;
            advice = requests_advice(&requests);
        }
    meter_stop(&meter, tally);
    requests_free(&requests);
    if (signals_noted())
        return error_set(caller->error, ERROR_CANCELLED, "interrupted", NULL,
                         "Interrupted. Line %zu is the first without an answer.", requests.line);
    if (tally->n_failed)
        return error_invalid(caller->error, "request_failed", NULL,
                             "%zu of %s failed, first at line %zu: %s%s", tally->n_failed,
                             counted(tally->n_requests, "request").text, first_failed,
                             caller->fault, advice);
    return caller->error->kind == ERROR_NONE;
}

bool command_call(const Options *given, Error *error) {
    Options options = *given;
    options.serves_weights = true; /* whoever can load the files can read them */
    Machine machine = machine_measure();
    sizing_choose_counts(&options, &machine);
    Arena arena = {.error = error};
    Caller *caller = ARENA_NEW(&arena, Caller, 1);
    Models models = {0};
    signals_abort(); /* until there is a line to finish */
    bool ok = caller &&
              question_read(options.operands[0], options.operands[1], &arena, &caller->question) &&
              models_open(&models, &options, &machine, error);
    if (ok) {
        caller->service = models.service;
        caller->error = error;
        signals_note();
        signal(SIGPIPE, SIG_DFL); /* as any filter does, it ends quietly when its reader has */
        ok = caller->question.body.data ? answer_one(caller)
                                        : answer_lines(caller, options.limits.max_body);
    }
    models_close(&models);
    arena_free(&arena);
    return ok;
}
