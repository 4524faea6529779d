#include "core/train/trainer.h"

#include <assert.h>
#include <math.h>

#include "core/base/size.h"

/* The model, its values, their gradients, Adam's two moments, the best values, and the ring. */
static bool expect_memory(Run *run, const Trainer *trainer) {
    size_t n_values = params_count(&trainer->design->arch);
    size_t n_bytes = size_mul(n_values, (6 + trainer->recipe->n_averaged) * sizeof(float));
    return n_bytes <= run->budget.limit ||
           run_invalid(run, "model_too_large", NULL,
                       "Training %.3g parameters takes %.1f GiB, and there are %.1f GiB of memory. "
                       "Choose a smaller model with --config.",
                       (double)n_values, (double)n_bytes / (double)GIB,
                       (double)run->budget.limit / (double)GIB);
}

bool trainer_create(Run *run, Trainer *trainer) {
    const Recipe *recipe = trainer->recipe;
    uint32_t seed = (uint32_t)recipe->seed;
    trainer->epoch_arena = (Arena){.budget = &run->budget, .error = &run->error};
    trainer->model.arch = trainer->design->arch;
    if (!expect_memory(run, trainer) ||
        !torch_build(run, &run->kept, &trainer->model, seed, NULL, 0) ||
        !trainable_create(run, &trainer->model, &trainer->trainable))
        return false;
    trainable_initialize(run, &trainer->trainable, seed);
    size_t n_values = trainer->trainable.n_values;
    trainer->adam = (Adam){.beta1 = recipe->beta1,
                           .beta2 = recipe->beta2,
                           .epsilon = recipe->epsilon,
                           .weight_decay = recipe->weight_decay,
                           .clip_norm = recipe->clip_norm,
                           .means = ARENA_NEW(&run->kept, float, n_values),
                           .squares = ARENA_NEW(&run->kept, float, n_values)};
    trainer->best = ARENA_NEW(&run->kept, float, n_values);
    trainer->recent = ARENA_NEW(&run->kept, float, size_mul(recipe->n_averaged, n_values));
    return run_ok(run);
}

void trainer_free(Trainer *trainer) {
    arena_free(&trainer->epoch_arena);
}

static bool refuse_divergence(Run *run, size_t step) {
    return run_invalid(
        run, "diverged", NULL,
        "Training diverged at step %zu: the loss or its gradient is no longer "
        "finite. Start again with --overwrite, and a lower --learning-rate or a longer "
        "--warmup.",
        step);
}

/* Where the ring keeps the values of checkpoint number `index`, which is step / spacing. */
static float *recent_values(const Trainer *trainer, size_t index) {
    return trainer->recent + index % trainer->recipe->n_averaged * trainer->trainable.n_values;
}

static void copy_values(const Trainer *trainer, float *to) {
    memcpy(to, trainer->trainable.values, trainer->trainable.n_values * sizeof *to);
}

static Objective take_batch(Trainer *trainer) {
    const Recipe *recipe = trainer->recipe;
    Epoch *epoch = &trainer->epoch;
    while (trainer->n_batches >= epoch->n_batches) {
        if (epoch->n_batches) {
            trainer->n_epochs++;
            trainer->n_batches = 0;
        }
        arena_free(&trainer->epoch_arena);
        *epoch = batches_plan(&trainer->epoch_arena, &trainer->splits->training,
                              recipe->batch_tokens, (uint32_t)recipe->seed, trainer->n_epochs);
        if (trainer->epoch_arena.error->kind != ERROR_NONE)
            return (Objective){0};
    }
    Span batch = epoch->batches[trainer->n_batches++];
    return (Objective){.examples = epoch->examples + batch.first,
                       .n_examples = batch.count,
                       .label_smoothing = recipe->label_smoothing,
                       .dropout = recipe->dropout,
                       .seed = (uint64_t)recipe->seed << 32 ^ trainer->history.n_steps};
}

static size_t count_tokens(const Objective *objective) {
    size_t n_tokens = 0;
    for (size_t i = 0; i < objective->n_examples; i++)
        n_tokens += objective->examples[i].source.count + objective->examples[i].target.count;
    return n_tokens;
}

bool trainer_step(Run *run, Trainer *trainer, double rate) {
    size_t step = trainer->history.n_steps + 1;
    Objective objective = take_batch(trainer);
    if (!run_ok(run))
        return false;
    Score score = objective_differentiate(run, &trainer->trainable, &objective);
    double length = adam_step(run, &trainer->adam, &trainer->trainable, rate);
    if (!isfinite(score.loss) || !isfinite(length))
        return refuse_divergence(run, step);
    StepRecord *record = history_extend(run, &trainer->history, 1);
    if (!record || !run_ok(run))
        return false;
    double share = (double)trainer->n_batches / (double)trainer->epoch.n_batches;
    *record = (StepRecord){.epoch = (float)((double)trainer->n_epochs + share),
                           .n_tokens = (float)count_tokens(&objective),
                           .learning_rate = (float)rate,
                           .loss = (float)score.loss,
                           .gradient_norm = (float)length,
                           .validation_loss = NAN,
                           .validation_perplexity = NAN,
                           .validation_accuracy = NAN};
    if (step % trainer->recipe->checkpoint_every == 0)
        copy_values(trainer, recent_values(trainer, step / trainer->recipe->checkpoint_every));
    return true;
}

bool trainer_check_values(Run *run, const Trainer *trainer) {
    return kernels.all_finite(trainer->trainable.values, trainer->trainable.n_values) ||
           refuse_divergence(run, trainer->history.n_steps);
}

/* Of the values that were published last, over all the validation examples. */
static Score score_validation(Run *run, const Trainer *trainer) {
    ArenaMark mark = arena_mark(&run->scratch);
    Epoch epoch = batches_plan(&run->scratch, &trainer->splits->validation,
                               trainer->recipe->batch_tokens, 0, 0);
    Score total = {0};
    for (size_t i = 0; run_ok(run) && i < epoch.n_batches; i++) {
        Objective objective = {.examples = epoch.examples + epoch.batches[i].first,
                               .n_examples = epoch.batches[i].count,
                               .label_smoothing = trainer->recipe->label_smoothing};
        Score score = objective_score(run, &trainer->model, &objective);
        total.loss += score.loss * (double)score.n_labels;
        total.cross_entropy += score.cross_entropy * (double)score.n_labels;
        total.n_labels += score.n_labels;
        total.n_correct += score.n_correct;
    }
    arena_release(&run->scratch, mark);
    total.loss /= (double)total.n_labels;
    total.cross_entropy /= (double)total.n_labels;
    return total;
}

bool trainer_validate(Run *run, Trainer *trainer) {
    History *history = &trainer->history;
    assert(history->n_steps > 0);
    Score score = score_validation(run, trainer);
    if (!run_ok(run) || !isfinite(score.loss))
        return refuse_divergence(run, history->n_steps);
    StepRecord *record = &history->records[history->n_steps - 1];
    record->validation_loss = (float)score.loss;
    record->validation_perplexity = expf((float)score.cross_entropy);
    record->validation_accuracy = (float)score.n_correct / (float)score.n_labels;
    if (history_best_step(history) == history->n_steps)
        copy_values(trainer, trainer->best);
    return true;
}

/* Of the present values and the checkpoints before them. Returns how many that makes. */
static size_t average_values(const Trainer *trainer, float *average) {
    size_t latest = (trainer->history.n_steps - 1) / trainer->recipe->checkpoint_every;
    size_t count = size_min(latest + 1, trainer->recipe->n_averaged);
    copy_values(trainer, average);
    for (size_t back = 0; back + 1 < count; back++) {
        const float *values = recent_values(trainer, latest - back);
        for (size_t i = 0; i < trainer->trainable.n_values; i++)
            average[i] += values[i];
    }
    for (size_t i = 0; i < trainer->trainable.n_values; i++)
        average[i] /= (float)count;
    return count;
}

bool trainer_select(Run *run, Trainer *trainer, Selection *selection) {
    const History *history = &trainer->history;
    const StepRecord *last = &history->records[history->n_steps - 1];
    if (isnan(last->validation_loss) && !trainer_validate(run, trainer))
        return false;
    float *average = trainer->trainable.gradients; /* which no step will need again */
    *selection = (Selection){.n_averaged = average_values(trainer, average),
                             .best_step = history_best_step(history)};
    double *losses = selection->losses;
    losses[CANDIDATE_AVERAGE] = INFINITY;
    losses[CANDIDATE_LAST] = last->validation_loss;
    losses[CANDIDATE_BEST] = history->records[selection->best_step - 1].validation_loss;
    if (selection->n_averaged > 1 && trainable_publish(run, &trainer->trainable, average))
        losses[CANDIDATE_AVERAGE] = score_validation(run, trainer).loss;
    Candidate unaveraged =
        selection->best_step == history->n_steps ? CANDIDATE_LAST : CANDIDATE_BEST;
    selection->chosen =
        losses[CANDIDATE_AVERAGE] <= losses[unaveraged] ? CANDIDATE_AVERAGE : unaveraged;
    selection->values = selection->chosen == CANDIDATE_AVERAGE ? average : trainer->best;
    return run_ok(run);
}
