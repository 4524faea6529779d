/*
 * The log-probability of each word between spaces, which is the sum over its tokens.
 *
 * A decoder scores a token from those before it. A masked-token model hides each token in turn,
 * with the rest of its word, which would give it away: the pseudo-log-likelihood of Kauf and
 * Ivanova (2023).
 */
#include "core/base/size.h"
#include "core/ops/op.h"
#include "core/tasks/head_results.h"
#include "core/tasks/spans/windows.h"

/* Whether a window masks this token. Two that share it divide their overlap in the middle. */
static bool masks_token(const Window *window, size_t token, size_t stride) {
    bool is_first = window->part.first == window->sliding.first;
    bool is_last = span_end(window->part) == span_end(window->sliding);
    if (!span_contains(window->sliding, token))
        return is_first;
    return (is_first || token >= window->part.first + stride / 2) &&
           (is_last || token < span_end(window->part) - (stride - stride / 2));
}

/* A copy of a window for each token that it masks. */
static Windows mask_in_turn(Run *run, const Reading *reading, Windows windows) {
    size_t n_tokens = reading->forward->sides[0].batch.layout.n_tokens;
    Windows masked = {ARENA_NEW(&run->scratch, Window, n_tokens)};
    for (size_t w = 0; w < windows.count && run_continue(run); w++) {
        Window window = windows.items[w];
        const TextRow *row = &reading->rows[window.row];
        for (size_t token = 0, end = 0; token < row->n_tokens; token++) {
            if (row->tokens[token].sequence < 0 || !masks_token(&window, token, reading->stride))
                continue;
            end = size_max(end, token + 1);
            while (end < row->n_tokens && tokens_share_word(row->tokens[token], row->tokens[end]))
                end++;
            window.masked = (Span){token, end - token};
            masked.items[masked.count++] = window;
        }
    }
    return masked;
}

typedef struct {
    const Reading *reading;
    const Layout *layout; /* of the whole rows */
    float *logprobs;      /* (tokens): -inf until one is scored */
    bool *is_claimed;     /* (tokens): by a window, so that a later one does not score it again */
} Scores;

/* The token of the row that is predicted at a window's i-th position, or SIZE_MAX. */
static size_t predicted_at(const Arch *arch, const Wave *wave, size_t w, size_t i) {
    const Window *window = &wave->windows[w];
    const Sequence *sequence = &wave->batch->layout.sequences[w];
    size_t token = window_token(window, i);
    if (!batch_is_real(wave->batch, sequence->first + i))
        return SIZE_MAX;
    if (arch->kind == ARCH_DECODER)
        return i + 1 < sequence->length && batch_is_real(wave->batch, sequence->first + i + 1)
                   ? window_token(window, i + 1)
                   : SIZE_MAX;
    return arch->kind == ARCH_ENCODER_DECODER || token == window->masked.first ? token : SIZE_MAX;
}

static void score_wave(Run *run, const Wave *wave, void *context) {
    const Scores *scores = context;
    const Model *model = scores->reading->forward->model;
    const Layout *layout = &wave->batch->layout;
    size_t *homes = ARENA_NEW(&run->scratch, size_t, layout->n_tokens); /* in `logprobs` */
    int32_t *labels = ARENA_NEW(&run->scratch, int32_t, layout->n_tokens);
    for (size_t w = 0, at = 0; labels && w < layout->n_sequences; w++) {
        size_t b = wave->windows[w].row, first = scores->layout->sequences[b].first;
        const Token *tokens = scores->reading->rows[b].tokens;
        for (size_t i = 0; i < layout->sequences[w].length; i++, at++) {
            size_t token = predicted_at(&model->arch, wave, w, i);
            labels[at] = NO_ID;
            if (token == SIZE_MAX || tokens[token].sequence < 0 ||
                scores->is_claimed[first + token])
                continue;
            labels[at] = tokens[token].id;
            homes[at] = first + token;
            scores->is_claimed[homes[at]] = true;
        }
    }
    Readout readout = {.labels = labels,
                       .log_probabilities = op_result(run, layout->n_tokens, 1).data};
    readout_run(run, model, wave->output, &readout);
    for (size_t at = 0; run_ok(run) && at < layout->n_tokens; at++)
        if (labels[at] != NO_ID)
            scores->logprobs[homes[at]] = readout.log_probabilities[at];
}

static size_t word_start(Text text, size_t at) {
    for (size_t before = at; at > 0 && !char_is_space(utf8_previous(text.data, &before));)
        at = before;
    return at;
}

static size_t word_end(Text text, size_t at) {
    for (size_t after = at; at < text.size && !char_is_space(utf8_next(text.data, &after));)
        at = after;
    return at;
}

/*
 * Adds the words of the text or of its pair. A token of white space joins the next word, and words
 * that share a token become one. One that truncation cut has no score.
 */
static void add_words(const TextRow *row, int32_t sequence, const float *logprobs,
                      TextSpans *words) {
    Text text = row->texts[sequence].text;
    TextSpan *word = NULL;
    double pending = 0;
    size_t n_read = 0; /* bytes */
    for (size_t i = 0; i < row->n_tokens; i++) {
        if (row->tokens[i].sequence != sequence)
            continue;
        pending += logprobs[i];
        Range range = text_row_range(row, i, i);
        if (range.start == range.end)
            continue;
        if (!word || range.start >= word->range.end) {
            size_t start = word_start(text, range.start);
            bool lacks_start = !word && row->is_cut[sequence] && start < range.start;
            word = &words->items[words->count++];
            *word = (TextSpan){sequence, {start, start}, lacks_start ? -INFINITY : 0};
        }
        if (range.end > word->range.end)
            word->range.end = word_end(text, range.end);
        word->score += pending;
        pending = 0;
        n_read = row->tokens[i].end;
    }
    if (word && row->is_cut[sequence] && n_read < word->range.end)
        word->score = -INFINITY;
}

TextSpans *spans_of_words(Run *run, Reading *reading) {
    const Layout *layout = &forward_last_side(reading->forward)->batch.layout;
    View logprobs = op_result(run, layout->n_tokens, 1);
    Scores scores = {reading, layout, logprobs.data,
                     ARENA_NEW(&run->scratch, bool, layout->n_tokens)};
    view_fill(logprobs, -INFINITY);
    Windows windows = windows_cut(run, reading);
    if (reading->forward->model->arch.kind == ARCH_ENCODER)
        windows = mask_in_turn(run, reading, windows);
    windows_run(run, reading, windows, score_wave, &scores);

    TextSpan *room = ARENA_NEW(&run->scratch, TextSpan, layout->n_tokens);
    TextSpans *words = ARENA_NEW(&run->scratch, TextSpans, layout->n_sequences);
    for (size_t b = 0; b < layout->n_sequences && run_continue(run); b++) {
        size_t first = layout->sequences[b].first;
        words[b].items = room + first;
        for (int32_t sequence = 0; sequence < 2; sequence++)
            add_words(&reading->rows[b], sequence, scores.logprobs + first, &words[b]);
    }
    return run_ok(run) ? words : NULL;
}
