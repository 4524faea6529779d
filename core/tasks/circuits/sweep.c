#include "core/tasks/circuits/sweep.h"

#include <math.h>

#include "core/base/size.h"

static const Layout *swept_layout(const SweepPlan *plan) {
    return &plan->forward->sides[plan->form.row_stack].batch.layout;
}

/* From the first position that the edit names, to the row's end. */
static Span all_positions(Indices positions, const Sequence *sequence) {
    size_t first = positions.count ? sequence->length : 0;
    for (size_t i = 0; i < positions.count; i++)
        first = size_min(first, positions_at(positions, i, sequence));
    return (Span){first, sequence->length - first};
}

static size_t index_of(const SweepPlan *plan, size_t slot, Cell cell) {
    const size_t *n = plan->result->shape.dims;
    return ((slot * n[AXIS_ROWS] + cell.row) * n[AXIS_HEADS] + cell.head) * n[AXIS_POSITIONS] +
           cell.position;
}

Place sweep_place(const SweepPlan *plan, Cell cell) {
    const Edit *edit = &plan->sweep->edits.items[cell.edit];
    const Layout *layout = swept_layout(plan);
    size_t n_heads = size_max(plan->form.n_heads, 1);
    Place place = {cell.edit, indices_at(edit->rows, cell.row, layout->n_sequences), {0, n_heads}};
    const Sequence *sequence = &layout->sequences[place.row];
    if (plan->sweep->is_over_heads)
        place.heads = (Span){indices_at(edit->heads, cell.head, n_heads), 1};
    if (plan->sweep->is_over_positions) {
        size_t at = positions_at(edit->positions, cell.position, sequence);
        place.positions = (Span){at, at < sequence->length};
    } else {
        place.positions = all_positions(edit->positions, sequence);
    }
    if (plan->result->data)
        place.score = (float *)plan->result->data + index_of(plan, edit->index, cell);
    return place;
}

bool sweep_next(const SweepPlan *plan, Cell *cell) {
    const size_t *n = plan->result->shape.dims;
    if (++cell->row < n[AXIS_ROWS])
        return true;
    cell->row = 0;
    if (++cell->head < n[AXIS_HEADS])
        return true;
    cell->head = 0;
    if (++cell->position < n[AXIS_POSITIONS])
        return true;
    *cell = (Cell){cell->edit + 1};
    return false;
}

View sweep_line(const SweepPlan *plan, View snapshot, size_t row, size_t head, size_t position) {
    size_t width = snapshot.n_cols / size_max(plan->form.n_heads, 1);
    size_t token = plan->firsts[plan->form.row_stack][row] + position;
    return view_of(view_row(snapshot, token) + head * width, 1, width);
}

/* Whether one of the request's edits carries what the sweep changes into another row. */
static bool is_entangled(Run *run, const Forward *forward) {
    const Edit *swept = forward->sweep->edits.items;
    size_t n_rows = forward->sides[0].batch.layout.n_sequences;
    bool *is_swept = ARENA_NEW(&run->scratch, bool, n_rows);
    for (size_t i = 0; is_swept && i < indices_count(swept->rows, n_rows); i++)
        is_swept[indices_at(swept->rows, i, n_rows)] = true;
    for (size_t e = 0; e < forward->edits.count && run_continue_at(run, e); e++) {
        const Edit *edit = &forward->edits.items[e];
        if (!edit_has_sources(edit) || !site_precedes(swept->site, edit->site))
            continue;
        for (size_t i = 0; i < indices_count(edit->from_rows, n_rows); i++)
            if (is_swept[indices_at(edit->from_rows, i, n_rows)])
                return true;
    }
    return false;
}

/*
 * Some rotary frequencies follow a row's highest real position. With padding or positions of the
 * request's own, that may be among the tokens that a trial would skip.
 */
static bool needs_whole_rows(const Arch *arch, const Batch *batch) {
    bool follows_length = false;
    for (size_t i = 0; i < N_ROTARIES; i++)
        follows_length |= rotary_frequencies_id(&arch->positions.rotaries[i], SIZE_MAX) != 0;
    return follows_length && (batch->is_padding || batch->positions);
}

static bool may_skip(const SweepPlan *plan) {
    size_t stack = plan->sweep->edits.items->site.stack;
    const Arch *arch = &plan->forward->model->arch;
    const Side *side = &plan->forward->sides[stack];
    bool is_mean = arch->head.kind == HEAD_SEQUENCE && arch->head.pick == PICK_MEAN;
    return stack == arch_last_stack(arch) && plan->form.row_stack == stack && side->mask.causal &&
           !arch->variant && !is_mean && !plan->is_entangled &&
           !needs_whole_rows(arch, &side->batch);
}

static void choose_kept_rows(SweepPlan *plan, Hooks *hooks) {
    Run *run = plan->run;
    const Forward *forward = plan->forward;
    size_t n_rows = forward->sides[0].batch.layout.n_sequences;
    Indices rows = plan->is_entangled ? (Indices){0} : plan->sweep->edits.items->rows;
    Excerpt *kept = ARENA_NEW(&run->kept, Excerpt, indices_count(rows, n_rows));
    plan->kept = (Excerpts){kept, kept ? indices_count(rows, n_rows) : 0};
    for (size_t i = 0; i < plan->kept.count; i++)
        kept[i].row = indices_at(rows, i, n_rows);
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++) {
        plan->cameras[stack] =
            (Camera){run, forward, hooks, excerpts_tokens(&run->kept, forward, stack, plan->kept)};
        size_t *firsts = plan->firsts[stack] = ARENA_NEW(&run->kept, size_t, n_rows);
        for (size_t i = 0, first = 0; firsts && i < plan->kept.count; i++) {
            firsts[kept[i].row] = first;
            first += forward->sides[stack].batch.layout.sequences[kept[i].row].length;
        }
    }
}

SweepPlan *sweep_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results) {
    const Sweep *sweep = forward->sweep;
    const Edit *edit = sweep->edits.items;
    SweepPlan *plan = ARENA_NEW(&run->kept, SweepPlan, 1);
    if (!plan)
        return NULL;
    *plan = (SweepPlan){run, forward, sweep, .form = site_form(&forward->model->arch, edit->site)};
    const Layout *layout = swept_layout(plan);
    Result result = {.name = "sweep", .needs_zeroes = true};
    result.shape =
        SHAPE(sweep->n_slots, indices_count(edit->rows, layout->n_sequences),
              sweep->is_over_heads ? indices_count(edit->heads, plan->form.n_heads) : 1,
              sweep->is_over_positions ? indices_count(edit->positions, layout->longest) : 1);
    plan->result = results_add(run, results, result);
    plan->is_entangled = sweep->method == SWEEP_EXACT && is_entangled(run, forward);
    plan->may_skip = may_skip(plan);
    choose_kept_rows(plan, hooks);
    return run_ok(run) ? plan : NULL;
}

typedef struct {
    Hook hook;
    const SweepPlan *plan;
    size_t edit;
} Watcher;

static void keep_change(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Watcher *watcher = (const Watcher *)hook;
    const SweepPlan *plan = watcher->plan;
    TokenRows tokens = plan->cameras[plan->form.row_stack].tokens;
    Change change = plan->changes[watcher->edit];
    ArenaMark mark = arena_mark(&run->scratch);
    View edited = op_result(run, x.n_rows, x.n_cols);
    op_copy(run, x, edited);
    edit_apply(run, &plan->forward->model->arch, &plan->sweep->edits.items[watcher->edit], edited,
               layout);
    snapshot_take(run, tokens, x, change.before);
    snapshot_take(run, tokens, edited, change.after);
    arena_release(&run->scratch, mark);
}

/* A hidden key stays hidden. Hiding one takes all its weight, as -1 does to first order. */
static double difference(float before, float after) {
    return before == -INFINITY ? 0 : after == -INFINITY ? -1 : (double)after - before;
}

static double estimate(const SweepPlan *plan, Place place, View gradient) {
    Change change = plan->changes[place.edit];
    size_t first_token = swept_layout(plan)->sequences[place.row].first;
    double sum = 0;
    for (size_t t = place.positions.first; t < place.positions.first + place.positions.count; t++) {
        for (size_t h = place.heads.first; h < place.heads.first + place.heads.count; h++) {
            View before = sweep_line(plan, change.before, place.row, h, t);
            const float *after = sweep_line(plan, change.after, place.row, h, t).data;
            const float *slopes = view_row(gradient, first_token + t) + h * before.n_cols;
            for (size_t j = 0; j < before.n_cols; j++)
                sum += slopes[j] * difference(before.data[j], after[j]);
        }
    }
    return sum;
}

static void add_estimates(const Hook *hook, Run *run, View dx, const Layout *layout) {
    (void)layout;
    const Watcher *watcher = (const Watcher *)hook;
    Cell cell = {watcher->edit};
    do {
        Place place = sweep_place(watcher->plan, cell);
        assert(place.score);
        *place.score = (float)(*place.score + estimate(watcher->plan, place, dx));
    } while (sweep_next(watcher->plan, &cell) && run_continue(run));
}

void sweep_attach(SweepPlan *plan) {
    Run *run = plan->run;
    const Edits *edits = &plan->sweep->edits;
    const Camera *camera = &plan->cameras[plan->form.row_stack];
    plan->changes = ARENA_NEW(&run->kept, Change, edits->count);
    for (size_t i = 0; i < edits->count && run_ok(run); i++) {
        Site site = edits->items[i].site;
        plan->changes[i] = (Change){snapshot_room(camera, site), snapshot_room(camera, site)};
        /* Only an edit is shown the whole matrix of scores or weights. */
        Hook hook = plan->form.width == WIDTH_KEYS ? (Hook){.edit = keep_change}
                                                   : (Hook){.read = keep_change};
        hook.backward = plan->sweep->method == SWEEP_GRADIENT ? add_estimates : NULL;
        hooks_add(run, camera->hooks, &plan->forward->model->arch, site,
                  arena_copy(&run->kept, &(Watcher){hook, plan, i}, sizeof(Watcher)));
    }
}

void sweep_start(const SweepPlan *plan, const float *scores) {
    for (Cell cell = {0}; cell.edit == 0 && run_continue(plan->run); sweep_next(plan, &cell)) {
        Place place = sweep_place(plan, cell);
        if (plan->sweep->is_over_positions && place.positions.count == 0)
            continue; /* zero, as in every tensor past a row's end */
        for (size_t slot = 0; slot < plan->sweep->n_slots; slot++)
            ((float *)plan->result->data)[index_of(plan, slot, cell)] = scores[place.row];
    }
}
