#include "core/tasks/circuits/trials.h"

#include "core/base/size.h"
#include "core/ops/arrange.h"

/* Enough tokens that reading the weights costs little; and the most keys that they may see. */
enum { WAVE_TOKENS = 1152, WAVE_KEYS = 16 * WAVE_TOKENS };

typedef struct {
    Place place;  /* with no positions, the row only keeps others company */
    size_t layer; /* at which it joins its wave */
} Trial;

struct Trials {
    Run *run;
    const Forward *forward;
    const Arch *arch;
    const SweepPlan *plan;
    size_t stack; /* of the swept sites */
    Edits replayed;

    /* From the request's own pass. */
    View *streams;    /* by layer: what entered it, for the kept rows; empty where no trial joins */
    KeysValues *keys; /* likewise, if trials may skip */
    View encoded;     /* of all rows */
    const Aim *aims;

    /* The wave, in the order of joining. */
    Hooks hooks;
    Trial *items;
    Excerpt *excerpts;
    size_t count, n_tokens, n_keys;
};

static const Sequence *whole_row(const Trials *trials, size_t stack, size_t row) {
    return &trials->forward->sides[stack].batch.layout.sequences[row];
}

/* A reversible layer reads two streams, of which `resid_mid` is the first. */
static View keep_stream(const Trials *trials, size_t layer) {
    const Camera *camera = &trials->plan->cameras[trials->stack];
    size_t d = trials->arch->d_model, width = arch_d_streams(trials->arch);
    float *data =
        arena_alloc(&trials->run->kept, size_mul(camera->tokens.count, width), sizeof *data);
    View stream = view_of(data, camera->tokens.count, width);
    if (trials->arch->residual)
        snapshot_into(camera, (Site){trials->stack, layer - 1, POINT_RESID_MID}, AFTER_EDITS,
                      view_cols(stream, 0, d));
    snapshot_into(camera, (Site){trials->stack, layer - 1, POINT_RESID_POST}, AFTER_EDITS,
                  view_cols(stream, width - d, d));
    return stream;
}

static void keep_starts(Trials *trials) {
    Run *run = trials->run;
    const Edits *edits = &trials->plan->sweep->edits;
    const Camera *camera = &trials->plan->cameras[trials->stack];
    size_t stack = trials->stack, n_layers = trials->arch->n_layers[stack];
    trials->streams = ARENA_NEW(&run->kept, View, n_layers);
    trials->keys = ARENA_NEW(&run->kept, KeysValues, n_layers);
    for (size_t i = 0; i < edits->count && run_ok(run); i++) {
        size_t layer = trials_first_layer(trials->arch, edits->items[i].site);
        if (layer > 0 && !trials->streams[layer].data)
            trials->streams[layer] = keep_stream(trials, layer);
    }
    for (size_t layer = trials_first_layer(trials->arch, edits->items->site);
         trials->plan->may_skip && layer < n_layers && run_ok(run); layer++)
        trials->keys[layer] =
            (KeysValues){snapshot_at(camera, (Site){stack, layer, POINT_K}, AFTER_EDITS),
                         snapshot_at(camera, (Site){stack, layer, POINT_V}, AFTER_EDITS)};
}

Trials *trials_plan(const SweepPlan *plan, Edits replayed) {
    Run *run = plan->run;
    Trials *trials = ARENA_NEW(&run->kept, Trials, 1);
    if (!trials)
        return NULL;
    size_t stack = plan->sweep->edits.items->site.stack;
    *trials = (Trials){run, plan->forward, &plan->forward->model->arch, plan, stack, replayed};
    if (trials_check_cost(plan))
        keep_starts(trials);
    return run_ok(run) ? trials : NULL;
}

/* Writes a place's change into its sequence of x. Scores may have fewer keys here than there. */
static void paste(const SweepPlan *plan, Place place, View x, const Sequence *sequence) {
    size_t width = x.n_cols / size_max(plan->form.n_heads, 1);
    size_t end = place.positions.first + place.positions.count;
    for (size_t t = size_max(place.positions.first, sequence->n_past); t < end; t++)
        for (size_t h = place.heads.first; h < place.heads.first + place.heads.count; h++)
            memcpy(view_row(x, sequence->first + t - sequence->n_past) + h * width,
                   sweep_line(plan, plan->changes[place.edit].after, place.row, h, t).data,
                   width * sizeof(float));
}

typedef struct {
    Hook hook;
    const Trials *trials;
    size_t edit;
} Paster;

static void paste_all(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Paster *paster = (const Paster *)hook;
    for (size_t b = 0; b < layout->n_sequences && run_continue(run); b++)
        if (paster->trials->items[b].place.edit == paster->edit)
            paste(paster->trials->plan, paster->trials->items[b].place, x, &layout->sequences[b]);
}

static void attach_hooks(Trials *trials) {
    Run *run = trials->run;
    const Forward *forward = trials->forward;
    const Edits *edits = &trials->plan->sweep->edits;
    edits_attach(run, &trials->hooks, trials->arch,
                 trials->plan->is_entangled ? forward->edits : trials->replayed,
                 forward->sides[0].batch.layout.n_sequences);
    for (size_t i = 0; i < edits->count; i++)
        hooks_add(
            run, &trials->hooks, trials->arch, edits->items[i].site,
            arena_copy(&run->kept, &(Paster){{.edit = paste_all}, trials, i}, sizeof(Paster)));
    trials->hooks.last = (Site){0}; /* each pass says where it ends */
}

/* What the first trials skip, of the keys that the request's pass kept. NULL if they skip none. */
static const Past *find_past(const Trials *trials, const Layout *layout) {
    Run *run = trials->run;
    const Batch *whole = &trials->forward->sides[trials->stack].batch;
    size_t n_keys = 0, n_kept = trials->plan->cameras[trials->stack].tokens.count;
    for (size_t b = 0; b < layout->n_sequences; b++)
        n_keys += layout->sequences[b].n_past + layout->sequences[b].length;
    if (n_keys == layout->n_tokens)
        return NULL;
    size_t *sources = ARENA_NEW(&run->scratch, size_t, n_keys);
    bool *is_padding = ARENA_NEW(&run->scratch, bool, n_keys);
    Past past = {trials->keys,
                 sources,
                 whole->is_padding ? is_padding : NULL,
                 {ARENA_NEW(&run->scratch, Sequence, layout->n_sequences)}};
    for (size_t b = 0; b < layout->n_sequences && run_ok(run); b++) {
        const Sequence *own = &layout->sequences[b];
        Sequence keys = whole->layout.sequences[own->row];
        for (size_t t = 0, key = past.keys.n_tokens; t < keys.length; t++, key++) {
            sources[key] = t < own->n_past ? trials->plan->firsts[trials->stack][own->row] + t
                                           : n_kept + own->first + t - own->n_past;
            is_padding[key] = !batch_is_real(whole, keys.first + t);
        }
        keys.first = past.keys.n_tokens;
        layout_append(&past.keys, keys);
    }
    return arena_copy(&run->scratch, &past, sizeof past);
}

/* Trials in a decoder share their rows' encoder, unless they change the keys that come from it. */
static void give_source(const Trials *trials, Excerpts excerpts, Pass *pass) {
    const Forward *forward = trials->forward;
    if (trials->plan->form.row_stack == ENCODER) {
        TokenRows tokens = excerpts_tokens(&trials->run->scratch, forward, ENCODER, excerpts);
        pass->outputs[ENCODER] =
            op_gather(trials->run, trials->encoded, tokens.items, tokens.count);
        return;
    }
    pass->outputs[ENCODER] = trials->encoded;
    pass->batches[ENCODER] = &forward->sides[ENCODER].batch;
    pass->cross_mask = forward->cross_mask;
    pass->is_source_paired = false;
}

/* Puts a trial's own start into the wave's stream. */
static void join(const Trials *trials, const Trial *trial, View stream, const Sequence *sequence) {
    const SweepPlan *plan = trials->plan;
    size_t first = plan->firsts[trials->stack][sequence->row] + sequence->n_past;
    op_copy(trials->run, view_rows(trials->streams[trial->layer], first, sequence->length),
            view_rows(stream, sequence->first, sequence->length));
    if (trial->layer > plan->sweep->edits.items[trial->place.edit].site.layer)
        paste(plan, trial->place, stream, sequence);
}

static void read_scores(const Trials *trials, const Batch *batch, View output) {
    Run *run = trials->run;
    float *scores = op_result(run, 1, trials->count).data;
    score_read(run, trials->forward, trials->aims, (Scored){batch, output}, scores);
    for (size_t i = 0; i < trials->count && run_ok(run); i++)
        if (trials->items[i].place.score)
            *trials->items[i].place.score = scores[i];
}

/*
 * Lets `joining` join, and runs them with all before them: to the layer at which the next join, and
 * back into `stream`; or if there are no more, to their scores.
 */
static void run_stretch(Trials *trials, Span joining, View stream) {
    Run *run = trials->run;
    size_t stack = trials->stack, n = joining.first + joining.count;
    Excerpts excerpts = {trials->excerpts, n};
    Batch batches[2];
    Pass pass = excerpts_pass(run, trials->forward, &trials->hooks, excerpts, batches);
    const Layout *layout = &batches[stack].layout;
    pass.first = (Site){stack, trials->items[joining.first].layer};
    pass.past = find_past(trials, layout);
    if (stack == DECODER)
        give_source(trials, excerpts, &pass);
    stream = view_rows(stream, 0, layout->n_tokens);
    if (pass.first.layer > 0) {
        for (size_t i = joining.first; i < n && run_ok(run); i++)
            join(trials, &trials->items[i], stream, &layout->sequences[i]);
        pass.stream = stream;
    }
    if (n < trials->count)
        pass.last = (Site){stack, trials->items[n].layer - 1, POINT_RESID_POST};
    View x = transformer_forward(run, &pass);
    if (n < trials->count)
        op_copy(run, x, stream);
    else
        read_scores(trials, &batches[arch_last_stack(trials->arch)], x);
}

static void run_wave(Trials *trials) {
    Run *run = trials->run;
    ArenaMark wave = arena_mark(&run->scratch);
    View stream = op_result(run, trials->n_tokens, arch_d_streams(trials->arch));
    for (Span joining = {0}; joining.first < trials->count && run_continue(run);) {
        size_t layer = trials->items[joining.first].layer;
        while (joining.first + joining.count < trials->count &&
               trials->items[joining.first + joining.count].layer == layer)
            joining.count++;
        ArenaMark mark = arena_mark(&run->scratch);
        run_stretch(trials, joining, stream);
        arena_release(&run->scratch, mark);
        joining = (Span){joining.first + joining.count, 0};
    }
    arena_release(&run->scratch, wave);
    trials->count = trials->n_tokens = trials->n_keys = 0;
}

/* Whether a wave of this size would be too large. Sharing must not push a trial over the limit. */
static bool is_too_large(const Trials *trials, size_t n_tokens, size_t n_keys) {
    const SweepPlan *plan = trials->plan;
    const LayerSpec *spec = arch_layer(trials->arch, trials->stack, 0);
    size_t n_values = size_add(size_mul(n_keys, 2 * spec->n_key_heads * spec->d_head),
                               size_mul(n_tokens, plan->changes->after.n_cols));
    size_t n_bytes = size_add(pass_least_memory(trials->arch, trials->stack, n_tokens),
                              size_mul(n_values, sizeof(float)));
    return n_tokens > WAVE_TOKENS || n_keys > WAVE_KEYS || n_bytes > trials->run->budget.limit / 8;
}

static void enlist(Trials *trials, Place place, size_t n_skipped) {
    size_t n_tokens = 0, n_keys = 0;
    for (size_t stack = 0; stack < arch_n_stacks(trials->arch); stack++) {
        n_keys += whole_row(trials, stack, place.row)->length;
        n_tokens += stack < trials->stack ? 0 : whole_row(trials, stack, place.row)->length;
    }
    n_tokens -= n_skipped;
    if (!trials->plan->is_entangled &&
        is_too_large(trials, trials->n_tokens + n_tokens, trials->n_keys + n_keys))
        run_wave(trials);
    Site site = trials->plan->sweep->edits.items[place.edit].site;
    trials->items[trials->count] = (Trial){place, trials_first_layer(trials->arch, site)};
    trials->excerpts[trials->count++] = (Excerpt){place.row, n_skipped};
    trials->n_tokens += n_tokens;
    trials->n_keys += n_keys;
}

/* The first position at which the place's edit changes a bit, or SIZE_MAX. */
static size_t first_change(const SweepPlan *plan, Place place) {
    Change change = plan->changes[place.edit];
    for (size_t t = place.positions.first; t < place.positions.first + place.positions.count; t++) {
        for (size_t h = place.heads.first; h < place.heads.first + place.heads.count; h++) {
            View before = sweep_line(plan, change.before, place.row, h, t);
            const void *after = sweep_line(plan, change.after, place.row, h, t).data;
            if (memcmp(before.data, after, before.n_cols * sizeof(float)) != 0)
                return t;
        }
    }
    return SIZE_MAX;
}

static void try_alone(Trials *trials, Place place) {
    size_t first = first_change(trials->plan, place);
    if (trials->plan->may_skip ? first <= trials->aims[place.row].position : first != SIZE_MAX)
        enlist(trials, place, trials->plan->may_skip ? first : 0);
}

/* A wave of all the request's rows, in which the swept ones have this cell's change. */
static void try_together(Trials *trials, Cell cell) {
    const SweepPlan *plan = trials->plan;
    for (size_t row = 0; row < plan->kept.count; row++)
        enlist(trials, (Place){cell.edit, row}, 0);
    for (; cell.row < plan->result->shape.dims[AXIS_ROWS]; cell.row++) {
        Place place = sweep_place(plan, cell);
        if (place.positions.count > 0 || !plan->sweep->is_over_positions)
            trials->items[place.row].place = place;
    }
    run_wave(trials);
}

void trials_run(Trials *trials, const Aim *aims, View encoded) {
    Run *run = trials->run;
    const SweepPlan *plan = trials->plan;
    size_t most = size_max(WAVE_TOKENS, plan->kept.count);
    trials->aims = aims;
    trials->encoded = encoded;
    trials->items = arena_alloc(&run->scratch, most, sizeof *trials->items);
    trials->excerpts = arena_alloc(&run->scratch, most, sizeof *trials->excerpts);
    attach_hooks(trials);
    for (Cell cell = {0}; cell.edit < plan->sweep->edits.count && run_continue(run);
         sweep_next(plan, &cell)) {
        if (!plan->is_entangled)
            try_alone(trials, sweep_place(plan, cell));
        else if (cell.row == 0)
            try_together(trials, cell);
    }
    run_wave(trials);
}
