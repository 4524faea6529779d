#include "core/tasks/generate/detokenizer.h"

#include "core/base/size.h"
#include "core/text/unicode.h"

/* The bytes of an unfinished character decode to a REPLACEMENT_CHARACTER. */
enum { BROKEN_SIZE = sizeof REPLACEMENT_CHARACTER - 1, TOKENS_PER_CHARACTER = 4 };

static bool has_text(const Tokenizer *tokenizer, int32_t id) {
    return (size_t)id < tokenizer_size(tokenizer) && !tokenizer_is_special(tokenizer, id);
}

static Text decode(Arena *arena, const Tokenizer *tokenizer, const Detokenized *state) {
    Text text = tokenizer_decode_part(arena, tokenizer, state->window, state->n_tokens, true);
    return text.data ? text : text_of("");
}

static void keep_last(Detokenized *state, size_t n) {
    memmove(state->window, state->window + state->n_tokens - n, n * sizeof *state->window);
    state->n_tokens = n;
}

/* The text less as many as `n_most` broken characters at its end. */
static Text trim_broken(Text text, size_t n_most) {
    for (; n_most > 0 && text.size >= BROKEN_SIZE; n_most--, text.size -= BROKEN_SIZE)
        if (memcmp(text.data + text.size - BROKEN_SIZE, REPLACEMENT_CHARACTER, BROKEN_SIZE) != 0)
            break;
    return text;
}

Detokenized detokenizer_start(Run *run, const Detokenizer *detokenizer, Ids prompt) {
    const Tokenizer *tokenizer = detokenizer->tokenizer;
    Detokenized start = {
        .fresh = text_of(""), .held = text_of(""), .unclean = text_of(""), .seen = text_of("")};
    Detokenized tail = start;
    /* The context is the shortest end of the prompt that is some whole characters. */
    for (size_t i = prompt.count; tokenizer && i-- > 0 && tail.n_tokens < TOKENS_PER_CHARACTER;) {
        if (!has_text(tokenizer, prompt.items[i]))
            continue;
        memmove(tail.window + 1, tail.window, tail.n_tokens * sizeof *tail.window);
        tail.window[0] = prompt.items[i];
        tail.n_settled = ++tail.n_tokens;
        tail.seen = decode(&run->kept, tokenizer, &tail);
        if (!memmem(tail.seen.data, tail.seen.size, REPLACEMENT_CHARACTER, BROKEN_SIZE))
            start = tail;
        if (start.seen.size > 0)
            break;
    }
    return start;
}

/* The window's text, which starts with `seen`. */
static Text decode_window(Run *run, const Tokenizer *tokenizer, Detokenized *state) {
    Text text = decode(&run->kept, tokenizer, state);
    if (text_has_prefix(text, state->seen))
        return text;
    /* With byte fallback, an unfinished character breaks the whole ones before it, too. */
    keep_last(state, state->n_tokens - state->n_settled);
    state->n_settled = 0;
    state->seen.size = 0;
    return decode(&run->kept, tokenizer, state);
}

/* Returns the window's characters that are new and whole, and leaves room for another token. */
static Text take_characters(Run *run, const Tokenizer *tokenizer, Detokenized *state,
                            bool is_last) {
    Text text = decode_window(run, tokenizer, state);
    Text rest = {text.data + state->seen.size, text.size - state->seen.size};
    bool is_full = state->n_tokens == DETOKENIZER_WINDOW;
    Text whole = trim_broken(rest, is_last ? 0 : is_full ? 1 : SIZE_MAX);
    bool is_finished = whole.size == rest.size;
    if (!is_full && (!is_finished || whole.size == 0)) {
        state->seen = (Text){text.data, state->seen.size + whole.size};
        return whole;
    }
    size_t n_new = state->n_tokens - state->n_settled;
    keep_last(state, is_full ? TOKENS_PER_CHARACTER : n_new);
    state->n_settled = state->n_tokens;
    state->seen = trim_broken(decode(&run->kept, tokenizer, state), is_finished ? 0 : 1);
    return whole;
}

/* Where the earliest stop string starts, or the text's size. */
static size_t find_stop(const Detokenizer *detokenizer, Text text) {
    size_t first = text.size;
    for (size_t i = 0; i < detokenizer->n_stops; i++) {
        const Text *stop = &detokenizer->stops[i];
        const char *found = memmem(text.data, text.size, stop->data, stop->size);
        first = found ? size_min(first, (size_t)(found - text.data)) : first;
    }
    return first;
}

/* Where the longest end of the text that a stop string begins with starts, or the text's size. */
static size_t find_start_of_stop(const Detokenizer *detokenizer, Text text) {
    for (size_t at = 0; at < text.size; at++)
        for (size_t i = 0; i < detokenizer->n_stops; i++)
            if (detokenizer->stops[i].size > text.size - at &&
                memcmp(detokenizer->stops[i].data, text.data + at, text.size - at) == 0)
                return at;
    return text.size;
}

/* A special token has no text to search, so a stop string can only name it whole. */
static bool is_stop_token(Run *run, const Detokenizer *detokenizer, int32_t token) {
    if (detokenizer->n_stops == 0 || has_text(detokenizer->tokenizer, token))
        return false;
    Text piece = tokenizer_piece(&run->scratch, detokenizer->tokenizer, token);
    for (size_t i = 0; piece.data && i < detokenizer->n_stops; i++)
        if (text_equals(detokenizer->stops[i], piece))
            return true;
    return false;
}

void detokenizer_add(Run *run, const Detokenizer *detokenizer, Detokenized *state, int32_t token,
                     bool is_last) {
    const Tokenizer *tokenizer = detokenizer->tokenizer;
    state->fresh = text_of("");
    bool is_stop = is_stop_token(run, detokenizer, token);
    is_last |= is_stop;
    if (!tokenizer || (!has_text(tokenizer, token) && !is_last))
        return;
    if (has_text(tokenizer, token))
        state->window[state->n_tokens++] = token;
    Text held = state->held, added = take_characters(run, tokenizer, state, is_last);
    added = tokenizer_clean_up(&run->kept, tokenizer, &state->unclean, added, is_last);
    char *joined = arena_alloc(&run->kept, held.size + added.size + 1, 1);
    if (!joined)
        return;
    memcpy(mempcpy(joined, held.data, held.size), added.data, added.size);
    Text text = {joined, held.size + added.size};

    size_t end = find_stop(detokenizer, text);
    state->has_stopped = is_stop || end < text.size;
    if (!state->has_stopped && !is_last)
        end = find_start_of_stop(detokenizer, text);
    state->fresh = (Text){joined, end};
    state->held = (Text){joined + end, text.size - end};
}
