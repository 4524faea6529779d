#include "core/tasks/spans/windows.h"

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/tasks/batched.h"
#include "core/tasks/circuits/excerpt.h"
#include "core/tasks/cost.h"

/* Enough that reading the weights costs little. */
enum { WAVE_TOKENS = 1152 };

static Span sliding_tokens(const TextRow *row) {
    int32_t sequence = 0;
    for (size_t i = 0; i < row->n_tokens; i++)
        sequence |= row->tokens[i].sequence == 1;
    size_t first = 0, end = row->n_tokens;
    while (first < end && row->tokens[first].sequence != sequence)
        first++;
    while (end > first && row->tokens[end - 1].sequence != sequence)
        end--;
    return (Span){first, end - first};
}

/* A row's first window. */
static Window open_window(Run *run, const Reading *reading, size_t b) {
    const TextRow *row = &reading->rows[b];
    Span sliding = sliding_tokens(row);
    if (reading->window == 0 || row->n_tokens <= reading->window)
        return (Window){b, sliding, sliding};
    size_t n_fixed = row->n_tokens - sliding.count;
    size_t room = reading->window - size_min(n_fixed, reading->window);
    if (room <= reading->stride)
        run_invalid(run, "out_of_range", "stride",
                    "`stride` is %zu, but must be less than the %zu tokens that a window of row "
                    "%zu has room for: this model takes %zu, and %zu special tokens or tokens "
                    "before `text_pair` are in every window.",
                    reading->stride, room, b, reading->window, n_fixed);
    return (Window){b, sliding, {sliding.first, room}};
}

/* Moves a window on, unless it is the row's last. */
static bool slide(Window *window, size_t stride) {
    size_t end = span_end(window->sliding);
    if (span_end(window->part) == end)
        return false;
    window->part.first += window->part.count - stride;
    window->part.count = size_min(window->part.count, end - window->part.first);
    return true;
}

/* Counts the windows, and lists them unless `items` is NULL. */
static size_t list_windows(Run *run, const Reading *reading, Window *items) {
    size_t count = 0, n_rows = reading->forward->sides[0].batch.layout.n_sequences;
    for (size_t b = 0; b < n_rows && run_continue(run); b++) {
        Window window = open_window(run, reading, b);
        do {
            if (items)
                items[count] = window;
            count++;
        } while (run_ok(run) && slide(&window, reading->stride));
    }
    return count;
}

Windows windows_cut(Run *run, const Reading *reading) {
    Window *items = ARENA_NEW(&run->scratch, Window, list_windows(run, reading, NULL));
    size_t count = items ? list_windows(run, reading, items) : 0;
    return (Windows){items, run_ok(run) ? count : 0};
}

/* In run->scratch. Each sequence keeps its `row`, by which masks and edits find what is theirs. */
static Batch make_batch(Run *run, const Reading *reading, Windows windows) {
    const Batch *whole = &forward_last_side(reading->forward)->batch;
    Batch batch = *whole;
    batch.layout = (Layout){ARENA_NEW(&run->scratch, Sequence, windows.count)};
    for (size_t w = 0; w < windows.count && run_ok(run); w++) {
        Sequence sequence = whole->layout.sequences[windows.items[w].row];
        sequence.first = batch.layout.n_tokens;
        sequence.length = window_length(reading, &windows.items[w]);
        layout_append(&batch.layout, sequence);
    }
    size_t *sources = ARENA_NEW(&run->scratch, size_t, batch.layout.n_tokens);
    batch.ids = ARENA_NEW(&run->scratch, int32_t, batch.layout.n_tokens);
    int32_t mask = spans_mask_id(reading->forward->model);
    for (size_t w = 0, at = 0; w < windows.count && run_ok(run); w++) {
        const Window *window = &windows.items[w];
        for (size_t i = 0; i < batch.layout.sequences[w].length; i++, at++) {
            size_t token = window_token(window, i);
            sources[at] = whole->layout.sequences[window->row].first + token;
            batch.ids[at] = span_contains(window->masked, token) ? mask : whole->ids[sources[at]];
        }
    }
    TokenRows tokens = {sources, batch.layout.n_tokens};
    batch.type_ids = excerpts_pick(run, tokens, whole->type_ids, sizeof *whole->type_ids);
    batch.positions = excerpts_pick(run, tokens, whole->positions, sizeof *whole->positions);
    batch.is_padding = excerpts_pick(run, tokens, whole->is_padding, sizeof *whole->is_padding);
    return batch;
}

/* Whether these are the request's own rows. They run together, since an edit may join them. */
static bool are_whole_rows(const Reading *reading, Windows windows) {
    return reading->window == 0 && windows.items[0].masked.count == 0;
}

static size_t count_in_wave(const Reading *reading, Windows rest) {
    if (are_whole_rows(reading, rest))
        return rest.count;
    size_t n = 1, n_tokens = window_length(reading, rest.items);
    for (; n < rest.count; n++) {
        n_tokens += window_length(reading, &rest.items[n]);
        if (n_tokens > WAVE_TOKENS)
            break;
    }
    return n;
}

static bool check_cost(Run *run, const Reading *reading, Windows windows) {
    double cost = 0;
    for (size_t w = 0; w < windows.count && run_continue_at(run, w); w++) {
        size_t length = window_length(reading, &windows.items[w]);
        cost += (double)length * cost_of_token(&reading->forward->model->arch, 0, 0, length);
    }
    double seconds = cost_in_seconds(run, cost), limit = run->options.timeout;
    if (limit == 0 || seconds <= limit)
        return run_ok(run);
    bool masks = windows.items[0].masked.count > 0;
    return error_set(&run->error, ERROR_LIMIT, "too_many_tokens", "text",
                     "`text` would be read in %zu passes, one for each %s, which would take about "
                     "%.1f s, and the limit is %g s (--timeout). %s",
                     windows.count, masks ? "masked token" : "window", seconds, limit,
                     masks ? "The cost grows as a row's length squared: send a row for each "
                             "sentence."
                           : "Send less text, or give a smaller `stride`.");
}

void windows_run(Run *run, Reading *reading, Windows windows, WaveReader *read, void *context) {
    const Forward *forward = reading->forward;
    const Arch *arch = &forward->model->arch;
    size_t stack = arch_last_stack(arch);
    if (!run_ok(run) || windows.count == 0 ||
        (!are_whole_rows(reading, windows) && !check_cost(run, reading, windows)))
        return;
    Hooks hooks = {0};
    edits_attach(run, &hooks, arch, forward->edits, forward->sides[0].batch.layout.n_sequences);
    while (windows.count > 0 && run_continue(run)) {
        ArenaMark mark = arena_mark(&run->scratch);
        size_t n = count_in_wave(reading, windows);
        Batch batch = make_batch(run, reading, (Windows){windows.items, n});
        Pass pass = forward_pass(forward, &hooks);
        pass.batches[stack] = &batch;
        pass.last = site_of_output(arch, stack);
        if (run_expect_memory(run, pass_least_memory(arch, stack, batch.layout.n_tokens)))
            batched_forward(run, &pass);
        reading->has_blind_query |= pass.has_blind_query;
        if (run_ok(run))
            read(run, &(Wave){windows.items, &batch, pass.outputs[stack]}, context);
        arena_release(&run->scratch, mark);
        windows = (Windows){windows.items + n, windows.count - n};
    }
}

View wave_logits(Run *run, const Model *model, const Wave *wave) {
    View logits = transformer_logits(run, model, wave->output, ALL_OUTPUTS);
    for (size_t i = 0; i < logits.n_rows && run_continue_at(run, i); i++)
        if (!kernels.all_finite(view_row(logits, i), logits.n_cols))
            results_refuse_overflow(run, "logits");
    return logits;
}
