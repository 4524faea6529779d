#include "core/train/history.h"

#include <math.h>
#include <stdio.h>

#include "core/base/size.h"

StepRecord *history_extend(Run *run, History *history, size_t count) {
    size_t n_steps = size_add(history->n_steps, count);
    if (n_steps >= history->capacity) {
        size_t capacity = size_max(size_mul(n_steps, 2), 1024);
        StepRecord *records = arena_alloc(&run->kept, capacity, sizeof *records);
        if (!records)
            return NULL;
        if (history->n_steps)
            memcpy(records, history->records, history->n_steps * sizeof *records);
        history->records = records;
        history->capacity = capacity;
    }
    history->n_steps = n_steps;
    return history->records + n_steps - count;
}

double history_mean_loss(const History *history, size_t step, size_t count) {
    count = size_min(count, step);
    double sum = 0;
    for (size_t i = step - count; i < step; i++)
        sum += history->records[i].loss;
    return sum / (double)count;
}

size_t history_best_step(const History *history) {
    size_t best = 0;
    float lowest = INFINITY;
    for (size_t i = 0; i < history->n_steps; i++) {
        if (history->records[i].validation_loss < lowest) {
            lowest = history->records[i].validation_loss;
            best = i + 1;
        }
    }
    return best;
}

Text history_to_csv(Run *run, const History *history) {
    static const char HEADER[] = "step,epoch,tokens,learning_rate,loss,gradient_norm,"
                                 "validation_loss,validation_perplexity,validation_accuracy\n";
    enum { LONGEST_ROW = 160 }; /* a step of 20 digits, and eight cells of at most 16 characters */
    char *csv = arena_alloc(&run->scratch, history->n_steps + 1, LONGEST_ROW);
    if (!csv)
        return (Text){0};
    char *at = stpcpy(csv, HEADER);
    for (size_t i = 0; i < history->n_steps; i++) {
        const StepRecord *record = &history->records[i];
        at += sprintf(at, "%zu,%.6g,%.9g,%.6g,%.6g,%.6g", i + 1, record->epoch, record->n_tokens,
                      record->learning_rate, record->loss, record->gradient_norm);
        if (isnan(record->validation_loss))
            at = stpcpy(at, ",,,\n");
        else
            at += sprintf(at, ",%.6g,%.6g,%.6g\n", record->validation_loss,
                          record->validation_perplexity, record->validation_accuracy);
    }
    return (Text){csv, (size_t)(at - csv)};
}
