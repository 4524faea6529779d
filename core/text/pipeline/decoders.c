#include "core/text/pipeline/decoders.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/text/pipeline/steps.h"

/* Room for a new text, or NULL. */
static char *new_text(Workspace *ws, size_t size) {
    return workspace_spend(ws, size) ? arena_alloc(&ws->run->scratch, size, 1) : NULL;
}

Text decoder_join(Workspace *ws, const Text *tokens, size_t n_tokens, Text glue) {
    size_t size = 0;
    for (size_t i = 0; i < n_tokens; i++)
        size = size_add(size, tokens[i].size + (i > 0 ? glue.size : 0));
    char *data = new_text(ws, size), *at = data;
    for (size_t i = 0; data && i < n_tokens; i++)
        at = mempcpy(mempcpy(at, glue.data, i > 0 ? glue.size : 0), tokens[i].data, tokens[i].size);
    return data ? (Text){data, size} : text_of("");
}

static size_t decode_join(Workspace *ws, const DecodeStep *step, Text *tokens, size_t n_tokens) {
    tokens[0] = decoder_join(ws, tokens, n_tokens, step->text);
    return 1;
}

static void add_part(Workspace *ws, List *parts, Text text) {
    Text *part = list_add(ws, parts, sizeof *part);
    if (part)
        *part = text;
}

static size_t decode_replace(Workspace *ws, const DecodeStep *step, Text *tokens, size_t n_tokens) {
    List parts = {0};
    for (size_t i = 0; i < n_tokens && workspace_continue(ws); i++) {
        bool is_deleted = (i == 0 && step->replace.is_first_deleted) ||
                          (i == n_tokens - 1 && step->replace.is_last_deleted);
        bool is_changed = false;
        parts.count = 0;
        for (Scan scan = {ws, &step->pattern, tokens[i]}; scan_next(&scan);) {
            is_changed |= scan.is_match;
            if (!scan.is_match)
                add_part(ws, &parts, text_slice(tokens[i], scan.range.start, scan.range.end));
            else if (!is_deleted)
                add_part(ws, &parts, step->text);
        }
        if (is_changed)
            tokens[i] = decoder_join(ws, parts.items, parts.count, text_of(""));
    }
    return n_tokens;
}

static size_t decode_wordpiece(Workspace *ws, const DecodeStep *step, Text *tokens,
                               size_t n_tokens) {
    for (size_t i = 1; i < n_tokens && workspace_continue(ws); i++)
        tokens[i] = text_has_prefix(tokens[i], step->text)
                        ? text_slice(tokens[i], step->text.size, tokens[i].size)
                        : decoder_join(ws, (Text[]){text_of(" "), tokens[i]}, 2, text_of(""));
    return n_tokens;
}

static size_t decode_strip(Workspace *ws, const DecodeStep *step, Text *tokens, size_t n_tokens) {
    Text c = step->text;
    for (Text *token = tokens; token < tokens + n_tokens && workspace_continue(ws); token++) {
        for (size_t i = 0; i < step->strip.n_left && text_has_prefix(*token, c); i++)
            *token = text_slice(*token, c.size, token->size);
        for (size_t i = 0; i < step->strip.n_right && token->size >= c.size &&
                           text_equals(text_slice(*token, token->size - c.size, token->size), c);
             i++)
            token->size -= c.size;
    }
    return n_tokens;
}

size_t token_to_bytes(Text token, char *bytes) {
    size_t size = 0;
    for (size_t at = 0; at < token.size;) {
        int32_t byte = byte_from_char(utf8_next(token.data, &at));
        if (byte < 0) {
            memcpy(bytes, token.data, token.size);
            return token.size;
        }
        bytes[size++] = (char)byte;
    }
    return size;
}

static Text mend_utf8(Workspace *ws, Text bytes) {
    if (utf8_is_valid(bytes))
        return bytes;
    char *data = new_text(ws, size_mul(bytes.size, strlen(REPLACEMENT_CHARACTER))), *end = data;
    for (size_t at = 0, size; data && at < bytes.size; at += size) {
        bool is_valid = utf8_measure(bytes, at, &size);
        Text c = is_valid ? text_slice(bytes, at, at + size) : text_of(REPLACEMENT_CHARACTER);
        end = mempcpy(end, c.data, c.size);
    }
    return data ? (Text){data, (size_t)(end - data)} : text_of("");
}

static size_t decode_byte_level(Workspace *ws, const DecodeStep *step, Text *tokens,
                                size_t n_tokens) {
    (void)step;
    size_t capacity = 0, size = 0;
    for (size_t i = 0; i < n_tokens; i++)
        capacity += tokens[i].size;
    char *bytes = new_text(ws, capacity);
    if (!bytes)
        return 0;
    for (size_t i = 0; i < n_tokens; i++)
        size += token_to_bytes(tokens[i], bytes + size);
    tokens[0] = mend_utf8(ws, (Text){bytes, size});
    return 1;
}

int token_to_byte(Text token) {
    if (token.size != strlen("<0x00>") || !text_has_prefix(token, text_of("<0x")) ||
        !isxdigit((uint8_t)token.data[3]) || !isxdigit((uint8_t)token.data[4]) ||
        token.data[5] != '>')
        return -1;
    return (int)strtol((char[]){token.data[3], token.data[4], '\0'}, NULL, 16);
}

/* A run of byte tokens becomes its text, or, if any of it is broken, one U+FFFD a byte. */
static size_t decode_byte_tokens(Workspace *ws, const DecodeStep *step, Text *tokens,
                                 size_t n_tokens) {
    (void)step;
    char *bytes = new_text(ws, n_tokens);
    size_t n_kept = 0;
    for (size_t start = 0, end; bytes && start < n_tokens; start = size_max(end, start + 1)) {
        for (end = start; end < n_tokens && token_to_byte(tokens[end]) >= 0; end++)
            bytes[end] = (char)token_to_byte(tokens[end]);
        Text run = {bytes + start, end - start};
        if (utf8_is_valid(run))
            tokens[n_kept++] = run.size > 0 ? run : tokens[start];
        else
            for (size_t i = 0; i < run.size; i++)
                tokens[n_kept++] = text_of(REPLACEMENT_CHARACTER);
    }
    return n_kept;
}

Text decoder_run(Workspace *ws, const Decoder *decoder, Text *tokens, size_t n_tokens) {
    for (size_t i = 0; i < decoder->n_steps && n_tokens > 0 && run_ok(ws->run); i++)
        n_tokens = decoder->steps[i].decode(ws, &decoder->steps[i], tokens, n_tokens);
    return n_tokens == 1 ? tokens[0] : decoder_join(ws, tokens, n_tokens, text_of(""));
}

static void add_step(Section section, Decoder *decoder, DecodeStep step) {
    if (decoder->n_steps < MAX_DECODE_STEPS)
        decoder->steps[decoder->n_steps++] = step;
    else
        section_refuse(section, "a Sequence of more than %d steps", MAX_DECODE_STEPS);
}

DecodeStep decode_literal(Text old, Text new) {
    return (DecodeStep){decode_replace, .pattern.literal = old, .text = new};
}

static void read_wordpiece(Section section, void *decoder) {
    /* `tokenizers` tidies each token by itself, so rules that span two never apply. */
    static const char *const tidying[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    add_step(section, decoder,
             (DecodeStep){decode_wordpiece, .text = section_text(section, "prefix", "##")});
    for (size_t i = 0; i < COUNT_OF(tidying) && section_flag(section, "cleanup", true); i++)
        add_step(section, decoder, decode_literal(text_of(tidying[i][0]), text_of(tidying[i][1])));
}

static void read_bpe(Section section, void *decoder) {
    DecodeStep step = decode_literal(section_text(section, "suffix", "</w>"), text_of(" "));
    step.replace.is_last_deleted = true;
    add_step(section, decoder, step);
}

static void read_metaspace(Section section, void *decoder) {
    Text marker = section.loader->spelling->space_marker = section_char(section, "replacement");
    DecodeStep step = decode_literal(marker, text_of(" "));
    step.replace.is_first_deleted = metaspace_read_scheme(section) != PREPEND_NEVER;
    add_step(section, decoder, step);
}

static void read_replace(Section section, void *decoder) {
    DecodeStep step = {decode_replace, .pattern = pattern_read(section),
                       .text = section_text(section, "content", NULL)};
    if (step.pattern.literal.size > 0 && text_equals(step.text, text_of(" ")))
        section.loader->spelling->space_marker = step.pattern.literal;
    add_step(section, decoder, step);
}

static void read_strip(Section section, void *decoder) {
    add_step(section, decoder,
             (DecodeStep){
                 decode_strip, .text = section_char(section, "content"),
                 .strip = {section_count(section, "start", 0), section_count(section, "stop", 0)}});
}

static void read_byte_level(Section section, void *decoder) {
    section.loader->spelling->is_byte_level = true;
    add_step(section, decoder, (DecodeStep){decode_byte_level});
}

static void read_byte_fallback(Section section, void *decoder) {
    section.loader->spelling->has_byte_tokens = true;
    add_step(section, decoder, (DecodeStep){decode_byte_tokens});
}

static void read_fuse(Section section, void *decoder) {
    add_step(section, decoder, (DecodeStep){decode_join, .text = text_of("")});
}

static const ComponentType TYPES[] = {
    {"BPEDecoder", "suffix", read_bpe},
    {"ByteFallback", "", read_byte_fallback},
    {"ByteLevel", BYTE_LEVEL_SETTINGS, read_byte_level},
    {"Fuse", "", read_fuse},
    {"Metaspace", METASPACE_SETTINGS, read_metaspace},
    {"Replace", "pattern content", read_replace},
    {"Strip", "content start stop", read_strip},
    {"WordPiece", "prefix cleanup", read_wordpiece},
};

void decoder_read(Decoder *decoder, Section document) {
    static const Stage stage = {"decoder", "decoders", TYPES, COUNT_OF(TYPES)};
    if (section_get(document, stage.name))
        stage_read(&stage, document, decoder);
    else
        add_step(document, decoder, (DecodeStep){decode_join, .text = text_of(" ")});
}
