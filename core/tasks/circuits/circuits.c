#include "core/tasks/circuits/circuits.h"

#include "core/base/size.h"
#include "core/ops/tape.h"
#include "core/tasks/attribution/attribution.h"
#include "core/tasks/circuits/trials.h"

struct Circuits {
    Run *run;
    const Forward *forward;
    Edits replayed;
    Aim *aims;
    float *scores; /* (B) */

    /* Each NULL or empty unless wanted. */
    const Result *score, *attribution;
    Contributions *contributions;
    SweepPlan *sweep;
    Trials *trials;
    View encoded; /* the encoder's output, for trials in a decoder */
};

static bool has_sweep(const Forward *forward, SweepMethod method) {
    return forward->sweep && forward->sweep->method == method;
}

bool circuits_replay_edits(const Forward *forward) {
    return forward->attribution || has_sweep(forward, SWEEP_EXACT);
}

bool circuits_need_tape(const Forward *forward) {
    return forward->n_gradients > 0 || has_sweep(forward, SWEEP_GRADIENT);
}

size_t circuits_least_memory(const Forward *forward) {
    size_t of_all = 0, of_largest = 0;
    for (size_t b = 0; b < forward->sides[0].batch.layout.n_sequences; b++) {
        of_all = size_add(of_all, gradient_least_memory(forward, b));
        of_largest = size_max(of_largest, gradient_least_memory(forward, b));
    }
    return circuits_need_tape(forward) ? of_all : forward->attribution ? of_largest : 0;
}

static void plan_sweep(Circuits *plan, Hooks *hooks, Results *results) {
    Run *run = plan->run;
    const Forward *forward = plan->forward;
    plan->sweep = sweep_plan(run, forward, hooks, results);
    if (plan->sweep && has_sweep(forward, SWEEP_EXACT))
        plan->trials = trials_plan(plan->sweep, plan->replayed);
    if (!run_ok(run))
        return;
    sweep_attach(plan->sweep);
    if (plan->trials && forward->sweep->edits.items->site.stack == DECODER) {
        size_t n = forward->sides[ENCODER].batch.layout.n_tokens;
        size_t width = arch_d_output(&forward->model->arch);
        plan->encoded =
            view_of(arena_alloc(&run->kept, size_mul(n, width), sizeof(float)), n, width);
    }
}

Circuits *circuits_plan(Run *run, const Forward *forward, Edits replayed, Hooks *hooks,
                        Results *results) {
    const Layout *layout = &forward->sides[0].batch.layout;
    Circuits *plan = ARENA_NEW(&run->kept, Circuits, 1);
    if (!plan)
        return NULL;
    *plan = (Circuits){run, forward, replayed, score_aim(run, forward),
                       ARENA_NEW(&run->kept, float, layout->n_sequences)};
    if (forward->attribution) {
        Result shares = {.name = WANT_NAMES[WANT_ATTRIBUTION], .needs_zeroes = true};
        shares.shape = SHAPE(layout->n_sequences, layout->longest);
        plan->attribution = results_add(run, results, shares);
    }
    Result score = {.name = WANT_NAMES[WANT_SCORE], .shape = SHAPE(layout->n_sequences)};
    if (forward->wanted & WANTED(WANT_SCORE) || forward->sweep)
        plan->score = results_add(run, results, score);
    if (forward->wanted & WANTED_CONTRIBUTIONS && run_ok(run))
        plan->contributions = contributions_plan(run, forward, plan->aims, hooks, results);
    if (forward->sweep)
        plan_sweep(plan, hooks, results);
    return run_ok(run) ? plan : NULL;
}

void circuits_score(Circuits *plan, const Pass *pass) {
    Run *run = plan->run;
    const Forward *forward = plan->forward;
    const Batch *batch = &forward_last_side(forward)->batch;
    View output = pass->outputs[arch_last_stack(&forward->model->arch)];
    Tape *tape = tape_pause(run);
    score_complete_aims(run, forward, output, plan->aims);
    tape_resume(run, tape);
    score_read(run, forward, plan->aims, (Scored){batch, output}, plan->scores);
    if (plan->score)
        memcpy(plan->score->data, plan->scores, batch->layout.n_sequences * sizeof(float));
    if (plan->sweep)
        sweep_start(plan->sweep, plan->scores);
    if (plan->encoded.data)
        op_copy(run, pass->outputs[ENCODER], plan->encoded);
    if (tape)
        tape_backward(run, (TapeMark){0});
}

void circuits_finish(Circuits *plan, ForwardOutput *output) {
    Run *run = plan->run;
    ArenaMark mark = arena_mark(&run->scratch);
    output->aims = plan->aims;
    output->scores = plan->scores;
    if (plan->contributions && run_ok(run))
        contributions_fill(plan->contributions);
    if (plan->trials && run_ok(run))
        trials_run(plan->trials, plan->aims, plan->encoded);
    if (plan->attribution && run_ok(run))
        output->outcomes = attribution_fill(run, plan->forward, plan->replayed, plan->aims,
                                            plan->attribution->data);
    arena_release(&run->scratch, mark);
}
