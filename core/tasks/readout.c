/*
 * Running the head, and reading logits, predictions, log-probabilities and the loss from it. With a
 * large vocabulary the logits of a whole batch would outweigh all else, so the head sees only the
 * rows that are needed, a few at a time.
 */
#include "core/tasks/head_results.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/arrange.h"
#include "core/ops/mean.h"
#include "core/ops/rank.h"

/* Enough rows that the head's weights, read once for each chunk, are not what takes the time. */
enum { CHUNK_ROWS = 132 };
enum { COST_PER_LOGIT = 100, COST_PER_SCANNED = 30 };
/* Past this, ranking one row would outlast many turns, and a task of the pool cannot be stopped. */
enum { MOST_COST_OF_TASK = 200 * 1000 * 1000 };

typedef struct {
    Run *run; /* if rows are read on its own thread, else NULL */
    const Arch *arch;
    Readout *readout;
    size_t *first_line; /* for each row of x, a line that shows it, or READOUT_NONE */
    size_t *next_line;  /* for each line, another of the same row */
    const size_t *rows; /* of this chunk */
    View logits;
    double losses[CHUNK_ROWS];
    bool is_finite[CHUNK_ROWS];
    float *best; /* top_k for each worker */
    int32_t *best_ids;
} Job;

static void predict(const Job *job, const float *logits, size_t worker, Prediction *out) {
    size_t n = job->logits.n_cols, k = job->readout->top_k;
    float *best = job->best + worker * k;
    int32_t *ids = job->best_ids + worker * k;
    if (!rank_top_k_in_turns(job->run, logits, n, k, best, ids))
        return;
    double total = kernels.log_sum_exp(logits, n);
    for (size_t i = 0; i < k; i++) {
        double p =
            job->arch->head.is_multi_label ? 1 / (1 + exp(-(double)best[i])) : exp(best[i] - total);
        out[i] = (Prediction){ids[i], (float)p};
    }
}

static void rank_chosen(const Job *job, const float *logits, size_t line) {
    const Readout *readout = job->readout;
    for (size_t i = 0; i < readout->n_logit_ids && (!job->run || run_continue(job->run)); i++) {
        float own = logits[readout->logit_ids[i]];
        int32_t n_higher = 0;
        for (size_t id = 0; id < job->logits.n_cols; id++)
            n_higher += logits[id] > own;
        readout->logits[line * readout->n_logit_ids + i] = own;
        readout->ranks[line * readout->n_logit_ids + i] = n_higher;
    }
}

static bool wants_all_logits(const Readout *readout) {
    return readout->logits && !readout->logit_ids;
}

static void read_row(void *context, size_t i, size_t worker) {
    Job *job = context;
    const Readout *readout = job->readout;
    const float *logits = view_row(job->logits, i);
    size_t row = job->rows[i], n = job->logits.n_cols;
    job->is_finite[i] = kernels.all_finite(logits, n);
    job->losses[i] = 0;
    for (size_t line = job->first_line[row]; line != READOUT_NONE; line = job->next_line[line]) {
        if (wants_all_logits(readout))
            memcpy(readout->logits + line * n, logits, n * sizeof *logits);
        if (readout->predictions)
            predict(job, logits, worker, readout->predictions + line * readout->top_k);
        if (readout->ranks)
            rank_chosen(job, logits, line);
    }
    if (readout->labels && readout->labels[row] >= 0) {
        LabelScore score =
            rank_score_label(logits, n, (size_t)readout->labels[row], readout->label_smoothing);
        readout->log_probabilities[row] = score.log_probability;
        job->losses[i] = score.loss;
    }
}

/* Links each row to its lines, and lists the rows that need all their logits. */
static size_t list_rows(Job *job, size_t n_rows, size_t *rows) {
    Readout *readout = job->readout;
    for (size_t row = 0; row < n_rows; row++)
        job->first_line[row] = READOUT_NONE;
    for (size_t line = 0; line < readout->n_shown; line++) {
        size_t row = readout->shown[line];
        if (row != READOUT_NONE && (readout->predictions || wants_all_logits(readout))) {
            job->next_line[line] = job->first_line[row];
            job->first_line[row] = line;
        }
        for (size_t i = 0; row == READOUT_NONE && readout->predictions && i < readout->top_k; i++)
            readout->predictions[line * readout->top_k + i] = (Prediction){-1, 0};
        for (size_t i = 0; row == READOUT_NONE && readout->ranks && i < readout->n_logit_ids; i++)
            readout->ranks[line * readout->n_logit_ids + i] = -1;
    }
    size_t n_needed = 0;
    for (size_t row = 0; row < n_rows; row++) {
        bool is_scored = readout->labels && readout->labels[row] >= 0;
        readout->n_scored += is_scored;
        if (is_scored || job->first_line[row] != READOUT_NONE)
            rows[n_needed++] = row;
    }
    return n_needed;
}

static void read_chunk(Run *run, const Model *model, View x, Job *job, size_t n_rows) {
    ArenaMark mark = arena_mark(&run->scratch);
    job->logits = transformer_logits(run, model, op_gather(run, x, job->rows, n_rows), ALL_OUTPUTS);
    size_t n_ranked = job->readout->predictions ? job->readout->top_k : 0;
    size_t n_scans = job->readout->ranks ? job->readout->n_logit_ids : 0;
    size_t cost =
        job->logits.n_cols * (COST_PER_LOGIT + n_scans * COST_PER_SCANNED) + n_ranked * RANK_COST;
    job->run = cost > MOST_COST_OF_TASK ? run : NULL;
    for (size_t i = 0; job->run && i < n_rows && run_continue(run); i++)
        read_row(job, i, 0);
    if (!job->run)
        op_parallel(run, n_rows, cost, read_row, job);
    for (size_t i = 0; i < n_rows && run_ok(run); i++) {
        job->readout->loss += job->losses[i];
        if (!job->is_finite[i])
            results_refuse_overflow(run, "logits");
    }
    arena_release(&run->scratch, mark);
}

static void read_chosen_logits(Run *run, const Model *model, View x, const Readout *readout) {
    size_t *rows = ARENA_NEW(&run->scratch, size_t, readout->n_shown), n_rows = 0;
    for (size_t line = 0; rows && line < readout->n_shown; line++)
        if (readout->shown[line] != READOUT_NONE)
            rows[n_rows++] = readout->shown[line];
    size_t n = readout->n_logit_ids;
    /* In chunks, since an adaptive softmax needs all of a row's logits for any one. */
    for (size_t first = 0, line = 0; first < n_rows && run_ok(run); first += CHUNK_ROWS) {
        ArenaMark mark = arena_mark(&run->scratch);
        View chunk = op_gather(run, x, rows + first, size_min(CHUNK_ROWS, n_rows - first));
        View logits = transformer_logits(run, model, chunk, (Ids){readout->logit_ids, n});
        for (size_t i = 0; run_ok(run) && i < logits.n_rows; line++)
            if (readout->shown[line] != READOUT_NONE)
                memcpy(readout->logits + line * n, view_row(logits, i++), n * sizeof(float));
        arena_release(&run->scratch, mark);
    }
}

void readout_run(Run *run, const Model *model, View x, Readout *readout) {
    ArenaMark mark = arena_mark(&run->scratch);
    size_t n_best = readout->predictions ? pool_width(run->options.pool) * readout->top_k : 0;
    Job job = {.arch = &model->arch, .readout = readout};
    job.first_line = ARENA_NEW(&run->scratch, size_t, x.n_rows);
    job.next_line = ARENA_NEW(&run->scratch, size_t, readout->n_shown);
    job.best = ARENA_NEW(&run->scratch, float, n_best);
    job.best_ids = ARENA_NEW(&run->scratch, int32_t, n_best);
    size_t *rows = ARENA_NEW(&run->scratch, size_t, x.n_rows);
    if (run_ok(run)) {
        size_t n_rows = list_rows(&job, x.n_rows, rows);
        for (size_t first = 0; first < n_rows && run_ok(run); first += CHUNK_ROWS) {
            job.rows = rows + first;
            read_chunk(run, model, x, &job, size_min(CHUNK_ROWS, n_rows - first));
        }
        if (readout->logits && readout->logit_ids && !readout->ranks)
            read_chosen_logits(run, model, x, readout);
    }
    arena_release(&run->scratch, mark);
}

View readout_gather(Run *run, const Arch *arch, const Batch *batch, View output,
                    const size_t *rows) {
    if (arch->head.kind == HEAD_SEQUENCE && arch->head.pick == PICK_MEAN)
        return op_mean(run, output, &batch->layout, batch->is_padding);
    return op_gather(run, output, rows, batch->layout.n_sequences);
}
