#include "server/telemetry/metrics.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "server/cli/options.h"

static const double BOUNDS[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                0.5,   1,      2.5,   5,    10,    30,   60};

typedef struct {
    size_t counts[COUNT_OF(BOUNDS) + 1]; /* of each bucket alone; the last has no bound */
    double sum;
} Histogram;

/* Each table fills from its start, in order of first sight, and has more rows than can occur. */
typedef struct {
    int status;
    size_t count;
} StatusRow;

typedef struct {
    const char *route;
    StatusRow statuses[20];
    Histogram duration;
} RouteRow;

typedef struct {
    const char *model;
    size_t n_input, n_cached, n_generated;
} ModelRow;

typedef struct {
    RouteRow routes[40];
    ModelRow models[STRING_LIST_CAPACITY + 3]; /* with tiny, dates and config */
    Histogram queue_wait;
    size_t n_received, n_sent;
} Counts;

struct Metrics {
    time_t started;
    pthread_mutex_t lock;
    Counts counts;
};

Metrics *metrics_create(void) {
    Metrics *metrics = calloc(1, sizeof *metrics);
    if (metrics) {
        metrics->started = time(NULL);
        pthread_mutex_init(&metrics->lock, NULL);
    }
    return metrics;
}

void metrics_free(Metrics *metrics) {
    free(metrics);
}

static void observe(Histogram *histogram, double value) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(BOUNDS) && value > BOUNDS[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

/* Whether a row is the one for `wanted`. An empty row becomes it. */
static bool claim(const char **label, const char *wanted) {
    if (!*label)
        *label = wanted;
    return strcmp(*label, wanted) == 0;
}

static void count_request(RouteRow *row, const Outcome *outcome) {
    observe(&row->duration, outcome->seconds);
    for (StatusRow *at = row->statuses; at < row->statuses + COUNT_OF(row->statuses); at++) {
        if (at->count == 0 || at->status == outcome->status) {
            *at = (StatusRow){outcome->status, at->count + 1};
            return;
        }
    }
}

void metrics_record(Metrics *metrics, const Outcome *outcome) {
    Counts *counts = &metrics->counts;
    pthread_mutex_lock(&metrics->lock);
    for (size_t i = 0; i < COUNT_OF(counts->routes); i++) {
        if (claim(&counts->routes[i].route, outcome->route)) {
            count_request(&counts->routes[i], outcome);
            break;
        }
    }
    for (size_t i = 0; outcome->model && i < COUNT_OF(counts->models); i++) {
        if (claim(&counts->models[i].model, outcome->model)) {
            counts->models[i].n_input += outcome->n_input_tokens;
            counts->models[i].n_cached += outcome->n_cached_tokens;
            counts->models[i].n_generated += outcome->n_generated_tokens;
            break;
        }
    }
    if (outcome->has_queued)
        observe(&counts->queue_wait, outcome->queue_seconds);
    counts->n_received += outcome->n_received;
    counts->n_sent += outcome->n_sent;
    pthread_mutex_unlock(&metrics->lock);
}

static void print_heading(FILE *out, const char *name, const char *help) {
    const char *type = text_ends_with(name, "_total")              ? "counter"
                       : text_ends_with(name, "_duration_seconds") ? "histogram"
                                                                   : "gauge";
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_sample(FILE *out, const char *name, const char *help, double value) {
    print_heading(out, name, help);
    fprintf(out, "%s %.15g\n", name, value);
}

/* `label` is as in `route="/health"`, or empty. */
static void print_histogram(FILE *out, const char *name, const char *label,
                            const Histogram *histogram) {
    const char *comma = *label ? "," : "", *open = *label ? "{" : "", *close = *label ? "}" : "";
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(BOUNDS); i++) {
        count += histogram->counts[i];
        fprintf(out, "%s_bucket{%s%sle=\"%g\"} %zu\n", name, label, comma, BOUNDS[i], count);
    }
    count += histogram->counts[COUNT_OF(BOUNDS)];
    fprintf(out, "%s_bucket{%s%sle=\"+Inf\"} %zu\n", name, label, comma, count);
    fprintf(out, "%s_sum%s%s%s %.6f\n", name, open, label, close, histogram->sum);
    fprintf(out, "%s_count%s%s%s %zu\n", name, open, label, close, count);
}

static void print_requests(FILE *out, const Counts *counts) {
    const RouteRow *end = counts->routes + COUNT_OF(counts->routes);
    const char *name = "attnd_requests_total";
    print_heading(out, name, "Requests that have ended.");
    for (const RouteRow *row = counts->routes; row < end && row->route; row++)
        for (size_t i = 0; i < COUNT_OF(row->statuses) && row->statuses[i].count > 0; i++)
            fprintf(out, "%s{route=\"%s\",status=\"%d\"} %zu\n", name, row->route,
                    row->statuses[i].status, row->statuses[i].count);

    name = "attnd_request_duration_seconds";
    print_heading(out, name, "Time from a request's first line to its reply's last byte.");
    for (const RouteRow *row = counts->routes; row < end && row->route; row++) {
        char label[128];
        snprintf(label, sizeof label, "route=\"%s\"", row->route);
        print_histogram(out, name, label, &row->duration);
    }

    name = "attnd_queue_duration_seconds";
    print_heading(out, name, "Time that requests that compute waited for a place.");
    print_histogram(out, name, "", &counts->queue_wait);
}

static void print_label_value(FILE *out, const char *value) {
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            fputc('\\', out);
        fputc(*value == '\n' ? 'n' : *value, out);
    }
}

static void print_tokens(FILE *out, const Counts *counts) {
    const char *name = "attnd_tokens_total";
    print_heading(out, name, "Tokens read and generated.");
    for (size_t i = 0; i < COUNT_OF(counts->models) && counts->models[i].model; i++) {
        const ModelRow *row = &counts->models[i];
        for (int is_generated = 0; is_generated <= 1; is_generated++) {
            fprintf(out, "%s{kind=\"%s\",model=\"", name, is_generated ? "generated" : "input");
            print_label_value(out, row->model);
            fprintf(out, "\"} %zu\n", is_generated ? row->n_generated : row->n_input);
        }
    }
}

static void print_cached_tokens(FILE *out, const Counts *counts) {
    const char *name = "attnd_cached_tokens_total";
    print_heading(out, name, "Of the tokens read, those that the prefix cache had.");
    for (size_t i = 0; i < COUNT_OF(counts->models) && counts->models[i].model; i++) {
        fprintf(out, "%s{model=\"", name);
        print_label_value(out, counts->models[i].model);
        fprintf(out, "\"} %zu\n", counts->models[i].n_cached);
    }
}

static void print_process(FILE *out, time_t started) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    print_sample(out, "process_cpu_seconds_total", "User and system processor time.",
                 (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                     (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6);
    print_sample(out, "process_start_time_seconds", "Unix time of the start.", (double)started);
    print_heading(out, "attnd_build_info", "The version and the kernels in use.");
    fprintf(out, "attnd_build_info{kernels=\"%s\",version=\"" ATTND_VERSION "\"} 1\n",
            kernels.name);
}

char *metrics_render(Metrics *metrics, const Reading *readings, size_t n_readings) {
    pthread_mutex_lock(&metrics->lock);
    Counts counts = metrics->counts;
    pthread_mutex_unlock(&metrics->lock);

    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    print_requests(out, &counts);
    print_tokens(out, &counts);
    print_cached_tokens(out, &counts);
    print_sample(out, "attnd_received_bytes_total", "Bytes of requests' bodies.",
                 (double)counts.n_received);
    print_sample(out, "attnd_sent_bytes_total", "Bytes of replies' bodies.", (double)counts.n_sent);
    for (size_t i = 0; i < n_readings; i++)
        print_sample(out, readings[i].name, readings[i].help, (double)readings[i].value);
    print_process(out, metrics->started);
    bool has_failed = ferror(out);
    if (fclose(out) == 0 && !has_failed)
        return text;
    free(text);
    return NULL;
}
