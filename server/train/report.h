/*
 * What a run tells the user, on standard error: first the plan, with all that was skipped or looks
 * wrong, then its progress. That is a bar on a terminal, and plain lines in a log.
 */
#pragma once

#include "core/train/loop.h"

/* The data, the vocabulary and the model, every pair that was skipped, and what looks wrong. */
void report_plan(Run *run, const Trainer *trainer, const Corpora *corpora,
                 const Vocabularies *vocabularies);

/* Where a resumed run stands, and whether its new limits undo its cooldown. */
void report_resumption(const Loop *loop);

typedef struct {
    double shown_at;
    double validation_loss; /* the latest, or NaN */
    bool is_terminal, is_line_open;
} Report;

Report report_start(const History *history);
void report_step(Report *report, const LoopProgress *progress);

/* Ends the bar's line, so that a message can follow. */
void report_stop(const Report *report);

void report_selection(const Selection *selection, const History *history);
