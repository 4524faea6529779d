#include "core/tasks/generate/transcript.h"

#include "core/base/size.h"
#include "core/text/unicode.h"

/* The bytes of an unfinished character decode to a REPLACEMENT_CHARACTER. */
enum { BROKEN_SIZE = sizeof REPLACEMENT_CHARACTER - 1, TOKENS_PER_CHARACTER = 4 };

static bool has_text(const Tokenizer *tokenizer, int32_t id) {
    return (size_t)id < tokenizer_size(tokenizer) && !tokenizer_is_special(tokenizer, id);
}

static Text decode(Arena *arena, const Tokenizer *tokenizer, const Transcript *transcript) {
    Text text = tokenizer_decode(arena, tokenizer, transcript->window, transcript->n_tokens, true);
    return text.data ? text : text_of("");
}

static void keep_last(Transcript *transcript, size_t n) {
    memmove(transcript->window, transcript->window + transcript->n_tokens - n,
            n * sizeof *transcript->window);
    transcript->n_tokens = n;
}

/* The text less as many as `n_most` broken characters at its end. */
static Text trim_broken(Text text, size_t n_most) {
    for (; n_most > 0 && text.size >= BROKEN_SIZE; n_most--, text.size -= BROKEN_SIZE)
        if (memcmp(text.data + text.size - BROKEN_SIZE, REPLACEMENT_CHARACTER, BROKEN_SIZE) != 0)
            break;
    return text;
}

Transcript transcript_start(Run *run, const Transcriber *transcriber, Ids prompt) {
    const Tokenizer *tokenizer = transcriber->tokenizer;
    Transcript start = {.fresh = text_of(""), .held = text_of(""), .seen = text_of("")};
    Transcript tail = start;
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
static Text decode_window(Run *run, const Tokenizer *tokenizer, Transcript *transcript) {
    Text text = decode(&run->kept, tokenizer, transcript);
    if (text_has_prefix(text, transcript->seen))
        return text;
    /* With byte fallback, an unfinished character breaks the whole ones before it, too. */
    keep_last(transcript, transcript->n_tokens - transcript->n_settled);
    transcript->n_settled = 0;
    transcript->seen.size = 0;
    return decode(&run->kept, tokenizer, transcript);
}

/* Returns the window's characters that are new and whole, and leaves room for another token. */
static Text take_characters(Run *run, const Tokenizer *tokenizer, Transcript *transcript,
                            bool is_last) {
    Text text = decode_window(run, tokenizer, transcript);
    Text rest = {text.data + transcript->seen.size, text.size - transcript->seen.size};
    bool is_full = transcript->n_tokens == TRANSCRIPT_WINDOW;
    Text whole = trim_broken(rest, is_last ? 0 : is_full ? 1 : SIZE_MAX);
    bool is_finished = whole.size == rest.size;
    if (!is_full && (!is_finished || whole.size == 0)) {
        transcript->seen = (Text){text.data, transcript->seen.size + whole.size};
        return whole;
    }
    size_t n_new = transcript->n_tokens - transcript->n_settled;
    keep_last(transcript, is_full ? TOKENS_PER_CHARACTER : n_new);
    transcript->n_settled = transcript->n_tokens;
    transcript->seen = trim_broken(decode(&run->kept, tokenizer, transcript), is_finished ? 0 : 1);
    return whole;
}

/* Where the earliest stop string starts, or the text's size. */
static size_t find_stop(const Transcriber *transcriber, Text text) {
    size_t first = text.size;
    for (size_t i = 0; i < transcriber->n_stops; i++) {
        const Text *stop = &transcriber->stops[i];
        const char *found = memmem(text.data, text.size, stop->data, stop->size);
        first = found ? size_min(first, (size_t)(found - text.data)) : first;
    }
    return first;
}

/* Where the longest end of the text that a stop string begins with starts, or the text's size. */
static size_t find_start_of_stop(const Transcriber *transcriber, Text text) {
    for (size_t at = 0; at < text.size; at++)
        for (size_t i = 0; i < transcriber->n_stops; i++)
            if (transcriber->stops[i].size > text.size - at &&
                memcmp(transcriber->stops[i].data, text.data + at, text.size - at) == 0)
                return at;
    return text.size;
}

/* A special token has no text to search, so a stop string can only name it whole. */
static bool is_stop_token(Run *run, const Transcriber *transcriber, int32_t token) {
    if (transcriber->n_stops == 0 || has_text(transcriber->tokenizer, token))
        return false;
    Text piece = tokenizer_piece(&run->scratch, transcriber->tokenizer, token);
    for (size_t i = 0; piece.data && i < transcriber->n_stops; i++)
        if (text_equals(transcriber->stops[i], piece))
            return true;
    return false;
}

void transcript_add(Run *run, const Transcriber *transcriber, Transcript *transcript, int32_t token,
                    bool is_last) {
    const Tokenizer *tokenizer = transcriber->tokenizer;
    transcript->fresh = text_of("");
    bool is_stop = is_stop_token(run, transcriber, token);
    is_last |= is_stop;
    if (!tokenizer || (!has_text(tokenizer, token) && !is_last))
        return;
    if (has_text(tokenizer, token))
        transcript->window[transcript->n_tokens++] = token;
    Text held = transcript->held, added = take_characters(run, tokenizer, transcript, is_last);
    char *joined = arena_alloc(&run->kept, held.size + added.size + 1, 1);
    if (!joined)
        return;
    memcpy(mempcpy(joined, held.data, held.size), added.data, added.size);
    Text text = {joined, held.size + added.size};

    size_t end = find_stop(transcriber, text);
    transcript->has_stopped = is_stop || end < text.size;
    if (!transcript->has_stopped && !is_last)
        end = find_start_of_stop(transcriber, text);
    transcript->fresh = (Text){joined, end};
    transcript->held = (Text){joined + end, text.size - end};
}
