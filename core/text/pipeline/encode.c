/*
 * Text to tokens. From the outside in:
 *
 *   encode_text       finds the added tokens, normalizes what lies between them, and looks again
 *   encode_plain      has the pre-tokenizer split the rest into words
 *   encode_word       has the model turn a word into tokens
 *   tokenizer_encode  then truncates, and puts the template's special tokens around the result
 *
 * Each stage calls the next as soon as it has something, so no list of words exists, and tokens
 * past the limit are only counted.
 */
#include <assert.h>

#include "core/text/pipeline/pipeline.h"

/* The tokens of one text. Their offsets count code points until the very end. */
typedef struct {
    List tokens;  /* no more than could be kept */
    size_t count; /* of all */
} Sequence;

typedef struct {
    const Tokenizer *tokenizer;
    const Language *language;
    size_t max_kept;
    const bool *is_quoted;
    Workspace ws;
    Splitter splitter;
    Builder builders[2];
    List subwords;
    Sequence *sequence;
    int32_t word;
} EncodeState;

static bool is_blank(int32_t c) {
    return c == byte_to_char(' ') || char_is_space(c);
}

static CharSpan trim(const EncodeState *state, CharSpan span, Text token) {
    uint32_t n_leading = 0, n_trailing = 0;
    for (size_t at = 0; at < token.size && is_blank(utf8_next(token.data, &at));)
        n_leading++;
    for (size_t at = token.size; at > 0 && is_blank(utf8_previous(token.data, &at));)
        n_trailing++;
    bool is_first = state->sequence->count == 0 || span.start == 0;
    if (is_first && n_leading == 1 && state->tokenizer->post.keeps_prefix_space)
        n_leading = 0; /* the pre-tokenizer put it there */
    span.start = (uint32_t)size_min(span.start + n_leading, span.end);
    if (span.end >= n_trailing)
        span.end = (uint32_t)size_max(span.end - n_trailing, span.start);
    return span;
}

/* `spelling` is the token's own text. */
static void add_token(EncodeState *state, int32_t id, AlignedText source, Text spelling) {
    assert(source.text.size > 0);
    Sequence *sequence = state->sequence;
    Token *token = sequence->count < state->max_kept
                       ? list_add(&state->ws, &sequence->tokens, sizeof *token)
                       : NULL;
    if (token) {
        CharSpan span = {source.spans[0].start, source.spans[source.text.size - 1].end};
        if (state->tokenizer->post.trims_offsets)
            span = trim(state, span, spelling);
        *token = (Token){.id = id, .word = state->word, .start = span.start, .end = span.end};
    }
    sequence->count++;
}

/* A vocabulary may hold the special tokens too, so the model itself can find one in quoted text. */
static bool is_forged(const EncodeState *state, int32_t id, AlignedText source) {
    const AddedToken *token = state->is_quoted ? added_by_id(&state->tokenizer->added, id) : NULL;
    return token && token->is_special && text_equals(token->content, source.text) &&
           utf8_size(source.text.data[0]) < source.text.size &&
           aligned_touches(source, state->is_quoted);
}

static void add_subwords(EncodeState *state, AlignedText word, List *found) {
    const SubwordModel *model = &state->language->model;
    found->count = 0;
    model->tokenize(&state->ws, model, word.text, found);
    const Subword *subwords = found->items;
    for (size_t i = 0; i < found->count && workspace_continue(&state->ws); i++) {
        /* BPE counts the bytes of an affix that falls back to bytes, so a token can overrun. */
        AlignedText source = aligned_slice(word, size_min(subwords[i].start, word.text.size - 1),
                                           size_min(subwords[i].end, word.text.size));
        /* SentencePiece takes a whole sentence at once, so its words show only afterwards. */
        state->word += state->tokenizer->marian_target && i > 0 &&
                       text_has_prefix(source.text, text_of(SPACE_MARKER));
        if (is_forged(state, subwords[i].id, source)) {
            size_t cut = utf8_size(source.text.data[0]);
            add_subwords(state, aligned_slice(source, 0, cut), &(List){0});
            add_subwords(state, aligned_slice(source, cut, source.text.size), &(List){0});
        } else {
            add_token(state, subwords[i].id, source, vocab_text(&model->vocab, subwords[i].id));
        }
    }
}

static void encode_word(void *context, AlignedText word) {
    EncodeState *state = context;
    add_subwords(state, word, &state->subwords);
    state->word++;
}

static void add_whole(EncodeState *state, int32_t id, AlignedText source) {
    if (source.text.size == 0)
        return;
    add_token(state, id, source, source.text);
    state->word++;
}

static void encode_plain(EncodeState *state, AlignedText source) {
    size_t n_code = state->tokenizer->marian_target ? marian_code_size(source.text) : 0;
    if (n_code > 0) {
        const SubwordModel *model = &state->language->model;
        int32_t id = vocab_find(&model->vocab, text_slice(source.text, 0, n_code));
        add_whole(state, id < 0 ? model->unknown_id : id, aligned_slice(source, 0, n_code));
    }
    steps_split(&state->splitter, aligned_slice(source, n_code, source.text.size));
}

static void encode_text(EncodeState *state, AlignedText source, bool is_normalized) {
    const Tokenizer *tokenizer = state->tokenizer;
    AddedScan scan = {.ws = &state->ws,
                      .added = &tokenizer->added,
                      .is_normalized = is_normalized,
                      .text = source.text,
                      .spans = source.spans,
                      .is_quoted = state->is_quoted};
    while (added_next(&scan)) {
        AlignedText gap = aligned_slice(source, scan.gap.start, scan.gap.end);
        if (is_normalized)
            encode_plain(state, gap);
        else
            encode_text(state,
                        steps_normalize(&state->ws, &tokenizer->normalizer, gap, state->builders),
                        true);
        if (scan.token)
            add_whole(state, scan.token->id,
                      aligned_slice(source, scan.match.start, scan.match.end));
    }
}

static void convert_offsets(Run *run, List *tokens, Text text, OffsetUnit unit) {
    uint32_t *offsets = arena_alloc(&run->scratch, text.size + 1, sizeof *offsets);
    if (!offsets)
        return;
    offsets[0] = 0;
    for (size_t at = 0, i = 0, size; at < text.size; at += size, i++) {
        size = utf8_size(text.data[at]);
        offsets[i + 1] = offsets[i] + (uint32_t)(unit == OFFSET_BYTE ? size : size == 4 ? 2 : 1);
    }
    for (size_t i = 0; i < tokens->count; i++) {
        Token *token = (Token *)tokens->items + i;
        token->start = offsets[token->start];
        token->end = offsets[token->end];
    }
}

static void encode_sequence(Run *run, const Tokenizer *tokenizer, Text text,
                            const EncodeOptions *options, Sequence *sequence) {
    bool is_target = options->is_target && tokenizer->marian_target;
    EncodeState state = {.tokenizer = tokenizer,
                         .language = is_target ? tokenizer->marian_target : &tokenizer->source,
                         .max_kept = options->max_tokens && !tokenizer->truncates_start
                                         ? options->max_tokens
                                         : SIZE_MAX,
                         .is_quoted = options->is_quoted,
                         .ws = workspace_start(run, text.size),
                         .sequence = sequence};
    state.splitter = (Splitter){.ws = &state.ws,
                                .steps = &state.language->pre_tokenizer,
                                .take_word = encode_word,
                                .context = &state};
    encode_text(&state, aligned_start(&state.ws, text), false);
    if (options->offset_unit != OFFSET_CODEPOINT)
        convert_offsets(run, &sequence->tokens, text, options->offset_unit);
}

/* The shorter text keeps what it has, up to half of the room, and the longer takes the rest. */
static void share_room(Sequence sequences[2], size_t room) {
    bool is_second_shorter = sequences[1].count < sequences[0].count;
    Sequence *shorter = &sequences[is_second_shorter], *longer = &sequences[!is_second_shorter];
    shorter->tokens.count = size_min(shorter->count, room / 2);
    longer->tokens.count = size_min(longer->count, room - shorter->tokens.count);
}

static void keep_end(Sequence *sequence) {
    if (sequence->tokens.count > 0)
        sequence->tokens.items =
            (Token *)sequence->tokens.items + sequence->count - sequence->tokens.count;
}

static void fill_template(const Template *template, const Sequence sequences[2],
                          bool adds_special_tokens, Token *out) {
    for (const Slot *slot = template->slots; slot < template->slots + template->n_slots; slot++) {
        if (slot->sequence < 0) {
            if (adds_special_tokens)
                *out++ =
                    (Token){.id = slot->id, .type_id = slot->type_id, .sequence = -1, .word = -1};
            continue;
        }
        const List *tokens = &sequences[slot->sequence].tokens;
        for (size_t i = 0; i < tokens->count; i++, out++) {
            *out = ((const Token *)tokens->items)[i];
            out->sequence = slot->sequence;
            out->type_id = slot->type_id;
        }
    }
}

bool tokenizer_encode(Run *run, const Tokenizer *tokenizer, Text text, const Text *pair,
                      const EncodeOptions *options, Encoding *encoding) {
    *encoding = (Encoding){0};
    const Template *template = &tokenizer->post.templates[pair != NULL];
    size_t n_special = options->add_special_tokens ? template->n_slots - (pair ? 2 : 1) : 0;
    if (options->max_tokens > 0 && options->max_tokens < n_special)
        return run_invalid(run, "too_many_tokens", NULL,
                           "The %zu special tokens alone are more than the limit of %zu. Set "
                           "`add_special_tokens` to false.",
                           n_special, options->max_tokens);

    ArenaMark mark = arena_mark(&run->scratch);
    Sequence sequences[2] = {0};
    encode_sequence(run, tokenizer, text, options, &sequences[0]);
    if (pair)
        encode_sequence(run, tokenizer, *pair, options, &sequences[1]);
    if (options->max_tokens > 0)
        share_room(sequences, options->max_tokens - n_special);

    for (size_t i = 0; tokenizer->truncates_start && run_ok(run) && i < COUNT_OF(sequences); i++)
        keep_end(&sequences[i]);

    size_t n_tokens = n_special + sequences[0].tokens.count + sequences[1].tokens.count;
    Token *tokens = arena_alloc(&run->kept, n_tokens, sizeof *tokens);
    if (tokens) {
        fill_template(template, sequences, options->add_special_tokens, tokens);
        *encoding = (Encoding){.tokens = tokens, .n_tokens = n_tokens};
        for (size_t i = 0; i < COUNT_OF(sequences); i++)
            encoding->n_cut[i] = sequences[i].count - sequences[i].tokens.count;
    }
    arena_release(&run->scratch, mark);
    return run_ok(run);
}
