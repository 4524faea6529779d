#include "core/tasks/forward.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/tape.h"
#include "core/tasks/attention/results.h"
#include "core/tasks/batched.h"
#include "core/tasks/circuits/circuits.h"
#include "core/tasks/head_results.h"
#include "core/tasks/pooling.h"
#include "core/tasks/record.h"
#include "core/tasks/spans/spans.h"

const char *const WANT_NAMES[N_WANTS + 1] = {
    [WANT_OUTPUT] = "output",
    [WANT_ATTENTION] = "attention",
    [WANT_DECODER_ATTENTION] = "decoder_attention",
    [WANT_CROSS_ATTENTION] = "cross_attention",
    [WANT_ENCODER_OUTPUT] = "encoder_output",
    [WANT_HIDDEN_STATES] = "hidden_states",
    [WANT_DECODER_HIDDEN_STATES] = "decoder_hidden_states",
    [WANT_LOGITS] = "logits",
    [WANT_PREDICTIONS] = "predictions",
    [WANT_LOSS] = "loss",
    [WANT_LOGPROBS] = "logprobs",
    [WANT_POOLED] = "pooled",
    [WANT_TRACE] = "trace",
    [WANT_HEAD_STATS] = "head_stats",
    [WANT_ROLLOUT] = "rollout",
    [WANT_LOGIT_LENS] = "logit_lens",
    [WANT_ATTRIBUTION] = "attribution",
    [WANT_SCORE] = "score",
    [WANT_CONTRIBUTIONS] = "contributions",
    [WANT_KEY_CONTRIBUTIONS] = "key_contributions",
    [WANT_NEURON_CONTRIBUTIONS] = "neuron_contributions",
    [WANT_MEMORY] = "memory",
    [WANT_WORD_LOGPROBS] = "word_logprobs",
    [WANT_ENTITIES] = "entities",
    [WANT_ANSWERS] = "answers",
};

const char *forward_why_not(const Model *model, Want want) {
    const Arch *arch = &model->arch;
    const unsigned of_second_stack = WANTED(WANT_DECODER_ATTENTION) | WANTED(WANT_CROSS_ATTENTION) |
                                     WANTED(WANT_ENCODER_OUTPUT) |
                                     WANTED(WANT_DECODER_HIDDEN_STATES);
    const unsigned of_labels = WANTED(WANT_LOSS) | WANTED(WANT_LOGPROBS);
    const unsigned of_classes = of_labels | WANTED(WANT_PREDICTIONS) | WANTED(WANT_LOGIT_LENS);
    const unsigned of_logits = WANTED(WANT_LOGITS) | WANTED_OF_SCORE;
    unsigned bit = WANTED(want);
    if (bit & of_second_stack && arch->kind != ARCH_ENCODER_DECODER)
        return "it is not an encoder-decoder";
    if (bit & (of_classes | of_logits) && arch->head.kind == HEAD_NONE)
        return "its checkpoint has no head";
    if (bit & WANTED_SPANS)
        return spans_why_not(model, want);
    if (want == WANT_ATTRIBUTION && model->is_quantized)
        return "it has no gradients under --quantize int8";
    if (bit & of_classes && arch->head.kind == HEAD_SPAN)
        return "its head gives `answers`, from start and end `logits`, not classes";
    if (bit & of_classes && arch->head.is_regression)
        return "its head is a regression, whose `logits` are quantities, not classes";
    if (bit & of_labels && arch->head.is_multi_label)
        return "its head scores each class by itself, so there is no cross-entropy";
    if (want == WANT_LOGIT_LENS && arch->head.kind == HEAD_SEQUENCE)
        return "its head classifies whole rows, not tokens";
    if (want == WANT_MEMORY && !xl_of(arch->variant))
        return "only Transformer-XL, with `xl` positions, has one";
    return bit & WANTED_CONTRIBUTIONS ? contributions_why_not(arch) : NULL;
}

const Layout *side_attention_rows(const Side *side) {
    if (side->written.layout.sequences)
        return &side->written.layout;
    return side->groups.rows ? &side->groups.layout : &side->batch.layout;
}

/* What is collected during the pass hangs in `hooks`; the rest is filled in after it. */
typedef struct ForwardPlan {
    Run *run;
    const Forward *forward;
    const Arch *arch;
    Hooks hooks;
    Results *results;
    Layout keys[2]; /* of each stack: any memory, then its tokens */
    Recording final, encoded;
    const Result *pooled, *states;
    HeadResults head;
    Circuits *circuits;
    ArenaMark mark;
} Plan;

static bool wants(const Plan *plan, Want want) {
    return plan->forward->wanted & WANTED(want);
}

static Recording site_recording(const Forward *forward, Site site) {
    const Arch *arch = &forward->model->arch;
    SiteForm form = site_form(arch, site);
    bool is_scores = site.point == POINT_SCORES || site.point == POINT_CROSS_SCORES;
    const Batch *keys = &forward->sides[form.key_stack].batch;
    return (Recording){
        .layout = &forward->sides[form.row_stack].batch.layout,
        .positions = forward->sides[form.row_stack].select.positions,
        .heads = forward->sides[site.stack].select.heads,
        .n_heads = form.n_heads ? arch_n_heads(arch, site.stack) : 0,
        .n_value_heads = form.n_heads,
        .width = form.n_cols ? form.n_cols : keys->n_memory + keys->layout.longest,
        .hidden = is_scores ? -INFINITY : 0,
        .features = forward->sides[site.stack].select.features,
        .is_padding = forward->sides[form.row_stack].batch.is_padding,
    };
}

Shape forward_site_shape(const Forward *forward, Site site) {
    Recording recording = site_recording(forward, site);
    recording.positions = (Positions){0};
    recording.heads = recording.features = (Indices){0};
    return record_shape(&recording, 0);
}

static Recording plan_result(Plan *plan, Site site, Recording recording, Result result,
                             size_t n_slots) {
    const Side *sides = plan->forward->sides;
    result.shape = record_shape(&recording, n_slots);
    result.element = site.point == POINT_BUCKETS ? ELEMENT_INDEX : ELEMENT_FLOAT;
    result.has_nulls = recording.hidden != 0;
    result.needs_zeroes |= side_leaves_gaps(&sides[0]) || side_leaves_gaps(&sides[site.stack]);
    recording.result = results_add(plan->run, plan->results, result);
    return recording;
}

/* Plans a result of `n_slots` values like the one at this site, and says how to record them. */
static Recording plan_like(Plan *plan, Site site, const char *group, const char *name,
                           size_t n_slots) {
    Recording recording = site_recording(plan->forward, site);
    recording.merging = plan->forward->position_merging;
    recording = plan_result(plan, site, recording, (Result){.group = group, .name = name}, n_slots);
    if (recording.merging == MERGE_MAX) {
        Result places = {NULL, "max_positions", name, record_shape(&recording, n_slots),
                         ELEMENT_INDEX};
        recording.max_positions = results_add(plan->run, plan->results, places);
    }
    return recording;
}

static void record_at(Plan *plan, Site site, const Recording *recording) {
    bool has_tiles = site_form(plan->arch, site).width == WIDTH_KEYS;
    hooks_add(plan->run, &plan->hooks, plan->arch, site,
              (has_tiles ? record_tile_hook : record_view_hook)(plan->run, recording));
}

/* A stack's final output has the form of its layers' outputs, but may be wider. */
static Recording plan_output(Plan *plan, Want want, size_t stack) {
    if (!wants(plan, want))
        return (Recording){0};
    Site like = {stack, 0, POINT_RESID_POST};
    Recording recording = site_recording(plan->forward, like);
    recording.width = arch_d_output(plan->arch);
    return plan_result(plan, like, recording, (Result){.name = WANT_NAMES[want]}, 0);
}

static void plan_patterns(Plan *plan, Want want, size_t stack, Point point) {
    if (!wants(plan, want))
        return;
    const Side *own = &plan->forward->sides[stack];
    size_t key_stack = point == POINT_CROSS_PATTERN ? 0 : stack;
    const Side *keys = &plan->forward->sides[key_stack];
    PatternRequest request = {
        .name = WANT_NAMES[want],
        .stack = stack,
        .point = point,
        .queries = &own->batch.layout,
        .keys = &plan->keys[key_stack],
        .rows = side_attention_rows(own),
        .query_groups = own->written.rows ? &own->written : &own->groups,
        .key_groups = &keys->groups,
        .select = own->select,
        .reduce = plan->forward->reduce,
    };
    patterns_attach(plan->run, plan->arch, &request, &plan->hooks, plan->results);
}

static void plan_hidden_states(Plan *plan, Want want, size_t stack) {
    if (!wants(plan, want))
        return;
    Indices layers = plan->forward->sides[stack].select.layers;
    size_t n_layers = plan->arch->n_layers[stack], n_chosen = indices_count(layers, n_layers);
    Site input = {stack, 0, POINT_RESID_PRE};
    Recording recording = plan_like(plan, input, NULL, WANT_NAMES[want], n_chosen + !layers.count);
    if (!layers.count) {
        record_at(plan, input, &recording);
        recording.slot++;
    }
    for (size_t i = 0; i < n_chosen; i++, recording.slot++)
        record_at(plan, (Site){stack, indices_at(layers, i, n_layers), POINT_RESID_POST},
                  &recording);
}

/* A value that the score does not depend on is never shown a gradient, and keeps its zeros. */
static void plan_gradients(Plan *plan) {
    Run *run = plan->run;
    for (size_t i = 0; i < plan->forward->n_gradients && run_continue_at(run, i); i++) {
        Site site = plan->forward->gradients[i];
        Result result = {.group = "gradients", .needs_zeroes = true};
        result.name = arena_printf(&run->kept, "%s", site_name(site, false).text);
        Recording recording = site_recording(plan->forward, site);
        recording.hidden = 0;
        recording = plan_result(plan, site, recording, result, 0);
        hooks_add(run, &plan->hooks, plan->arch, site, record_gradient_hook(run, &recording));
    }
}

static void plan_analyses(Plan *plan, Edits replayed) {
    const Forward *forward = plan->forward;
    const Side *first = &forward->sides[0];
    Run *run = plan->run;
    if (wants(plan, WANT_HEAD_STATS))
        head_stats_attach(run, plan->arch, &first->batch, &first->select, &plan->hooks,
                          plan->results);
    if (wants(plan, WANT_ROLLOUT))
        rollout_attach(run, plan->arch, &first->batch.layout, &plan->keys[0],
                       first->select.positions, &plan->hooks, plan->results);
    if (forward->scoring)
        plan->circuits = circuits_plan(run, forward, replayed, &plan->hooks, plan->results);
    plan_gradients(plan);
    for (size_t i = 0; i < forward->n_activations && run_continue_at(run, i); i++) {
        Site site = forward->activations[i];
        const char *name = arena_printf(&run->kept, "%s", site_name(site, false).text);
        Recording recording = plan_like(plan, site, "activations", name, 0);
        record_at(plan, site, &recording);
    }
}

static Result *plan_memory(Plan *plan, ForwardOutput *output) {
    const Arch *arch = plan->arch;
    output->memory = memory_attach(plan->run, arch, &plan->forward->sides[0].batch, &plan->hooks);
    if (!output->memory)
        return NULL;
    Result states = {.group = "memory", .name = "states", .needs_zeroes = true};
    states.shape =
        SHAPE(arch->n_layers[0], output->memory->n_rows, output->memory->n_slots, arch->d_model);
    return results_add(plan->run, plan->results, states);
}

static bool has_tensor(const Mask *mask) {
    return mask->blocked.data || mask->allowed.data || mask->bias.data;
}

/* The last of the stacks' outputs that a result is made of; the pass's start if none is. */
static Site last_output(const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    const unsigned of_first = WANTED(WANT_ENCODER_OUTPUT) | WANTED(WANT_POOLED);
    const unsigned of_last = WANTED(WANT_OUTPUT) | WANTED(WANT_LOGITS) | WANTED(WANT_PREDICTIONS) |
                             WANTED(WANT_LOSS) | WANTED(WANT_LOGPROBS);
    if (forward->wanted & of_last || forward->scoring)
        return site_of_output(arch, arch_last_stack(arch));
    return forward->wanted & of_first ? site_of_output(arch, 0) : (Site){0};
}

static Site later(Site a, Site b) {
    return site_precedes(a, b) ? b : a;
}

/*
 * The last thing that is needed, hooks aside. Masks that leave a query no key are warned of
 * whatever was asked, and that shows in the first layer to which they apply.
 */
static Site last_needed(const Forward *forward) {
    const Side *target = &forward->sides[1];
    const Mask *cross = &forward->cross_mask;
    bool masks_target = target->batch.is_padding || has_tensor(&target->mask) ||
                        has_tensor(cross) || cross->is_padding || cross->causal || cross->window;
    return later(last_output(forward),
                 masks_target ? (Site){1, 0, POINT_CROSS_Z} : (Site){0, 0, POINT_Z});
}

Pass forward_pass(const Forward *forward, const Hooks *hooks) {
    return (Pass){
        .model = forward->model,
        .batches = {&forward->sides[0].batch, &forward->sides[1].batch},
        .masks = {forward->sides[0].mask, forward->sides[1].mask},
        .cross_mask = forward->cross_mask,
        .last = last_needed(forward),
        .hooks = hooks,
    };
}

bool forward_plan(Run *run, const Forward *forward, ForwardOutput *output) {
    const Arch *arch = &forward->model->arch;
    const Layout *layout = &forward->sides[0].batch.layout;
    size_t last = arch_last_stack(arch);
    *output = (ForwardOutput){.plan = ARENA_NEW(&run->kept, Plan, 1)};
    Plan *plan = output->plan;
    if (!plan)
        return false;
    *plan =
        (Plan){run, forward, arch, .results = &output->results, .mark = arena_mark(&run->scratch)};

    for (size_t stack = 0; stack <= last; stack++)
        plan->keys[stack] = batch_keys(&run->kept, &forward->sides[stack].batch);
    Edits replayed = {0};
    if (circuits_replay_edits(forward))
        replayed =
            edits_attach_to_replay(run, &plan->hooks, arch, forward->edits, layout->n_sequences);
    else
        edits_attach(run, &plan->hooks, arch, forward->edits, layout->n_sequences);
    plan->hooks.last = (Site){0}; /* an edit is needed only if something after it is read */
    plan->final = plan_output(plan, WANT_OUTPUT, last);
    plan_patterns(plan, WANT_ATTENTION, 0, POINT_PATTERN);
    plan_patterns(plan, WANT_DECODER_ATTENTION, 1, POINT_PATTERN);
    plan_patterns(plan, WANT_CROSS_ATTENTION, 1, POINT_CROSS_PATTERN);
    plan->encoded = plan_output(plan, WANT_ENCODER_OUTPUT, 0);
    plan_hidden_states(plan, WANT_HIDDEN_STATES, 0);
    plan_hidden_states(plan, WANT_DECODER_HIDDEN_STATES, 1);
    plan->head = head_results_plan(run, forward, &plan->hooks, plan->results);
    Result pooled = {.name = WANT_NAMES[WANT_POOLED],
                     .shape = SHAPE(layout->n_sequences, pooling_width(forward->model))};
    plan->pooled = wants(plan, WANT_POOLED) ? results_add(run, plan->results, pooled) : NULL;
    plan_analyses(plan, replayed);
    plan->states = wants(plan, WANT_MEMORY) ? plan_memory(plan, output) : NULL;
    output->last_read = later(plan->hooks.last, last_output(forward));

    size_t n_bytes =
        size_max(pass_least_memory(arch, 0, layout->n_tokens),
                 pass_least_memory(arch, last, forward->sides[last].batch.layout.n_tokens));
    output->least_memory = size_max(n_bytes, plan->circuits ? circuits_least_memory(forward) : 0);
    return results_allocate(run, plan->results, forward->max_values) &&
           run_expect_memory(run, output->least_memory);
}

/* The results that are made of the stacks' outputs. */
static void read_outputs(Run *run, const Forward *forward, const Plan *plan,
                         const View outputs[2]) {
    View final = outputs[arch_last_stack(plan->arch)];
    if (plan->final.result)
        record_view(run, &plan->final, final);
    if (plan->encoded.result)
        record_view(run, &plan->encoded, outputs[0]);
    if (plan->pooled && run_ok(run))
        pooling_apply(
            run, &forward->model->pooling, &forward->sides[0].batch, 0, outputs[0],
            view_of(plan->pooled->data, plan->pooled->shape.dims[0], plan->pooled->shape.dims[1]));
    head_results_fill(run, forward, &plan->head, final);
}

bool forward_compute(Run *run, const Forward *forward, ForwardOutput *output) {
    Plan *plan = output->plan;
    if (plan->states)
        output->memory->states = plan->states->data;
    Tape tape;
    if (circuits_need_tape(forward))
        tape_start(run, &tape, NULL, 0);
    Pass pass = forward_pass(forward, &plan->hooks);
    batched_forward(run, &pass);
    output->has_blind_query = pass.has_blind_query;

    Tape *paused = tape_pause(run);
    read_outputs(run, forward, plan, pass.outputs);
    tape_resume(run, paused);
    if (plan->circuits && run_ok(run))
        circuits_score(plan->circuits, &pass);
    if (paused)
        tape_finish(run);
    arena_release(&run->scratch, plan->mark);
    if (plan->circuits)
        circuits_finish(plan->circuits, output);
    return run_ok(run);
}
