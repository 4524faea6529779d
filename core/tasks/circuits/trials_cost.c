/*
 * What an exact sweep would cost, in multiply-adds, as its shapes tell it: that is, without knowing
 * which places change nothing.
 */
#include "core/tasks/circuits/trials.h"

#include "core/tasks/cost.h"

/* The trials of one layer and head. */
typedef struct {
    double n_trials, n_tokens[2]; /* in each stack */
} Load;

static void add_trial(const Forward *forward, size_t row, size_t n_skipped, Load *load) {
    load->n_trials++;
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++)
        load->n_tokens[stack] += (double)forward->sides[stack].batch.layout.sequences[row].length;
    load->n_tokens[arch_last_stack(&forward->model->arch)] -= (double)n_skipped;
}

static Load count_trials(const SweepPlan *plan) {
    size_t n_positions = plan->result->shape.dims[AXIS_POSITIONS];
    Load load = {0};
    for (Cell cell = {0}; cell.position < n_positions && run_continue(plan->run); cell.position++) {
        for (cell.row = 0; cell.row < plan->kept.count; cell.row++) {
            Span positions = plan->is_entangled ? (Span){0, 1} : sweep_place(plan, cell).positions;
            if (positions.count > 0)
                add_trial(plan->forward, plan->kept.items[cell.row].row,
                          plan->may_skip ? positions.first : 0, &load);
        }
    }
    return load;
}

static double cost_of_sweep(const SweepPlan *plan) {
    const Forward *forward = plan->forward;
    const Arch *arch = &forward->model->arch;
    bool needs_all_logits = forward->scoring->is_logprob && !forward->scoring->versus.count;
    double head = needs_all_logits ? (double)arch->head.n_outputs * (double)arch->d_model : 0;
    Load load = count_trials(plan);
    double cost = 0;
    for (size_t i = 0; i < plan->sweep->edits.count && run_continue(plan->run); i++) {
        Site site = plan->sweep->edits.items[i].site;
        size_t layer = trials_first_layer(arch, site);
        for (size_t stack = site.stack; stack < arch_n_stacks(arch); stack++, layer = 0)
            cost += load.n_tokens[stack] *
                    cost_of_token(arch, stack, layer, forward->sides[stack].batch.layout.longest);
        cost += load.n_trials * head;
    }
    return cost * (double)plan->result->shape.dims[AXIS_HEADS];
}

bool trials_check_cost(const SweepPlan *plan) {
    Run *run = plan->run;
    const Shape *shape = &plan->result->shape;
    double seconds = cost_in_seconds(run, cost_of_sweep(plan));
    if (run->options.timeout == 0 || seconds <= run->options.timeout)
        return run_ok(run);
    return error_set(&run->error, ERROR_LIMIT, "sweep_too_large", "sweep",
                     "An exact sweep of these %zu places, of shape %s, would take about %.1f s, "
                     "and the limit is %g s (--timeout). Try fewer layers, heads or positions with "
                     "`select`, or fewer `rows`; or estimate them all from one backward pass, with "
                     "\"method\": \"gradient\".",
                     shape_count(shape), shape_text(shape).text, seconds, run->options.timeout);
}
