#include "core/tasks/generate/generate.h"

#include "core/base/size.h"
#include "core/model/tables.h"
#include "core/tasks/batched.h"
#include "core/tasks/generate/beam.h"
#include "core/tasks/generate/last_query.h"
#include "core/tasks/generate/prefix_reuse.h"

/* Without beams, a row is a search with one beam, whose winner is its newest token. */
typedef struct {
    BeamSearch search;
    Random random;
    RowResults table;
    size_t n_cached; /* tokens of its prompt that an earlier request had read */
    /* Where the next token's attention goes. In a stream, it overwrites the last one's. */
    float *history[N_ATTENTION_TYPES];
} Row;

struct Generation {
    Generate in;
    Row *rows;
    size_t n_rows, n_steps;
    size_t n_bytes; /* that the steps will take */
    Cache cache;    /* with no layers if the model cannot use one */
    Hooks hooks;
    bool has_blind_query;
    LastQuery last_queries[N_ATTENTION_TYPES];
};

const char *generate_why_not(const Arch *arch) {
    if (arch->kind == ARCH_ENCODER)
        return "it is an encoder";
    return arch->head.kind == HEAD_VOCABULARY ? NULL : "its checkpoint has no head for tokens";
}

static RowForm row_form(const Generation *generation, size_t row) {
    const Generate *in = &generation->in;
    const LastQuery *last_query = &generation->last_queries[SELF_ATTENTION];
    RowForm form = {last_query_layers(last_query),      heads_left(last_query->heads),
                    .has_logprobs = in->wants_logprobs, .positions = in->select.positions.list,
                    .top_k = in->reduce.top_k,          .n_tokens = in->stopping.max_new_tokens,
                    .is_last_only = in->is_stream};
    if (in->wants_attention[SELF_ATTENTION])
        form.n_keys[SELF_ATTENTION] =
            last_query->n_memory + in->prompt.layout.sequences[row].length + form.n_tokens - 1;
    if (in->wants_attention[CROSS_ATTENTION])
        form.n_keys[CROSS_ATTENTION] = in->source.layout.sequences[row].length;
    if (in->groups)
        form.groups[in->source.layout.n_sequences ? CROSS_ATTENTION : SELF_ATTENTION] =
            in->groups[row];
    return form;
}

/* Room for the attention of each step and beam. Self-attention grows by a key a step. */
static void allocate_history(Run *run, const Generate *in, Row *row) {
    const RowForm *form = &row->table.form;
    size_t n = in->is_stream ? 1 : form->n_tokens;
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++) {
        if (!in->wants_attention[type])
            continue;
        size_t n_keys = n * form->n_keys[type] - (type == SELF_ATTENTION ? n * (n - 1) / 2 : 0);
        size_t n_lines = size_mul(form->n_layers * form->n_heads, in->n_beams);
        row->history[type] = arena_alloc(&run->kept, size_mul(n_lines, n_keys), sizeof(float));
    }
}

/* What the steps will take: the hypotheses, and the largest pass with its logits and attention. */
static size_t steps_memory(const Generation *generation, size_t capacity) {
    const Generate *in = &generation->in;
    const Arch *arch = &in->model->arch;
    const LastQuery *query = &generation->last_queries[SELF_ATTENTION];
    size_t n_slots = generation->n_rows * in->n_beams;
    size_t n_read = generation->cache.n_layers ? n_slots : size_mul(n_slots, capacity);
    size_t n_of_pass = size_max(pass_least_memory(arch, 0, in->source.layout.n_tokens),
                                pass_least_memory(arch, arch_last_stack(arch),
                                                  size_max(n_read, in->prompt.layout.n_tokens)));
    if (in->prompt_scores)
        n_of_pass =
            size_add(n_of_pass, prompt_scores_memory(arch, &in->prompt, in->n_alternatives));
    size_t n_keys = (in->wants_attention[SELF_ATTENTION] ? capacity : 0) +
                    (in->wants_attention[CROSS_ATTENTION] ? in->source.layout.longest : 0);
    size_t n_lines = indices_count(query->layers, query->n_layers) *
                     indices_count(query->heads.chosen, query->heads.n_heads);
    size_t n_floats = size_add(size_mul(n_slots + in->n_beams, arch->head.n_outputs),
                               size_mul(size_mul(n_slots, n_lines), n_keys));
    size_t per_token =
        2 * sizeof(Hypothesis) + in->n_alternatives * sizeof(TokenLogprob); /* with its text */
    return size_add(size_add(n_of_pass, size_mul(n_floats, sizeof(float))),
                    size_mul(size_mul(n_slots, in->stopping.max_new_tokens), per_token));
}

static void start_row(Run *run, Generation *generation, size_t b, Results *results) {
    const Generate *in = &generation->in;
    const Sequence *sequence = &in->prompt.layout.sequences[b];
    Row *row = &generation->rows[b];
    Ids prompt =
        in->prompt.ids ? (Ids){in->prompt.ids + sequence->first, sequence->length} : (Ids){0};
    Beam first = {hypothesis_start(run, &in->stopping, prompt), b * in->n_beams};
    row->search = (BeamSearch){ARENA_NEW(&run->kept, Beam, in->n_beams), 1, first.slot,
                               sequence->length, ARENA_NEW(&run->kept, double, in->n_beams)};
    if (row->search.beams)
        row->search.beams[0] = first;
    /* Each row draws by itself, and an odd stride keeps its numbers from a neighbouring seed's. */
    random_seed(&row->random, in->seed + (uint32_t)b * 0x9E3779B9U);
    row->table = row_results_plan(run, row_form(generation, b), results);
}

static void attach_hooks(Run *run, Generation *generation) {
    static const Point points[N_ATTENTION_TYPES] = {POINT_PATTERN, POINT_CROSS_PATTERN};
    const Generate *in = &generation->in;
    const Arch *arch = &in->model->arch;
    size_t stack = arch_last_stack(arch);
    HeadChoice heads = {in->select.heads, arch_n_heads(arch, stack), in->reduce.heads};
    LastQuery last = {in->select.layers, arch->n_layers[stack], heads, in->reduce.layers,
                      in->prompt.n_memory};
    edits_attach(run, &generation->hooks, arch, in->edits, generation->n_rows);
    if (prefix_is_reusable(run, in))
        prefix_attach(run, &generation->hooks, in);
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++) {
        generation->last_queries[type] = last;
        if (in->wants_attention[type])
            last_query_attach(run, &generation->hooks, arch, points[type],
                              &generation->last_queries[type]);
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
    Results results = {0};
    for (size_t b = 0; b < generation->n_rows && run_continue_at(run, b); b++)
        start_row(run, generation, b, &results);
    if (!run_ok(run) || !results_allocate(run, &results, generate->max_values))
        return NULL;
    for (size_t b = 0; b < generation->n_rows; b++)
        allocate_history(run, generate, &rows[b]);
    /* The last token is chosen but never read. */
    size_t n_memory = generate->prompt.n_memory;
    size_t capacity = n_memory + prompt->longest + generate->stopping.max_new_tokens - 1;
    if (!arch->variant || !arch->variant->forbids_cache)
        generation->cache = cache_create(run, arch, n_slots, capacity, source->n_tokens);
    generation->cache.n_memory = n_memory;
    generation->n_bytes = steps_memory(generation, capacity);
    return run_expect_memory(run, generation->n_bytes) ? generation : NULL;
}

size_t generate_memory(const Generation *generation) {
    return generation->n_bytes;
}

/* Writes a beam's tokens, from `sequence->n_past` on, into its rows of the batch. */
static void write_tokens(Run *run, const Generate *in, const Hypothesis *last,
                         const Sequence *sequence, Batch *batch) {
    const Batch *prompt = &in->prompt;
    Sequence own = prompt->layout.sequences[sequence->row];
    size_t n_old = own.length - size_min(sequence->n_past, own.length); /* of the prompt's */
    size_t n_new = sequence->length - n_old;
    size_t from = own.first + own.length - n_old, at = sequence->first;
    for (size_t i = n_new; i-- > 0; last = last->previous) {
        batch->ids[at + n_old + i] = last->token;
        if (prompt->positions)
            batch->positions[at + n_old + i] =
                prompt->positions[own.first + own.length - 1] + (int32_t)last->n_tokens;
    }
    if (prompt->positions)
        memcpy(batch->positions + at, prompt->positions + from, n_old * sizeof(int32_t));
    if (prompt->ids) {
        memcpy(batch->ids + at, prompt->ids + from, n_old * sizeof(int32_t));
    } else {
        op_copy(run, view_rows(prompt->embeddings, from, n_old),
                view_rows(batch->embeddings, at, n_old));
        op_copy(run, token_vectors(run, in->model, 0, batch->ids + at + n_old, n_new),
                view_rows(batch->embeddings, at + n_old, n_new));
    }
}

/* Whether a row's next position is the first past the length at which the frequencies change. */
static bool outgrows_keys(const Generation *generation, size_t row) {
    const Rotary *rotary = &generation->in.model->arch.positions.rotaries[ROTARY_GLOBAL];
    const Batch *prompt = &generation->in.prompt;
    Sequence own = prompt->layout.sequences[row];
    size_t end =
        prompt->positions ? (size_t)prompt->positions[own.first + own.length - 1] + 1 : own.length;
    return rotary->renews_cache && end + generation->n_steps == rotary->original_length + 1;
}

/* How many of a row's tokens the next pass finds in the cache. */
static size_t count_past(const Generation *generation, size_t row) {
    const Row *own = &generation->rows[row];
    if (generation->n_steps == 0)
        return own->n_cached;
    bool is_stale = generation->cache.n_layers == 0 || outgrows_keys(generation, row);
    /* An edit may copy from another row, so with edits all rows are read again together. */
    for (size_t b = 0; generation->in.edits.count > 0 && b < generation->n_rows; b++)
        is_stale |= outgrows_keys(generation, b);
    return is_stale ? 0 : own->search.n_prompt + generation->n_steps - 1;
}

/* What the next pass reads of each running beam: the tokens that the cache lacks, mostly one. */
static Batch next_batch(Run *run, Generation *generation) {
    const Batch *prompt = &generation->in.prompt;
    size_t n_most = generation->n_rows * generation->in.n_beams;
    Batch batch = {.variant = prompt->variant, .n_memory = prompt->n_memory};
    Layout *layout = &batch.layout;
    layout->sequences = ARENA_NEW(&run->scratch, Sequence, n_most);
    const Hypothesis **lasts = ARENA_NEW(&run->scratch, const Hypothesis *, n_most);
    size_t *slots = ARENA_NEW(&run->scratch, size_t, n_most);
    for (size_t b = 0; slots && b < generation->n_rows; b++) {
        const BeamSearch *search = &generation->rows[b].search;
        size_t n = search->n_prompt + generation->n_steps;
        size_t n_past = count_past(generation, b);
        for (size_t i = 0; i < search->n_beams; i++) {
            lasts[layout->n_sequences] = search->beams[i].last;
            slots[layout->n_sequences] = search->beams[i].slot;
            layout_append(layout, (Sequence){layout->n_tokens, n - n_past, b, n_past});
        }
    }
    generation->cache.slots = slots;
    if (generation->n_steps == 0 && layout->n_tokens == prompt->layout.n_tokens)
        return *prompt;
    batch.ids = ARENA_NEW(&run->scratch, int32_t, layout->n_tokens);
    if (prompt->positions)
        batch.positions = ARENA_NEW(&run->scratch, int32_t, layout->n_tokens);
    if (!prompt->ids)
        batch.embeddings = op_result(run, layout->n_tokens, prompt->embeddings.n_cols);
    for (size_t i = 0; i < layout->n_sequences && run_continue(run); i++)
        write_tokens(run, &generation->in, lasts[i], &layout->sequences[i], &batch);
    batch.ids = prompt->ids ? batch.ids : NULL;
    return batch;
}

/* Returns the logits after each sequence's last token: the others never go through the head. */
static View run_model(Run *run, Generation *generation, const Batch *batch) {
    const Generate *in = &generation->in;
    size_t stack = arch_last_stack(&in->model->arch);
    Pass pass = {.model = in->model,
                 .last = site_of_output(&in->model->arch, stack),
                 .hooks = &generation->hooks};
    pass.batches[0] = &in->source;
    pass.batches[stack] = batch;
    pass.masks[stack].causal = true;
    pass.cache = generation->cache.n_layers ? &generation->cache : NULL;
    /* After the first pass, a cache holds all that is needed of the source. */
    pass.first.stack = pass.cache && generation->n_steps > 0 ? stack : 0;
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++)
        if (in->wants_attention[type])
            last_query_prepare(run, &generation->last_queries[type], &batch->layout,
                               type == CROSS_ATTENTION ? &in->source.layout : NULL);
    View logits = batched_next_logits(run, &pass);
    generation->has_blind_query |= pass.has_blind_query;
    if (in->prompt_scores && generation->n_steps == 0)
        prompt_scores_fill(run, in->model, &in->prompt, pass.outputs[stack], in->n_alternatives,
                           in->prompt_scores);
    return logits;
}

static NextToken next_token_of(Run *run, const Generation *generation, Row *row, View logits,
                               size_t sequence) {
    const Generate *in = &generation->in;
    NextToken next = {.logits = view_row(logits, sequence)};
    if (!kernels.all_finite(next.logits, logits.n_cols))
        results_refuse_overflow(run, "logits");
    if (in->wants_logprobs || in->n_alternatives > 0 || in->n_beams > 1)
        next.log_total = kernels.log_sum_exp(next.logits, logits.n_cols);
    next.alternatives =
        sample_alternatives(run, next.logits, logits.n_cols, next.log_total, in->n_alternatives);
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++) {
        if (!in->wants_attention[type])
            continue;
        View kept = next.attention[type] =
            last_query_keep(run, &generation->last_queries[type], sequence, row->history[type]);
        row->history[type] += in->is_stream ? 0 : kept.n_rows * kept.n_cols;
    }
    return next;
}

/* As in transformers, the rules see log-probabilities in a beam search, and otherwise logits. */
static void score_tokens(Run *run, const Generate *in, size_t row, const Hypothesis *last,
                         const NextToken *next, View scores) {
    const Sequence *prompt = &in->prompt.layout.sequences[row];
    size_t n_ids = prompt->length + last->n_tokens;
    int32_t *ids = arena_alloc(&run->scratch, n_ids, sizeof *ids);
    if (!ids || !scores.data)
        return;
    for (size_t i = 0; i < prompt->length; i++)
        ids[i] = in->prompt.ids ? in->prompt.ids[prompt->first + i] : NO_ID;
    hypothesis_tokens(last, ids + prompt->length);
    memcpy(scores.data, next->logits, scores.n_cols * sizeof(float));
    for (size_t i = 0; in->n_beams > 1 && i < scores.n_cols; i++)
        scores.data[i] -= next->log_total;
    Prefix prefix = {
        {ids, n_ids}, last->n_tokens, last->n_tokens + 1 == in->stopping.max_new_tokens};
    logits_process(run, &in->settings, prefix, scores.data, scores.n_cols);
}

static void advance_alone(Run *run, const Generate *in, Row *row, const NextToken *next,
                          View scores) {
    BeamSearch *search = &row->search;
    int32_t token = sample_token(run, in->sampling, &row->random, scores.data, scores.n_cols);
    search->winner = search->beams[0].last =
        token < 0 ? NULL
                  : hypothesis_extend(run, &in->stopping, search->beams[0].last, next, token);
    search->n_beams = search->winner && search->winner->finish == FINISH_NONE;
}

/* The row's beams are the pass's sequences from `first` on. */
static void advance_row(Run *run, Generation *generation, size_t b, View logits, size_t first) {
    const Generate *in = &generation->in;
    Row *row = &generation->rows[b];
    BeamSearch *search = &row->search;
    NextToken *nexts = ARENA_NEW(&run->scratch, NextToken, search->n_beams);
    View scores = op_result(run, search->n_beams, logits.n_cols);
    for (size_t i = 0; i < search->n_beams && run_continue(run); i++) {
        nexts[i] = next_token_of(run, generation, row, logits, first + i);
        score_tokens(run, in, b, search->beams[i].last, &nexts[i], view_rows(scores, i, 1));
    }
    if (!run_ok(run))
        return;
    BeamSettings settings = {in->n_beams, in->length_penalty, in->settings.early_stop};
    if (in->n_beams > 1)
        beam_advance(run, &settings, &in->stopping, &generation->cache, search, nexts, scores);
    else
        advance_alone(run, in, row, nexts, scores);
    if (search->n_beams == 0 && !search->winner)
        run_invalid(run, "no_token_left", "max_new_tokens",
                    "After %s in row %zu, the checkpoint's generation settings ban "
                    "every token. Ask for fewer, or change the settings.",
                    counted(generation->n_steps, "new token").text, b);
}

static void recall_prefixes(Run *run, Generation *generation) {
    /* Scores need each token's output, which the prefix cache does not keep. */
    if (!prefix_is_reusable(run, &generation->in) || generation->in.prompt_scores)
        return;
    for (size_t b = 0; b < generation->n_rows && run_continue(run); b++) {
        Row *row = &generation->rows[b];
        row->n_cached =
            prefix_recall(run, &generation->in, b, &generation->cache, row->search.first_slot);
    }
}

bool generate_step(Run *run, Generation *generation) {
    if (generation->n_steps == 0)
        recall_prefixes(run, generation);
    ArenaMark mark = arena_mark(&run->scratch);
    Batch batch = next_batch(run, generation);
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

size_t generate_n_cached(const Generation *generation, size_t row) {
    return generation->rows[row].n_cached;
}

bool generate_had_blind_query(const Generation *generation) {
    return generation->has_blind_query;
}

size_t generate_n_read_at_once(const Generation *generation, size_t row) {
    const BeamSearch *search = &generation->rows[row].search;
    return search->n_prompt + (generation->cache.n_layers ? 0 : search->winner->n_tokens - 1);
}

const Hypothesis *generate_last(const Generation *generation, size_t row) {
    return generation->rows[row].search.winner;
}

const RowResults *generate_results(Run *run, const Generation *generation, size_t row) {
    const RowResults *table = &generation->rows[row].table;
    row_results_fill(run, table, generate_last(generation, row));
    return table;
}
