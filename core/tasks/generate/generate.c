#include "core/tasks/generate/generate.h"

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/model/head.h"
#include "core/model/memory.h"
#include "core/ops/arrange.h"
#include "core/tasks/generate/beam.h"
#include "core/tasks/generate/gaze.h"
#include "core/tasks/generate/generate_rules.h"

/* Without beams, a row is a search with one beam, whose winner is its newest token. */
typedef struct {
    BeamSearch search;
    Random random;
    Table table;
    float *newest[N_GAZES]; /* in a stream, each token's attention takes the place of the last's */
} Row;

struct Generation {
    Generate in;
    Row *rows;
    size_t n_rows, n_steps;
    Cache cache; /* with no layers if the model cannot use one */
    Hooks hooks;
    GazeCatcher catchers[N_GAZES];
};

const char *generate_why_not(const Arch *arch) {
    if (arch->kind == ARCH_ENCODER)
        return "it is an encoder";
    return arch->head.kind == HEAD_VOCABULARY ? NULL : "its checkpoint has no head for tokens";
}

static TableForm table_form(const Generation *generation, size_t row) {
    const Generate *in = &generation->in;
    const GazeCatcher *catcher = &generation->catchers[GAZE_SELF];
    TableForm form = {indices_count(catcher->layers, catcher->n_layers),
                      gaze_n_heads(catcher),
                      .has_logprobs = in->wants_logprobs,
                      .positions = in->select.positions,
                      .top_k = in->reduce.top_k,
                      .n_tokens = in->ending.max_new_tokens,
                      .is_last_only = in->is_stream};
    if (in->wants_attention[GAZE_SELF])
        form.n_keys[GAZE_SELF] =
            catcher->n_remembered + in->prompt.layout.sequences[row].length + form.n_tokens - 1;
    if (in->wants_attention[GAZE_CROSS])
        form.n_keys[GAZE_CROSS] = in->source.layout.sequences[row].length;
    return form;
}

/* What a row's links will take, with their attention. Self-attention grows by a key a step. */
static size_t trail_memory(const TableForm *form, size_t n_beams) {
    size_t n_self = form->n_keys[GAZE_SELF] ? form->n_keys[GAZE_SELF] - form->n_tokens / 2 + 1 : 0;
    size_t n_weights = size_mul(form->n_layers * form->n_heads, n_self + form->n_keys[GAZE_CROSS]);
    size_t per_link =
        size_add(2 * sizeof(Link), form->is_last_only ? 0 : size_mul(n_weights, sizeof(float)));
    return size_mul(per_link, size_mul(form->n_tokens, n_beams));
}

static void start_row(Run *run, Generation *generation, size_t b, Results *results) {
    const Generate *in = &generation->in;
    const Sequence *sequence = &in->prompt.layout.sequences[b];
    Row *row = &generation->rows[b];
    Ids prompt =
        in->prompt.ids ? (Ids){in->prompt.ids + sequence->first, sequence->length} : (Ids){0};
    Beam first = {trail_start(run, &in->ending, prompt), b * in->n_beams};
    row->search = (BeamSearch){ARENA_NEW(&run->kept, Beam, in->n_beams), 1, first.slot,
                               sequence->length, ARENA_NEW(&run->kept, double, in->n_beams)};
    if (row->search.beams)
        row->search.beams[0] = first;
    /* Each row draws by itself, and an odd stride keeps its numbers from a neighbouring seed's. */
    random_seed(&row->random, in->seed + (uint32_t)b * 0x9E3779B9U);
    row->table = generate_table_plan(run, table_form(generation, b), results);
    const TableForm *form = &row->table.form;
    for (Gaze gaze = 0; in->is_stream && gaze < N_GAZES; gaze++)
        if (in->wants_attention[gaze])
            row->newest[gaze] = arena_alloc(
                &run->kept, size_mul(form->n_layers * form->n_heads, form->n_keys[gaze]),
                sizeof(float));
}

static void attach_hooks(Run *run, Generation *generation) {
    static const Point points[N_GAZES] = {POINT_PATTERN, POINT_CROSS_PATTERN};
    const Generate *in = &generation->in;
    const Arch *arch = &in->model->arch;
    edits_attach(run, &generation->hooks, arch, in->edits, generation->n_rows);
    for (Gaze gaze = 0; gaze < N_GAZES; gaze++) {
        generation->catchers[gaze] = (GazeCatcher){
            in->select.layers, in->select.heads, arch->n_layers[arch_last_stack(arch)],
            arch->n_heads,     in->reduce.heads, memory_n_slots(&in->prompt)};
        if (in->wants_attention[gaze])
            gaze_attach(run, &generation->hooks, arch, points[gaze], &generation->catchers[gaze]);
    }
}

Generation *generate_plan(Run *run, const Generate *generate) {
    const Arch *arch = &generate->model->arch;
    const Layout *prompt = &generate->prompt.layout, *source = &generate->source.layout;
    Generation *generation = ARENA_NEW(&run->kept, Generation, 1);
    Row *rows = ARENA_NEW(&run->kept, Row, prompt->n_sequences);
    if (!rows)
        return NULL;
    *generation = (Generation){*generate, rows, prompt->n_sequences};
    attach_hooks(run, generation);

    size_t n_slots = generation->n_rows * generate->n_beams;
    size_t n_bytes = size_add(
        stack_least_memory(arch, size_max(n_slots, size_max(prompt->n_tokens, source->n_tokens))),
        size_mul(n_slots + generate->n_beams, arch->head.n_outputs * sizeof(float)));
    Results results = {0};
    for (size_t b = 0; b < generation->n_rows; b++) {
        start_row(run, generation, b, &results);
        n_bytes = size_add(n_bytes, trail_memory(&rows[b].table.form, generate->n_beams));
    }
    if (!run_ok(run) || !results_allocate(run, &results, generate->max_values))
        return NULL;
    /* The last token is chosen but never read. */
    size_t n_remembered = memory_n_slots(&generate->prompt);
    size_t capacity = n_remembered + prompt->longest + generate->ending.max_new_tokens - 1;
    if (arch_can_cache(arch))
        generation->cache = cache_create(run, arch, n_slots, capacity, source->n_tokens);
    generation->cache.n_remembered = n_remembered;
    return run_expect_memory(run, n_bytes) ? generation : NULL;
}

/* What the next pass reads: the prompts, and from then on each running beam's newest token. */
static Batch next_batch(Run *run, Generation *generation) {
    const Batch *prompt = &generation->in.prompt;
    size_t n_most = generation->n_rows * generation->in.n_beams, n_steps = generation->n_steps;
    Batch batch = {.layout = {ARENA_NEW(&run->scratch, Sequence, n_most)},
                   .ids = ARENA_NEW(&run->scratch, int32_t, n_most),
                   .memory = prompt->memory};
    if (prompt->positions)
        batch.positions = ARENA_NEW(&run->scratch, int32_t, n_most);
    size_t *slots = ARENA_NEW(&run->scratch, size_t, n_most);
    for (size_t b = 0, at = 0; slots && b < generation->n_rows; b++) {
        const BeamSearch *search = &generation->rows[b].search;
        size_t prompt_end = prompt->layout.sequences[b].first + search->n_prompt;
        for (size_t i = 0; i < search->n_beams; i++, at++) {
            layout_append(&batch.layout, (Sequence){at, 1, b, search->n_prompt + n_steps - 1});
            batch.ids[at] = search->beams[i].last->token;
            if (prompt->positions)
                batch.positions[at] = prompt->positions[prompt_end - 1] + (int32_t)n_steps;
            slots[at] = search->beams[i].slot;
        }
    }
    generation->cache.slots = slots;
    return n_steps == 0 ? *prompt : batch;
}

/* Writes a beam's whole text, its prompt and its new tokens, into the batch from token `at` on. */
static void write_text(Run *run, const Generate *in, size_t row, const Link *last, Batch *batch,
                       size_t at) {
    const Batch *prompt = &in->prompt;
    size_t first = prompt->layout.sequences[row].first, n = prompt->layout.sequences[row].length;
    int32_t *new_ids = batch->ids + at + n;
    trail_tokens(last, new_ids);
    if (prompt->ids) {
        memcpy(batch->ids + at, prompt->ids + first, n * sizeof *batch->ids);
    } else {
        op_copy(run, view_rows(prompt->embeddings, first, n), view_rows(batch->embeddings, at, n));
        op_copy(run, stack_look_up(run, in->model, 0, new_ids, last->n_tokens),
                view_rows(batch->embeddings, at + n, last->n_tokens));
    }
    for (size_t i = 0; prompt->positions && i < n + last->n_tokens; i++)
        batch->positions[at + i] =
            i < n ? prompt->positions[first + i] : batch->positions[at + i - 1] + 1;
}

/* Where a new token may change what came before it, each pass reads every beam from its start. */
static Batch whole_texts(Run *run, const Generation *generation) {
    const Batch *prompt = &generation->in.prompt;
    size_t n_most = generation->n_rows * generation->in.n_beams;
    Batch batch = {.layout = {ARENA_NEW(&run->scratch, Sequence, n_most)}};
    for (size_t b = 0; batch.layout.sequences && b < generation->n_rows; b++) {
        const BeamSearch *search = &generation->rows[b].search;
        for (size_t i = 0; i < search->n_beams; i++)
            layout_append(&batch.layout, (Sequence){batch.layout.n_tokens,
                                                    search->n_prompt + generation->n_steps, b});
    }
    size_t n = batch.layout.n_tokens;
    batch.ids = ARENA_NEW(&run->scratch, int32_t, n);
    batch.positions = prompt->positions ? ARENA_NEW(&run->scratch, int32_t, n) : NULL;
    batch.embeddings = prompt->ids ? (View){0} : op_result(run, n, prompt->embeddings.n_cols);
    for (size_t b = 0, at = 0; batch.layout.sequences && b < generation->n_rows; b++) {
        const BeamSearch *search = &generation->rows[b].search;
        for (size_t i = 0; i < search->n_beams && run_continue(run); i++)
            write_text(run, &generation->in, b, search->beams[i].last, &batch,
                       batch.layout.sequences[at++].first);
    }
    batch.ids = prompt->ids ? batch.ids : NULL;
    return batch;
}

/* Returns the logits after each sequence's last token: the others never go through the head. */
static View run_model(Run *run, Generation *generation, const Batch *batch) {
    const Generate *in = &generation->in;
    size_t stack = arch_last_stack(&in->model->arch);
    Pass pass = {in->model, stack, batch, {.causal = true}, &generation->hooks};
    pass.cache = generation->cache.n_layers ? &generation->cache : NULL;
    for (Gaze gaze = 0; gaze < N_GAZES; gaze++)
        if (in->wants_attention[gaze])
            gaze_prepare(run, &generation->catchers[gaze], &batch->layout,
                         gaze == GAZE_CROSS ? &in->source.layout : NULL);
    pass.source = stack > 0 ? &in->source : NULL;
    /* After the first pass, a cache holds all that is needed of the source. */
    if (pass.source && (generation->n_steps == 0 || !pass.cache))
        pass.source_output =
            stack_forward(run, &(Pass){in->model, 0, pass.source, .hooks = &generation->hooks});
    View output = stack_forward(run, &pass);
    size_t n = batch->layout.n_sequences, *lasts = ARENA_NEW(&run->scratch, size_t, n);
    for (size_t i = 0; lasts && i < n; i++)
        lasts[i] = batch->layout.sequences[i].first + batch->layout.sequences[i].length - 1;
    return head_forward(run, in->model, op_gather(run, output, lasts, n));
}

static Outlook outlook_of(Run *run, const Generation *generation, const Row *row, View logits,
                          size_t sequence) {
    const Generate *in = &generation->in;
    Outlook outlook = {.logits = view_row(logits, sequence)};
    if (!kernel_all_finite(outlook.logits, logits.n_cols))
        results_refuse_overflow(run, "logits");
    if (in->wants_logprobs || in->n_beams > 1)
        outlook.log_total = kernel_log_sum_exp(outlook.logits, logits.n_cols);
    for (Gaze gaze = 0; gaze < N_GAZES; gaze++)
        if (in->wants_attention[gaze])
            outlook.attention[gaze] =
                gaze_keep(run, &generation->catchers[gaze], sequence, row->newest[gaze]);
    return outlook;
}

/* As in transformers, the rules see log-probabilities in a beam search, and otherwise logits. */
static void score_tokens(Run *run, const Generate *in, size_t row, const Link *last,
                         const Outlook *outlook, View scores) {
    const Sequence *prompt = &in->prompt.layout.sequences[row];
    size_t n_ids = prompt->length + last->n_tokens;
    int32_t *ids = arena_alloc(&run->scratch, n_ids, sizeof *ids);
    if (!ids || !scores.data)
        return;
    for (size_t i = 0; i < prompt->length; i++)
        ids[i] = in->prompt.ids ? in->prompt.ids[prompt->first + i] : NO_ID;
    trail_tokens(last, ids + prompt->length);
    memcpy(scores.data, outlook->logits, scores.n_cols * sizeof(float));
    for (size_t i = 0; in->n_beams > 1 && i < scores.n_cols; i++)
        scores.data[i] -= outlook->log_total;
    Prefix prefix = {{ids, n_ids}, last->n_tokens, last->n_tokens + 1 == in->ending.max_new_tokens};
    generate_rules_apply(run, &in->settings, prefix, scores.data, scores.n_cols);
}

static void advance_alone(Run *run, const Generate *in, Row *row, const Outlook *outlook,
                          View scores) {
    BeamSearch *search = &row->search;
    int32_t token = sample_token(run, in->sampling, &row->random, scores.data, scores.n_cols);
    search->winner = search->beams[0].last =
        token < 0 ? NULL : trail_extend(run, &in->ending, search->beams[0].last, outlook, token);
    search->n_beams = search->winner && search->winner->finish == FINISH_NONE;
}

/* The row's beams are the pass's sequences from `first` on. */
static void advance_row(Run *run, Generation *generation, size_t b, View logits, size_t first) {
    const Generate *in = &generation->in;
    Row *row = &generation->rows[b];
    BeamSearch *search = &row->search;
    Outlook *outlooks = ARENA_NEW(&run->scratch, Outlook, search->n_beams);
    View scores = op_result(run, search->n_beams, logits.n_cols);
    for (size_t i = 0; i < search->n_beams && run_continue(run); i++) {
        outlooks[i] = outlook_of(run, generation, row, logits, first + i);
        score_tokens(run, in, b, search->beams[i].last, &outlooks[i], view_rows(scores, i, 1));
    }
    if (!run_ok(run))
        return;
    BeamSettings settings = {in->n_beams, in->length_penalty, in->settings.early_stop};
    if (in->n_beams > 1)
        beam_advance(run, &settings, &in->ending, &generation->cache, search, outlooks, scores);
    else
        advance_alone(run, in, row, outlooks, scores);
    if (search->n_beams == 0 && !search->winner)
        run_invalid(run, "no_token_left", "max_new_tokens",
                    "After %s in row %zu, the checkpoint's generation settings ban "
                    "every token. Ask for fewer, or change the settings.",
                    counted(generation->n_steps, "new token").text, b);
}

bool generate_step(Run *run, Generation *generation) {
    ArenaMark mark = arena_mark(&run->scratch);
    bool rereads = generation->n_steps > 0 && !generation->cache.n_layers;
    Batch batch = rereads ? whole_texts(run, generation) : next_batch(run, generation);
    bool has_work = batch.layout.n_sequences > 0 && run_continue(run);
    View logits = has_work ? run_model(run, generation, &batch) : (View){0};
    ArenaMark after_pass = arena_mark(&run->scratch);
    for (size_t b = 0, first = 0; has_work && b < generation->n_rows && run_ok(run); b++) {
        size_t n_beams = generation->rows[b].search.n_beams;
        if (n_beams > 0)
            advance_row(run, generation, b, logits, first);
        first += n_beams;
        arena_release(&run->scratch, after_pass);
    }
    arena_release(&run->scratch, mark);
    generation->n_steps++;
    return has_work && run_ok(run);
}

const Link *generate_last(const Generation *generation, size_t row) {
    return generation->rows[row].search.winner;
}

const Table *generate_results(Run *run, const Generation *generation, size_t row) {
    const Table *table = &generation->rows[row].table;
    generate_table_fill(run, table, generate_last(generation, row));
    return table;
}
