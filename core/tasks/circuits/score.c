#include "core/tasks/circuits/score.h"

#include "core/base/size.h"
#include "core/ops/tape.h"
#include "core/tasks/head_results.h"
#include "core/tasks/pooling.h"

/* Rows whose logits exist at once. */
enum { CHUNK_ROWS = 132 };

Aim *score_aim(Run *run, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    const Scoring *scoring = forward->scoring;
    const Batch *batch = &forward_last_side(forward)->batch;
    const size_t *picked = arch->head.kind == HEAD_SEQUENCE
                               ? pooling_pick(run, arch, &forward->sides[0].batch, batch)
                               : NULL;
    Aim *aims = ARENA_NEW(&run->kept, Aim, batch->layout.n_sequences);
    for (size_t b = 0; aims && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        Indices position = {&(int64_t){scoring_item(scoring->positions, b, -1)}, 1};
        aims[b] = (Aim){
            picked ? picked[b] - sequence->first : positions_at(position, 0, sequence),
            (int32_t)scoring_item(scoring->ids, b, arch->head.kind == HEAD_SPAN ? 0 : NO_ID),
            (int32_t)scoring_item(scoring->versus, b, NO_ID),
        };
    }
    return aims;
}

/* The real position at which a span head's output `id` is largest. */
static size_t best_position(const Batch *batch, const Sequence *sequence, View logits, size_t id) {
    size_t best = sequence->first;
    for (size_t token = best; token < sequence->first + sequence->length; token++)
        if (batch_is_real(batch, token) &&
            (!batch_is_real(batch, best) ||
             view_row(logits, token)[id] > view_row(logits, best)[id]))
            best = token;
    return best - sequence->first;
}

/* What the head reads of each sequence, (sequences, D). */
static View gather_inputs(Run *run, const Forward *forward, const Aim *aims, const Batch *batch,
                          View output) {
    size_t *tokens = ARENA_NEW(&run->scratch, size_t, batch->layout.n_sequences);
    for (size_t b = 0; tokens && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        tokens[b] = sequence->first + aims[sequence->row].position - sequence->n_past;
    }
    return readout_gather(run, &forward->model->arch, batch, output, tokens);
}

void score_complete_aims(Run *run, const Forward *forward, View output, Aim *aims) {
    const Model *model = forward->model;
    const Batch *batch = &forward_last_side(forward)->batch;
    size_t n_rows = batch->layout.n_sequences;
    if (model->arch.head.kind == HEAD_SPAN && !forward->scoring->positions.count) {
        View logits = transformer_logits(run, model, output, ALL_OUTPUTS);
        for (size_t b = 0; b < n_rows && run_ok(run); b++)
            aims[b].position =
                best_position(batch, &batch->layout.sequences[b], logits, (size_t)aims[b].id);
    }
    if (!run_ok(run) || aims[0].id != NO_ID)
        return;
    Prediction *best = ARENA_NEW(&run->scratch, Prediction, n_rows);
    size_t *lines = ARENA_NEW(&run->scratch, size_t, n_rows);
    for (size_t b = 0; lines && b < n_rows; b++)
        lines[b] = b;
    readout_run(run, model, gather_inputs(run, forward, aims, batch, output),
                &(Readout){lines, n_rows, .predictions = best, .top_k = 1});
    for (size_t b = 0; b < n_rows && run_ok(run); b++)
        aims[b].id = best[b].id;
}

/* Some sequences, and the logits that they need. */
typedef struct {
    Aim columns[CHUNK_ROWS]; /* each one's aim, with columns of `logits` for ids */
    int32_t ids[2 * CHUNK_ROWS];
    size_t n_ids;
    bool is_normalised; /* all logits are there, and the score is a log-probability */
    View logits, d_logits;
    const float *seeds;
    float *scores;
} Chunk;

/* Lists an id once, and returns its column. */
static int32_t column_for(Chunk *chunk, int32_t id) {
    if (chunk->is_normalised || id == NO_ID)
        return id;
    size_t column = 0;
    while (column < chunk->n_ids && chunk->ids[column] != id)
        column++;
    chunk->ids[column] = id;
    chunk->n_ids = size_max(chunk->n_ids, column + 1);
    return (int32_t)column;
}

static void score_row(void *context, size_t i) {
    const Chunk *chunk = context;
    Aim aim = chunk->columns[i];
    size_t n = chunk->logits.n_cols;
    const float *logits = view_row(chunk->logits, i);
    float subtracted = chunk->is_normalised  ? kernels.log_sum_exp(logits, n)
                       : aim.versus != NO_ID ? logits[aim.versus]
                                             : 0;
    chunk->scores[i] = logits[aim.id] - subtracted;
    if (!chunk->d_logits.data)
        return;
    float *gradient = view_row(chunk->d_logits, i), seed = chunk->seeds ? chunk->seeds[i] : 1;
    if (chunk->is_normalised) {
        kernels.exp(logits, subtracted, gradient, n);
        kernels.scale(gradient, -seed, gradient, n);
    } else if (aim.versus != NO_ID) {
        gradient[aim.versus] = -seed;
    }
    gradient[aim.id] += seed;
}

static void score_chunk(Run *run, const Model *model, View x, Chunk *chunk) {
    enum { COST_PER_LOGIT = 40 };
    ArenaMark scratch = arena_mark(&run->scratch);
    TapeMark mark = tape_mark(run);
    Ids outputs = chunk->is_normalised ? ALL_OUTPUTS : (Ids){chunk->ids, chunk->n_ids};
    chunk->logits = transformer_logits(run, model, x, outputs);
    chunk->d_logits = tape_gradient(run, chunk->logits);
    op_each_row(run, x.n_rows, chunk->logits.n_cols * COST_PER_LOGIT, score_row, chunk);
    if (run->tape)
        tape_backward(run, mark);
    arena_release(&run->scratch, scratch);
}

void score_read(Run *run, const Forward *forward, const Aim *aims, Scored scored, float *scores) {
    const Scoring *scoring = forward->scoring;
    const Layout *layout = &scored.batch->layout;
    if (!run_ok(run))
        return;
    View inputs = gather_inputs(run, forward, aims, scored.batch, scored.output);
    for (size_t first = 0; first < layout->n_sequences && run_ok(run); first += CHUNK_ROWS) {
        /* In a difference, the normalisers cancel. */
        Chunk chunk = {.is_normalised = scoring->is_logprob && !scoring->versus.count,
                       .seeds = scored.seeds ? scored.seeds + first : NULL};
        chunk.scores = scores + first;
        size_t count = size_min(CHUNK_ROWS, layout->n_sequences - first);
        for (size_t i = 0; i < count; i++) {
            const Aim *aim = &aims[layout->sequences[first + i].row];
            chunk.columns[i].id = column_for(&chunk, aim->id);
            chunk.columns[i].versus = column_for(&chunk, aim->versus);
        }
        score_chunk(run, forward->model, view_rows(inputs, first, count), &chunk);
    }
}
