#include "api/request/texts.h"

#include "api/request/model_choice.h"

#define IN(member) offsetof(TextRequest, member)

const char *const OFFSET_UNIT_NAMES[] = {"codepoint", "utf16", "byte", NULL};

const Field TEXT_FIELDS[] = {
    {"text", FIELD_TEXTS, IN(text), "A string, or a list with one for each row."},
    {"text_pair", FIELD_TEXTS, IN(pair),
     "A second text for each row, as for a question and its context."},
    {"add_special_tokens", FIELD_BOOL, IN(add_special_tokens),
     "Adds what the model expects around a text, such as [CLS].", true},
    {"add_bos", FIELD_BOOL, IN(add_bos),
     "Puts the model's start token first where its tokenizer does not, so that the first word is "
     "predicted too. Offsets do not move."},
    {"truncate", FIELD_BOOL, IN(truncate),
     "Cuts text to the model's limit instead of refusing it. The reply says what was cut."},
    FIELD_OFFSET_UNIT(IN(offset_unit)),
    {0},
};

size_t texts_limit(const Model *model) {
    return size_min(arch_max_tokens(&model->arch),
                    model->max_text_tokens ? model->max_text_tokens : SIZE_MAX);
}

int32_t texts_start_id(const Model *model) {
    int32_t id = tokenizer_named_id(model->tokenizer, "bos_token");
    if (id == NO_ID)
        id = tokenizer_named_id(model->tokenizer, "cls_token");
    return id == NO_ID && model->arch.kind == ARCH_DECODER ? model->arch.ids.start : id;
}

bool encoding_lacks_start(const Encoding *encoding, int32_t start_id) {
    return encoding->n_tokens == 0 ||
           (encoding->tokens[0].sequence >= 0 && encoding->tokens[0].id != start_id);
}

static bool put_start(Run *run, int32_t start_id, Encoding *encoding) {
    if (start_id == NO_ID)
        return field_refuse(run, PATH("add_bos"), "unsupported_field",
                            "needs a start token, and this model has none. Remove it.");
    Token *tokens = ARENA_NEW(&run->kept, Token, encoding->n_tokens + 1);
    if (!tokens)
        return false;
    tokens[0] = (Token){.id = start_id, .sequence = -1, .word = -1};
    memcpy(tokens + 1, encoding->tokens, encoding->n_tokens * sizeof *tokens);
    encoding->tokens = tokens;
    encoding->n_tokens++;
    return true;
}

/* The first `size` bytes at most, in whole characters. */
static Text opening_of(Text text, size_t size) {
    if (text.size <= size)
        return text;
    while ((text.data[size] & 0xC0) == 0x80)
        size--;
    return (Text){text.data, size};
}

/* Reads no more than `size` bytes of a row's text, and as many of its pair. */
static bool encode_row(Run *run, const Tokenizer *tokenizer, Tokenized *tokenized, size_t row,
                       size_t size) {
    const TextRequest *request = tokenized->request;
    Text text = opening_of(request->text.items[row], size);
    Text second = request->pair.items ? opening_of(request->pair.items[row], size) : (Text){0};
    const Text *pair = request->pair.items ? &second : NULL;
    Encoding *encoding = &tokenized->encodings[row];
    EncodeOptions options = tokenized->options;
    options.is_quoted = request->prompts ? request->prompts[row].is_quoted : NULL;
    if (!run_continue(run) || !tokenizer_encode(run, tokenizer, text, pair, &options, encoding))
        return false;
    if (!request->add_bos || options.is_target ||
        !encoding_lacks_start(encoding, tokenized->start_id))
        return true;
    if (options.max_tokens > 1 && encoding->n_tokens == options.max_tokens) {
        options.max_tokens--; /* to make room for it */
        tokenizer_encode(run, tokenizer, text, pair, &options, encoding);
    }
    return put_start(run, tokenized->start_id, encoding);
}

/*
 * Tries a long row's opening, so that a book is refused as soon as a page is. The opening may end
 * within a word, and so in other tokens than the whole has there: the last ones do not count.
 */
static bool opening_is_too_long(Run *run, const Tokenizer *tokenizer, Tokenized *tokenized,
                                size_t row, size_t limit) {
    enum { N_DOUBTFUL = 4096, BYTES_PER_TOKEN = 16 /* several times what text averages */ };
    const TextRequest *request = tokenized->request;
    size_t size = size_mul(size_add(limit, N_DOUBTFUL), BYTES_PER_TOKEN);
    size_t longest = size_max(request->text.items[row].size,
                              request->pair.items ? request->pair.items[row].size : 0);
    Encoding *encoding = &tokenized->encodings[row];
    if (longest <= size || !encode_row(run, tokenizer, tokenized, row, size))
        return false;
    encoding->n_tokens -= size_min(encoding->n_tokens, N_DOUBTFUL);
    return encoding->n_tokens > limit;
}

/* Stops after a row of more than `limit` tokens. */
static Layout encode_rows(Run *run, const Tokenizer *tokenizer, Tokenized *tokenized,
                          size_t limit) {
    size_t n_rows = tokenized->request->text.count, b = 0;
    tokenized->encodings = ARENA_NEW(&run->kept, Encoding, n_rows);
    size_t *lengths = ARENA_NEW(&run->kept, size_t, n_rows);
    for (; lengths && b < n_rows && (b == 0 || lengths[b - 1] <= limit); b++) {
        tokenized->is_partial = opening_is_too_long(run, tokenizer, tokenized, b, limit);
        if (tokenized->is_partial || encode_row(run, tokenizer, tokenized, b, SIZE_MAX))
            lengths[b] = tokenized->encodings[b].n_tokens;
    }
    return layout_pack(run, b, lengths, 0);
}

static void report_cuts(Call *call, const char *param, const Tokenizer *tokenizer,
                        const Tokenized *tokenized, bool is_target) {
    Document *document = call->document;
    json_t *cuts = json_array();
    size_t n_rows_cut = 0;
    bool cuts_text = false, cuts_pair = false;
    for (size_t b = 0; b < tokenized->layout.n_sequences; b++) {
        const size_t *n_cut = tokenized->encodings[b].n_cut;
        size_t n_lost = n_cut[0] + n_cut[1];
        n_rows_cut += n_lost > 0;
        cuts_text |= n_cut[0] > 0;
        cuts_pair |= n_cut[1] > 0;
        document_append(document, cuts, json_integer((json_int_t)n_lost));
    }
    document_put(document, is_target ? "target_truncated" : "truncated", cuts);
    const char *pair = texts_pair_name(tokenized->request);
    bool cuts_both = cuts_text && cuts_pair;
    if (n_rows_cut > 0)
        document_warn(document,
                      "`%s%s%s` was cut to %s in %zu of %s. `%struncated` counts the "
                      "tokens that each row lost from its %s.",
                      cuts_text ? param : pair, cuts_both ? "` with `" : "", cuts_both ? pair : "",
                      counted(tokenized->options.max_tokens, "token").text, n_rows_cut,
                      counted(tokenized->layout.n_sequences, "row").text,
                      is_target ? "target_" : "",
                      tokenizer_truncates_start(tokenizer) ? "start" : "end");
}

static void flatten(Run *run, Tokenized *tokenized) {
    size_t n = tokenized->layout.n_tokens;
    tokenized->ids = arena_alloc(&run->kept, n, sizeof(int32_t));
    tokenized->type_ids = arena_alloc(&run->kept, n, sizeof(int32_t));
    for (size_t b = 0, at = 0; run_ok(run) && b < tokenized->layout.n_sequences; b++) {
        for (size_t i = 0; i < tokenized->encodings[b].n_tokens; i++, at++) {
            tokenized->ids[at] = tokenized->encodings[b].tokens[i].id;
            tokenized->type_ids[at] = tokenized->encodings[b].tokens[i].type_id;
        }
    }
}

/* Whether the tokenizer has this as one token. */
static bool is_one_token(Run *run, const Tokenizer *tokenizer, const char *spelling) {
    Encoding encoding = {0};
    if (!tokenizer_encode(run, tokenizer, text_of(spelling), NULL, &(EncodeOptions){0}, &encoding))
        return false;
    for (size_t i = 0; i < encoding.n_tokens; i++) { /* a space marker may come with it */
        const char *piece = tokenizer_piece(&run->scratch, tokenizer, encoding.tokens[i].id).data;
        if (piece && strstr(piece, spelling))
            return true;
    }
    return false;
}

static bool any_holds(Run *run, Texts texts, const char *word) {
    for (size_t b = 0; b < texts.count && run_continue(run); b++)
        if (memmem(texts.items[b].data, texts.items[b].size, word, strlen(word)))
            return true;
    return false;
}

/* Each family spells its mask in its own way, and cuts another's into ordinary tokens. */
static void warn_of_foreign_mask(Call *call, const Tokenizer *tokenizer, const char *param,
                                 Texts texts) {
    static const char *const masks[] = {"[MASK]", "<mask>", "<extra_id_0>", "[mask]", "<MASK>"};
    for (size_t sent = 0; sent < COUNT_OF(masks); sent++) {
        if (!any_holds(call->run, texts, masks[sent]) ||
            is_one_token(call->run, tokenizer, masks[sent]))
            continue;
        for (size_t own = 0; own < COUNT_OF(masks); own++) {
            if (is_one_token(call->run, tokenizer, masks[own])) {
                document_warn(call->document,
                              "`%s` holds \"%s\", which this model reads as ordinary text. Its "
                              "mask is \"%s\".",
                              param, masks[sent], masks[own]);
                return;
            }
        }
    }
}

bool texts_encode(Call *call, const Model *model, const char *param, const TextRequest *request,
                  bool is_target, Tokenized *tokenized) {
    Run *run = call->run;
    size_t n_rows = request->text.count;
    const Tokenizer *tokenizer = model_tokenizer(call, model, is_target, param);
    if (!tokenizer || !call_check_batch(call, param, n_rows))
        return false;
    if (request->pair.items && request->pair.count != n_rows)
        return field_refuse(run, PATH("text_pair"), "shape_mismatch",
                            "has %s, but `text` has %zu. Give one for each row.",
                            counted(request->pair.count, "text").text, n_rows);
    size_t limit =
        size_min(request->length_rule == FIT_SERVER ? SIZE_MAX : texts_limit(model),
                 request->most_tokens ? request->most_tokens : call->service->limits.max_tokens);
    *tokenized = (Tokenized){request,
                             {request->add_special_tokens, is_target, request->truncate ? limit : 0,
                              (OffsetUnit)request->offset_unit},
                             request->add_bos ? texts_start_id(model) : NO_ID};
    bool must_fit = !request->truncate && request->length_rule != FIT_ANY;
    tokenized->layout = encode_rows(run, tokenizer, tokenized, must_fit ? limit : SIZE_MAX);
    flatten(run, tokenized);
    if (run_ok(run) && request->truncate)
        report_cuts(call, param, tokenizer, tokenized, is_target);
    /* Only the rows that were read: /v1/rerank's one query may stand in thousands more. */
    size_t n_read = tokenized->layout.n_sequences;
    warn_of_foreign_mask(call, tokenizer, param, (Texts){request->text.items, n_read});
    if (request->pair.items)
        warn_of_foreign_mask(call, tokenizer, texts_pair_name(request),
                             (Texts){request->pair.items, n_read});
    return run_ok(run);
}
