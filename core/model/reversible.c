#include "core/model/reversible.h"

#include "core/base/size.h"
#include "core/ops/arrange.h"
#include "core/ops/tape.h"

typedef struct {
    View values, gradient;
} Stream;

static Stream stream_rows(Stream stream, size_t first, size_t count) {
    return (Stream){view_rows(stream.values, first, count),
                    view_rows(stream.gradient, first, count)};
}

/* Takes a sublayer's result out of `written`, and passes that stream's gradient back to `read`. */
static void undo(const Step *step, Sublayer *sublayer, Stream read, Stream written) {
    Run *run = step->run;
    ArenaMark scratch = arena_mark(&run->scratch);
    TapeMark mark = tape_mark(run);
    View input = tape_watch(run, read.values);
    View result = sublayer(step, input, (View){0});
    op_subtract_from(run, result, written.values);
    tape_add(run, result, written.gradient);
    tape_backward(run, mark);
    op_add_to(run, tape_gradient(run, input), read.gradient);
    tape_forget(run, input);
    arena_release(&run->scratch, scratch);
}

/* With what the Step points to, which its caller may keep on the stack. */
typedef struct {
    Step step;
    Pass pass;
    Batch batch;
    View input, output;
} Saved;

static void derive_layers(Run *run, void *context, View dy) {
    Saved *saved = context;
    Step step = saved->step;
    step.pass = &saved->pass;
    step.pass->batch = &saved->batch;
    step.pass->hooks = NULL;
    step.layout = &saved->batch.layout;
    step.is_replay = true;
    size_t n = dy.n_rows, d = dy.n_cols / 2;
    View both = op_result(run, n, 2 * d);
    op_copy(run, saved->output, both);
    if (!run_ok(run))
        return;
    Stream first = {view_cols(both, 0, d), view_cols(dy, 0, d)};
    Stream second = {view_cols(both, d, d), view_cols(dy, d, d)};
    while (step.layer-- > 0) {
        for (Step part = step; part.first_row < n; part.first_row += BLOCK_FFN_ROWS) {
            size_t count = size_min(BLOCK_FFN_ROWS, n - part.first_row);
            undo(&part, block_feed_forward, stream_rows(first, part.first_row, count),
                 stream_rows(second, part.first_row, count));
        }
        undo(&step, block_self_attention, second, first);
    }
    tape_add(run, saved->input, first.gradient);
    tape_add(run, saved->input, second.gradient);
}

/* An edit cannot be undone by subtracting. */
static bool has_edits(const Step *step) {
    for (Site site = {step->pass->stack}; site.layer < step->arch->n_layers[site.stack];
         site.layer++)
        for (site.point = POINT_RESID_PRE; site.point < N_POINTS; site.point++)
            if (hook_edits(hooks_at(step->pass->hooks, site)))
                return true;
    return false;
}

static View run_layers(Step *step, View x) {
    Run *run = step->run;
    View first = op_scale(run, x, 1), second = op_scale(run, x, 1); /* copies, to work in */
    for (; step->layer < step->arch->n_layers[step->pass->stack] && run_ok(run); step->layer++) {
        second = block_hook(step, POINT_RESID_PRE, second);
        first = block_hook(step, POINT_RESID_MID,
                           block_advance(step, block_self_attention, second, first));
        second = block_hook(step, POINT_RESID_POST, block_advance_by_rows(step, first, second));
    }
    return op_concatenate(run, first, second);
}

View reversible_forward(Step *step, View x) {
    Run *run = step->run;
    const Arch *arch = step->arch;
    if (!run->tape || has_edits(step))
        return run_layers(step, x);
    /* Subtracting leaves rounding errors, which could put a token in another bucket. */
    if (arch->attention.kind == ATTENTION_LSH)
        step->kept_buckets = op_result(run, size_mul(arch->n_layers[step->pass->stack], x.n_rows),
                                       arch->n_heads * arch->attention.hashing.n_rounds);
    Tape *tape = tape_pause(run);
    View both = run_layers(step, x);
    tape_resume(run, tape);
    Saved saved = {*step, *step->pass, *step->pass->batch, x, both};
    return tape_record(run, both, derive_layers, &saved, sizeof saved);
}
