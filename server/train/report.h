/* What a run tells the user, on standard error: a bar on a terminal, plain lines in a log. */
#pragma once

#include "core/train/loop.h"

/* The data, the vocabulary and the model, every pair that was skipped, and what looks wrong. */
void report_plan(Run *run, const Trainer *trainer, const Vocabularies *vocabularies);

typedef struct {
    double shown_at;
    double validation_loss; /* the latest, or NaN */
    bool is_terminal, is_line_open;
} Report;

Report report_start(const History *history);
void report_step(Report *report, const Standing *standing);

/* Ends the bar's line, so that a message can follow. */
void report_stop(Report *report);

void report_verdict(const Verdict *verdict, const History *history);
