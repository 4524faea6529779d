#include "server/telemetry/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/io/output.h"
#include "server/telemetry/numeral.h"

enum { BATCH_SIZE = 1 << 20, GATHER_MICROSECONDS = 10000, CLOSE_PATIENCE_SECONDS = 2 };

typedef struct {
    size_t size;
    char text[BATCH_SIZE];
} Batch;

struct Log {
    int output;
    LogFormat format;
    pthread_t writer;
    atomic_size_t n_dropped;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool is_closing;
    Batch *filling; /* the other is the writer's */
    Batch batches[2];
};

static void *write_batches(void *argument) {
    Log *log = argument;
    for (;;) {
        pthread_mutex_lock(&log->lock);
        while (log->filling->size == 0 && !log->is_closing)
            pthread_cond_wait(&log->changed, &log->lock);
        Batch *batch = log->filling;
        log->filling = &log->batches[batch == log->batches];
        bool is_last = log->is_closing;
        pthread_mutex_unlock(&log->lock);

        output_write(log->output, (Text){batch->text, batch->size});
        batch->size = 0;
        if (is_last)
            return NULL;
        usleep(GATHER_MICROSECONDS);
    }
}

Log *log_open(int output, LogFormat format, Error *error) {
    Log *log = calloc(1, sizeof *log);
    if (log) {
        log->output = output;
        log->format = format;
        log->filling = log->batches;
        pthread_mutex_init(&log->lock, NULL);
        pthread_cond_init(&log->changed, NULL);
        if (pthread_create(&log->writer, NULL, write_batches, log) == 0)
            return log;
    }
    free(log);
    error_no_memory(error);
    return NULL;
}

void log_close(Log *log) {
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    log->is_closing = true;
    pthread_cond_signal(&log->changed);
    pthread_mutex_unlock(&log->lock);

    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += CLOSE_PATIENCE_SECONDS;
    if (pthread_timedjoin_np(log->writer, NULL, &until) == 0)
        free(log);
    else
        pthread_detach(log->writer); /* it keeps the memory until the process ends */
}

/* Room for every field at its longest, with each character escaped. */
enum { LONGEST_VALUE = 128, LINE_SIZE = 512 + 7 * 2 * LONGEST_VALUE };

typedef struct {
    bool is_json;
    char *end;
} Line;

static void put(Line *line, const char *text) {
    while (*text) /* for a few characters, quicker than a call to the C library */
        *line->end++ = *text++;
}

static void put_name(Line *line, const char *name) {
    put(line, line->is_json ? ",\"" : " ");
    put(line, name);
    put(line, line->is_json ? "\":" : "=");
}

/* Leaves the field out if `value` is NULL. It is valid UTF-8, and stays one line. */
static void put_text(Line *line, const char *name, const char *value) {
    if (!value)
        return;
    const char *quote = line->is_json || strpbrk(value, " =\"\\") ? "\"" : "";
    put_name(line, name);
    put(line, quote);
    size_t size = strnlen(value, LONGEST_VALUE);
    while (size > 0 && (value[size] & 0xC0) == 0x80) /* cut between characters */
        size--;
    for (size_t i = 0; i < size; i++) {
        if (value[i] == '"' || value[i] == '\\')
            put(line, "\\");
        *line->end++ = (unsigned char)value[i] >= ' ' ? value[i] : '?';
    }
    put(line, quote);
}

static void put_count(Line *line, const char *name, size_t count) {
    put_name(line, name);
    line->end = numeral_write(line->end, count, 10, 1);
}

static void put_milliseconds(Line *line, const char *name, double seconds) {
    put_name(line, name);
    line->end = numeral_write_milliseconds(line->end, seconds);
}

/* Cached, since gmtime_r takes a lock that all threads share. */
static const char *spell_second(time_t second) {
    static _Thread_local time_t spelt = -1;
    static _Thread_local char text[32];
    if (second != spelt)
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.", gmtime_r(&second, &(struct tm){0}));
    spelt = second;
    return text;
}

static void put_time(Line *line) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    put(line, line->is_json ? "{\"time\":\"" : "");
    put(line, spell_second(now.tv_sec));
    line->end = numeral_write(line->end, (uint64_t)now.tv_nsec / 1000000, 10, 3);
    put(line, line->is_json ? "Z\"" : "Z");
}

static void format(Line *line, const Outcome *outcome) {
    put_time(line);
    put_text(line, "method", outcome->method);
    put_text(line, "route", outcome->route);
    put_count(line, "status", (size_t)outcome->status);
    put_text(line, "error", outcome->error_code);
    put_milliseconds(line, "ms", outcome->seconds);
    put_milliseconds(line, "queue_ms", outcome->queue_seconds);
    put_text(line, "model", outcome->model);
    if (outcome->n_input_tokens > 0)
        put_count(line, "tokens", outcome->n_input_tokens);
    if (outcome->n_cached_tokens > 0)
        put_count(line, "cached", outcome->n_cached_tokens);
    if (outcome->n_generated_tokens > 0)
        put_count(line, "generated", outcome->n_generated_tokens);
    put_count(line, "received", outcome->n_received);
    put_count(line, "sent", outcome->n_sent);
    put_text(line, "client", outcome->client);
    put_text(line, "id", outcome->id);
    put(line, line->is_json ? "}\n" : "\n");
}

void log_request(Log *log, const Outcome *outcome) {
    if (log->format == LOG_NONE)
        return;
    char text[LINE_SIZE];
    Line line = {log->format == LOG_JSON, text};
    format(&line, outcome);
    size_t size = (size_t)(line.end - text);

    pthread_mutex_lock(&log->lock);
    Batch *batch = log->filling;
    if (batch->size + size > sizeof batch->text) {
        log->n_dropped++;
    } else {
        memcpy(batch->text + batch->size, text, size);
        batch->size += size;
        pthread_cond_signal(&log->changed);
    }
    pthread_mutex_unlock(&log->lock);
}

size_t log_count_dropped(const Log *log) {
    return log->n_dropped;
}
