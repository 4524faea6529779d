#include "core/train/loop.h"

#include "core/base/clock.h"
#include "core/base/size.h"
#include "core/train/out_dir.h"
#include "core/train/save.h"
#include "core/train/schedule.h"

/* A save between the recipe's checkpoints is not averaged, so the clock may ask for one. */
#define MOST_UNSAVED_SECONDS 300

typedef struct {
    double origin;     /* when the run would have begun, had it never been stopped */
    double first_step; /* when this command's steps began */
    double saved;      /* when the last save ended */
    double step, save; /* how long each takes */
    size_t n_steps;    /* of this command */
} Timing;

static size_t count_steps(const Loop *loop) {
    return loop->trainer->history.n_steps;
}

static bool write_model(Run *run, const Loop *loop, const float *values) {
    const Trainer *trainer = loop->trainer;
    TrainedModel model = {&trainer->design->config, &trainer->trainable, values,
                          loop->metadata.tokenizer, loop->metadata.target_tokenizer};
    ArenaMark mark = arena_mark(&run->scratch);
    Text log = history_to_csv(run, &trainer->history), curves = curves_draw(run, &trainer->history);
    Path paths[] = {path_join(loop->folder, OUT_DIR_SETTINGS), path_join(loop->folder, OUT_DIR_LOG),
                    path_join(loop->folder, OUT_DIR_CURVES)};
    OutputFile files[] = {{paths[0].text, &loop->metadata.settings, 1},
                          {paths[1].text, &log, 1},
                          {paths[2].text, &curves, 1}};
    bool ok = run_ok(run) && save_model(run, loop->folder, &model) &&
              output_write_all(files, COUNT_OF(files), &run->error);
    arena_release(&run->scratch, mark);
    return ok;
}

/*
 * The seconds that steps may still take. The last needs its own, then two saves and up to three
 * validations, and a validation costs a third as much as learning from the same tokens.
 */
static double time_left(const Loop *loop, const Timing *timing) {
    const Recipe *recipe = loop->trainer->recipe;
    if (recipe->minutes < 0)
        return INFINITY;
    const Dataset *validation = &loop->trainer->splits->validation;
    double n_batches = (double)size_max(validation->n_source_tokens, validation->n_target_tokens) /
                       (double)recipe->batch_tokens;
    double reserve = (2 + n_batches) * timing->step + 4 * timing->save;
    return recipe->minutes * 60 - (clock_now() - timing->origin) - reserve;
}

static bool write_checkpoint(Run *run, Loop *loop, Timing *timing) {
    double start = clock_now();
    loop->metadata.seconds = start - timing->origin;
    /* What is reserved for the end counts as spent, or each resumption would take it again. */
    if (count_steps(loop) > 0 && time_left(loop, timing) <= 0)
        loop->metadata.seconds = fmax(start - timing->origin, loop->trainer->recipe->minutes * 60);
    if (!trainer_check_values(run, loop->trainer) ||
        !state_save(run, loop->folder, loop->trainer, &loop->metadata))
        return false;
    loop->has_checkpoint = true;
    loop->checkpoint_step = count_steps(loop);
    timing->saved = clock_now();
    timing->save = timing->saved - start;
    return true;
}

static LoopProgress measure_progress(const Loop *loop, const Timing *timing) {
    double n_done = (double)count_steps(loop), n_steps = (double)loop->trainer->recipe->steps;
    double now = clock_now(), spent = now - timing->origin, left = fmax(time_left(loop, timing), 0);
    double pace = (now - timing->first_step) / (double)size_max(timing->n_steps, 1);
    return (LoopProgress){.history = &loop->trainer->history,
                          .done = fmax(n_done / n_steps, spent / (spent + left)),
                          .seconds_left = fmin((n_steps - n_done) * pace, left),
                          .step_seconds = timing->step};
}

static double next_rate(const Loop *loop, const Timing *timing) {
    const Recipe *recipe = loop->trainer->recipe;
    double step = (double)count_steps(loop) + 1;
    return schedule_rate(step, (double)recipe->warmup, recipe->learning_rate) *
           schedule_cooldown(measure_progress(loop, timing).done, recipe->cooldown);
}

static bool take_step(Run *run, Loop *loop, Timing *timing) {
    enum { STEPS_TIMED = 20 };
    double rate = next_rate(loop, timing);
    double start = clock_now();
    if (!trainer_step(run, loop->trainer, rate))
        return false;
    timing->n_steps++;
    timing->step +=
        (clock_now() - start - timing->step) / (double)size_min(timing->n_steps, STEPS_TIMED);
    return count_steps(loop) % loop->trainer->recipe->validate_every != 0 ||
           trainer_validate(run, loop->trainer);
}

/* However short the time, there is one step, so that there is a model. */
static bool is_over(const Loop *loop, const Timing *timing) {
    return count_steps(loop) >= loop->trainer->recipe->steps ||
           (count_steps(loop) > 0 && time_left(loop, timing) <= 0);
}

static Timing start_timing(const Loop *loop) {
    return (Timing){.origin = loop->started - loop->metadata.seconds};
}

double loop_next_rate(const Loop *loop) {
    Timing timing = start_timing(loop);
    return is_over(loop, &timing) ? 0 : next_rate(loop, &timing);
}

bool loop_run(Run *run, Loop *loop, Selection *selection) {
    Trainer *trainer = loop->trainer;
    Timing timing = start_timing(loop);
    /* This one shows at once whether the disk has room, and lets any later stop be resumed. */
    if (!write_checkpoint(run, loop, &timing))
        return false;
    timing.first_step = clock_now();
    for (bool is_last = is_over(loop, &timing); !is_last;) {
        if (!take_step(run, loop, &timing))
            return false;
        LoopProgress progress = measure_progress(loop, &timing);
        bool is_stopped = !loop->report(loop->context, &progress);
        is_last = is_over(loop, &timing);
        bool is_due = count_steps(loop) % trainer->recipe->checkpoint_every == 0 ||
                      clock_now() - timing.saved > MOST_UNSAVED_SECONDS;
        if (!is_last && !is_due && !is_stopped)
            continue;
        /* Before the closing validation, of which a longer run must see nothing. */
        if (!write_checkpoint(run, loop, &timing) ||
            (!is_last && !write_model(run, loop, trainer->trainable.values)))
            return false;
        if (is_stopped && !is_last)
            return error_set(&run->error, ERROR_CANCELLED, "interrupted", NULL,
                             "Training was interrupted.");
    }
    return trainer_select(run, trainer, selection) && write_model(run, loop, selection->values);
}
