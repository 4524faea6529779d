/* From tokens back to what a reply says of them: pieces, offsets, word ids and quotations. */
#include "api/request/texts.h"

/* Makes the item for token i of a row. */
typedef json_t *TokenItem(Call *call, const void *context, const Sequence *sequence, size_t i);

static json_t *list_tokens(Call *call, const Layout *layout, TokenItem *item, const void *context) {
    json_t *rows = json_array();
    for (size_t b = 0; b < layout->n_sequences && run_continue(call->run); b++) {
        json_t *row = document_append(call->document, rows, json_array());
        for (size_t i = 0; i < layout->sequences[b].length && run_continue_at(call->run, i); i++)
            document_append(call->document, row, item(call, context, &layout->sequences[b], i));
    }
    return rows;
}

static json_t *id_item(Call *call, const void *context, const Sequence *sequence, size_t i) {
    (void)call;
    return json_integer(((const int32_t *)context)[sequence->first + i]);
}

json_t *texts_ids(Call *call, const Layout *layout, const int32_t *ids) {
    return list_tokens(call, layout, id_item, ids);
}

typedef struct {
    const Tokenizer *tokenizer;
    const int32_t *ids;
} Pieces;

json_t *texts_piece(Call *call, const Tokenizer *tokenizer, int32_t id) {
    Arena *scratch = &call->run->scratch;
    ArenaMark mark = arena_mark(scratch);
    json_t *piece =
        tokenizer ? document_text(tokenizer_piece(scratch, tokenizer, id)) : json_sprintf("%d", id);
    arena_release(scratch, mark);
    return piece;
}

static json_t *piece_item(Call *call, const void *context, const Sequence *sequence, size_t i) {
    const Pieces *pieces = context;
    return texts_piece(call, pieces->tokenizer, pieces->ids[sequence->first + i]);
}

json_t *texts_pieces(Call *call, const Tokenizer *tokenizer, const Layout *layout,
                     const int32_t *ids) {
    return list_tokens(call, layout, piece_item, &(Pieces){tokenizer, ids});
}

typedef struct {
    const Encoding *encodings;
    size_t shift;
} Tokens;

static Token token_at(const Encoding *encoding, size_t shift, size_t i) {
    bool is_of_text = encoding && i >= shift && i - shift < encoding->n_tokens;
    return is_of_text ? encoding->tokens[i - shift] : (Token){.sequence = -1, .word = -1};
}

static json_t *offset_item(Call *call, const void *context, const Sequence *sequence, size_t i) {
    const Tokens *tokens = context;
    Token token = token_at(&tokens->encodings[sequence->row], tokens->shift, i);
    return document_shape(call->document, &SHAPE(token.start, token.end));
}

json_t *texts_offsets(Call *call, const Tokenized *tokenized, size_t shift) {
    return list_tokens(call, &tokenized->layout, offset_item,
                       &(Tokens){tokenized->encodings, shift});
}

static json_t *word_id_item(Call *call, const void *context, const Sequence *sequence, size_t i) {
    (void)call;
    const Tokens *tokens = context;
    int32_t word = token_at(&tokens->encodings[sequence->row], tokens->shift, i).word;
    return word < 0 ? json_null() : json_integer(word);
}

json_t *texts_word_ids(Call *call, const Tokenized *tokenized, size_t shift) {
    return list_tokens(call, &tokenized->layout, word_id_item,
                       &(Tokens){tokenized->encodings, shift});
}

bool texts_read_row(Run *run, const Tokenized *tokenized, size_t shift, const Sequence *sequence,
                    TextRow *row) {
    const Encoding *encoding = tokenized->encodings ? &tokenized->encodings[sequence->row] : NULL;
    const TextRequest *request = tokenized->request;
    OffsetUnit unit = tokenized->options.offset_unit;
    *row = (TextRow){.is_cut = {encoding && encoding->n_cut[0], encoding && encoding->n_cut[1]},
                     .tokens = ARENA_NEW(&run->scratch, Token, sequence->length),
                     .n_tokens = sequence->length};
    Text text = encoding ? request->text.items[sequence->row] : text_of("");
    row->texts[0] = row->texts[1] = measure_text(&run->scratch, text, unit);
    if (encoding && request->pair.items)
        row->texts[1] = measure_text(&run->scratch, request->pair.items[sequence->row], unit);
    if (!row->tokens || !row->texts[0].starts || !row->texts[1].starts)
        return false;
    for (size_t i = 0; i < row->n_tokens; i++) {
        Token *token = &row->tokens[i];
        *token = token_at(encoding, shift, i);
        const uint32_t *starts = row->texts[token->sequence == 1].starts;
        token->start = starts[token->start];
        token->end = starts[token->end];
    }
    return run_continue(run);
}

void texts_hide_padding(const Batch *batch, size_t b, TextRow *row) {
    for (size_t i = 0; i < row->n_tokens; i++)
        if (!batch_is_real(batch, batch->layout.sequences[b].first + i))
            row->tokens[i].sequence = -1;
}

void texts_set_quotation(Document *document, json_t *object, Quotation quotation) {
    bool has_text = quotation.text.data;
    document_set(document, object, "text", has_text ? document_text(quotation.text) : json_null());
    document_set(document, object, "offsets",
                 has_text ? document_shape(document, &SHAPE(quotation.start, quotation.end))
                          : json_null());
    if (quotation.is_in_pair)
        document_set(document, object, "in_pair", json_true());
}
