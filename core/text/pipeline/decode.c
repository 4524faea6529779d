/*
 * Ids to text, and to labels. Text goes through the tokenizer's decoder, which needs the neighbours
 * of a token. A label shows one token alone, so it undoes only the vocabulary's spelling.
 */
#include <stdio.h>

#include "core/text/pipeline/pipeline.h"

/* Only a hostile regular expression comes near it. */
#define MAX_DECODE_SECONDS 30

static Text copy_of(Arena *arena, Text text) {
    const char *copy = arena_copy(arena, text.data, text.size);
    return (Text){copy, copy ? text.size : 0};
}

static Text decode(Run *run, const Tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                   bool skip_special_tokens) {
    Text *tokens = arena_alloc(&run->scratch, n_ids, sizeof *tokens);
    size_t n_tokens = 0, size = 0;
    for (size_t i = 0; tokens && i < n_ids; i++) {
        const AddedToken *added = added_by_id(&tokenizer->added, ids[i]);
        Text token = added ? added->sought : vocab_text(&tokenizer->source.model.vocab, ids[i]);
        if (token.data && !(skip_special_tokens && added && added->is_special)) {
            tokens[n_tokens++] = token;
            size += token.size + 1;
        }
    }
    Workspace ws = workspace_start(run, size);
    return decoder_run(&ws, &tokenizer->decoder, tokens, n_tokens);
}

Text tokenizer_decode_part(Arena *arena, const Tokenizer *tokenizer, const int32_t *ids,
                           size_t n_ids, bool skip_special_tokens) {
    /* With a run of its own, only the result stays in the arena, however long a stream is. */
    Run run;
    run_start(&run, &(RunOptions){.budget = arena->budget, .timeout = MAX_DECODE_SECONDS});
    Text text = decode(&run, tokenizer, ids, n_ids, skip_special_tokens);
    if (!run_ok(&run))
        error_pass_on(arena->error, &run.error);
    text = copy_of(arena, text);
    run_finish(&run);
    return text;
}

/* In place. Each rule only takes spaces away. */
static size_t clean_up(char *data, size_t size) {
    static const char *const rules[] = {" .",   " ?",  " !",  " ,",   " ' ",
                                        " n't", " 'm", " 's", " 've", " 're"};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        Text rule = text_of(rules[i]);
        size_t n_kept = 0;
        for (size_t at = 0, end = 0; at < size; at++) {
            if (at >= end && text_has_prefix((Text){data + at, size - at}, rule))
                end = at + rule.size;
            if (at >= end || data[at] != ' ')
                data[n_kept++] = data[at];
        }
        size = n_kept;
    }
    data[size] = '\0';
    return size;
}

/* Where the end starts that more text could yet make part of a rule. */
static size_t find_open_end(Text text) {
    size_t open = text.size;
    for (size_t at = text.size; at > 0 && text.data[at - 1] && strchr(" 'nrv", text.data[at - 1]);
         at--)
        open = text.data[at - 1] == ' ' ? at - 1 : open;
    return open;
}

Text tokenizer_clean_up(Arena *arena, const Tokenizer *tokenizer, Text *waiting, Text part,
                        bool is_last) {
    if (!tokenizer->cleans_up || !part.data)
        return part;
    char *data = arena_alloc(arena, waiting->size + part.size + 1, 1);
    if (!data)
        return (Text){0};
    memcpy(mempcpy(data, waiting->data, waiting->size), part.data, part.size);
    Text text = {data, waiting->size + part.size};
    size_t size = is_last ? text.size : find_open_end(text);
    *waiting = copy_of(arena, text_slice(text, size, text.size));
    return waiting->data ? (Text){data, clean_up(data, size)} : (Text){0};
}

Text tokenizer_decode(Run *run, const Tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                      bool skip_special_tokens) {
    ArenaMark mark = arena_mark(&run->scratch);
    Text text = decode(run, tokenizer, ids, n_ids, skip_special_tokens);
    if (run_continue(run))
        text = tokenizer_clean_up(&run->scratch, tokenizer, &(Text){"", 0}, text, true);
    text = copy_of(&run->kept, text);
    arena_release(&run->scratch, mark);
    return text;
}

/* Writes at most token.size bytes: those that the token stands for. */
static size_t unspell(const Spelling *spelling, Text token, char *bytes) {
    if (spelling->has_byte_tokens && token_to_byte(token) >= 0) {
        bytes[0] = (char)token_to_byte(token);
        return 1;
    }
    if (spelling->is_byte_level)
        return token_to_bytes(token, bytes);
    Text marker = spelling->space_marker;
    size_t size = 0;
    for (size_t at = 0; at < token.size; size++) {
        bool is_space =
            marker.size > 0 && text_has_prefix(text_slice(token, at, token.size), marker);
        bytes[size] = is_space ? ' ' : token.data[at];
        at += is_space ? marker.size : 1;
    }
    return size;
}

static Text make_readable(Arena *arena, Text bytes) {
    char *label = arena_alloc(arena, bytes.size + 1, strlen("<0xE2>")), *end = label;
    if (!label)
        return (Text){0};
    for (size_t at = 0, size; at < bytes.size; at += size)
        if (utf8_measure(bytes, at, &size))
            end = mempcpy(end, bytes.data + at, size);
        else
            for (size_t i = 0; i < size; i++)
                end += sprintf(end, "<0x%02X>", (uint8_t)bytes.data[at + i]);
    *end = '\0';
    return (Text){label, (size_t)(end - label)};
}

Text tokenizer_bytes(Arena *arena, const Tokenizer *tokenizer, int32_t id) {
    const AddedToken *added = added_by_id(&tokenizer->added, id);
    if (added)
        return copy_of(arena, added->content);
    Text token = vocab_text(&tokenizer->source.model.vocab, id);
    if (!token.data)
        return copy_of(arena, text_of(""));
    char *data = arena_alloc(arena, token.size + 1, 1);
    if (!data)
        return (Text){0};
    Text bytes = {data, unspell(&tokenizer->spelling, token, data)};
    data[bytes.size] = '\0';
    return bytes;
}

Text tokenizer_piece(Arena *arena, const Tokenizer *tokenizer, int32_t id) {
    if (!added_by_id(&tokenizer->added, id) &&
        !vocab_text(&tokenizer->source.model.vocab, id).data) {
        const char *label = arena_printf(arena, "<id:%d>", id);
        return label ? text_of(label) : (Text){0};
    }
    Text bytes = tokenizer_bytes(arena, tokenizer, id);
    return !bytes.data || utf8_is_valid(bytes) ? bytes : make_readable(arena, bytes);
}
