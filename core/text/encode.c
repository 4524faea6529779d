/* Text to tokens: added tokens, normalizer, added tokens again, words, cuts, then the template. */
#include "core/text/pipeline.h"

/* The tokens of one text. Their offsets count code points until the very end. */
typedef struct {
    WorkList tokens; /* no more than could be kept */
    size_t count;    /* of all */
} Sequence;

typedef struct {
    const Tokenizer *tokenizer;
    const Language *language;
    size_t max_kept;
    Work work;
    Splitter splitter;
    Draft drafts[2];
    WorkList cuts;
    Sequence *sequence;
    int32_t word;
} Encoder;

static bool is_blank(int32_t c) {
    return c == byte_to_char(' ') || char_is_space(c);
}

static CharSpan trim(const Encoder *encoder, CharSpan span, Text token) {
    uint32_t n_leading = 0, n_trailing = 0;
    for (size_t at = 0; at < token.size && is_blank(utf8_next(token.data, &at));)
        n_leading++;
    for (size_t at = token.size; at > 0 && is_blank(utf8_previous(token.data, &at));)
        n_trailing++;
    bool is_first = encoder->sequence->count == 0 || span.start == 0;
    if (is_first && n_leading == 1 && encoder->tokenizer->post.keeps_prefix_space)
        n_leading = 0; /* the pre-tokenizer put it there */
    span.start = (uint32_t)size_min(span.start + n_leading, span.end);
    if (span.end >= n_trailing)
        span.end = (uint32_t)size_max(span.end - n_trailing, span.start);
    return span;
}

/* `source` is not empty. `spelling` is the token's own text. */
static void add_token(Encoder *encoder, int32_t id, Aligned source, Text spelling) {
    Sequence *sequence = encoder->sequence;
    Token *token = sequence->count < encoder->max_kept
                       ? list_add(&encoder->work, &sequence->tokens, sizeof *token)
                       : NULL;
    if (token) {
        CharSpan span = {source.spans[0].start, source.spans[source.text.size - 1].end};
        if (encoder->tokenizer->post.trims_offsets)
            span = trim(encoder, span, spelling);
        *token = (Token){.id = id, .word = encoder->word, .start = span.start, .end = span.end};
    }
    sequence->count++;
}

static void take_word(void *context, Aligned word) {
    Encoder *encoder = context;
    const Cutter *cutter = &encoder->language->cutter;
    encoder->cuts.count = 0;
    cutter->cut(&encoder->work, cutter, word.text, &encoder->cuts);
    const Cut *cuts = encoder->cuts.items;
    for (size_t i = 0; i < encoder->cuts.count && work_continue(&encoder->work); i++) {
        /* BPE counts the bytes of an affix that falls back to bytes, so a cut can overrun. */
        Aligned source = aligned_slice(word, size_min(cuts[i].start, word.text.size - 1),
                                       size_min(cuts[i].end, word.text.size));
        /* SentencePiece cuts a whole sentence at once, so its words show only afterwards. */
        encoder->word += encoder->tokenizer->marian_target && i > 0 &&
                         text_has_prefix(source.text, text_of(SPACE_MARKER));
        add_token(encoder, cuts[i].id, source, vocab_text(&cutter->vocab, cuts[i].id));
    }
    encoder->word++;
}

static void take_whole(Encoder *encoder, int32_t id, Aligned source) {
    if (source.text.size == 0)
        return;
    add_token(encoder, id, source, source.text);
    encoder->word++;
}

static void take_plain_text(Encoder *encoder, Aligned source) {
    size_t n_code = encoder->tokenizer->marian_target ? marian_code_size(source.text) : 0;
    if (n_code > 0) {
        const Cutter *cutter = &encoder->language->cutter;
        int32_t id = vocab_find(&cutter->vocab, text_slice(source.text, 0, n_code));
        take_whole(encoder, id < 0 ? cutter->unknown_id : id, aligned_slice(source, 0, n_code));
    }
    steps_split(&encoder->splitter, aligned_slice(source, n_code, source.text.size));
}

static void take_text(Encoder *encoder, Aligned source, bool is_normalized) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    AddedScan scan = {&encoder->work, &tokenizer->added, is_normalized, source.text};
    while (added_next(&scan)) {
        Aligned gap = aligned_slice(source, scan.gap.start, scan.gap.end);
        if (is_normalized)
            take_plain_text(encoder, gap);
        else
            take_text(encoder,
                      steps_normalize(&encoder->work, &tokenizer->normalizer, gap, encoder->drafts),
                      true);
        if (scan.token)
            take_whole(encoder, scan.token->id,
                       aligned_slice(source, scan.match.start, scan.match.end));
    }
}

static void convert_offsets(Run *run, WorkList *tokens, Text text, OffsetUnit unit) {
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
    Encoder encoder = {.tokenizer = tokenizer,
                       .language = is_target ? tokenizer->marian_target : &tokenizer->source,
                       .max_kept = options->max_tokens ? options->max_tokens : SIZE_MAX,
                       .work = work_start(run, text.size),
                       .sequence = sequence};
    encoder.splitter =
        (Splitter){&encoder.work, &encoder.language->pre_tokenizer, take_word, &encoder};
    take_text(&encoder, aligned_start(&encoder.work, text), false);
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

static void fill_template(const Template *template, const Sequence sequences[2],
                          bool adds_special_tokens, Token *out) {
    for (const Slot *slot = template->slots; slot < template->slots + template->n_slots; slot++) {
        if (slot->sequence < 0) {
            if (adds_special_tokens)
                *out++ = (Token){slot->id, slot->type_id, .sequence = -1, .word = -1};
            continue;
        }
        const WorkList *tokens = &sequences[slot->sequence].tokens;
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

    size_t n_tokens = n_special + sequences[0].tokens.count + sequences[1].tokens.count;
    Token *tokens = arena_alloc(&run->kept, n_tokens, sizeof *tokens);
    if (tokens) {
        fill_template(template, sequences, options->add_special_tokens, tokens);
        *encoding = (Encoding){tokens, n_tokens};
        for (size_t i = 0; i < COUNT_OF(sequences); i++)
            encoding->n_cut[i] = sequences[i].count - sequences[i].tokens.count;
    }
    arena_release(&run->scratch, mark);
    return run_ok(run);
}
