/*
 * Text in a request: tokenizing it within the limits, and, in texts_reply.c, describing its tokens
 * and stretches in the reply.
 */
#pragma once

#include "api/request/call.h"
#include "core/chat/chat.h"
#include "core/model/batch.h"
#include "core/text/text_row.h"

/* How long a row of text may be. */
typedef enum {
    FIT_MODEL,     /* as the model and the server take */
    FIT_OR_STRIDE, /* the same, where a refusal can offer `stride` */
    FIT_SERVER,    /* as the server takes: the model reads it in windows */
    FIT_ANY,       /* no model reads it */
} LengthRule;

typedef struct {
    Texts text, pair;
    bool add_special_tokens, add_bos, truncate;
    int offset_unit;
    /* The rest are not fields. */
    bool may_be_empty; /* the endpoint can use a row of no tokens */
    LengthRule length_rule;
    size_t most_tokens;        /* a limit below the server's, or 0 */
    const char *pair_name;     /* in messages, or NULL for `text_pair` */
    const ChatPrompt *prompts; /* for each row, if `text` was made of `messages`; else NULL */
} TextRequest;

static inline const char *texts_pair_name(const TextRequest *request) {
    return request->pair_name ? request->pair_name : "text_pair";
}

/* A group of `text`, `text_pair`, `add_special_tokens`, `add_bos`, `truncate` and `offset_unit`. */
extern const Field TEXT_FIELDS[];

/* The row of the last of those, into an int. */
extern const char *const OFFSET_UNIT_NAMES[];
#define FIELD_OFFSET_UNIT(offset)                                                       \
    {                                                                                   \
        "offset_unit", FIELD_CHOICE, offset,                                            \
            "What `offsets` count: Python's characters, JavaScript's, or UTF-8 bytes.", \
            .choices = OFFSET_UNIT_NAMES                                                \
    }

/* A batch of tokenized texts, in run->kept. */
typedef struct {
    const TextRequest *request;
    EncodeOptions options;
    int32_t start_id;    /* that `add_bos` puts first, or NO_ID */
    Encoding *encodings; /* one for each row; NULL if the input was not text */
    Layout layout;
    int32_t *ids, *type_ids;
    bool is_partial; /* the last row is too long, and was read only far enough to tell */
} Tokenized;

/* The most tokens of text that the model takes; SIZE_MAX if it sets no limit. */
size_t texts_limit(const Model *model);

/* The token that a text starts with, such as <s> or [CLS]; NO_ID if the model has none. */
int32_t texts_start_id(const Model *model);

/* Whether a row starts neither with that token nor with one of the tokenizer's template. */
bool encoding_lacks_start(const Encoding *encoding, int32_t start_id);

/*
 * Tokenizes the field `param`. With `truncate` it cuts each row to what the model and the server
 * take, and says so in the reply. Otherwise it stops after the first row that is longer than its
 * `length_rule` allows, and the caller refuses that.
 */
bool texts_encode(Call *call, const Model *model, const char *param, const TextRequest *request,
                  bool is_target, Tokenized *tokenized);

/* A token's readable text. Without a tokenizer, that is its id. */
json_t *texts_piece(Call *call, const Tokenizer *tokenizer, int32_t id);

/* Lists of lists for a reply, with an item for each token. */
json_t *texts_ids(Call *call, const Layout *layout, const int32_t *ids);
json_t *texts_pieces(Call *call, const Tokenizer *tokenizer, const Layout *layout,
                     const int32_t *ids);

/* With `shift` 1, for the tokens as a decoder reads them: after its start token, less the last. */
json_t *texts_offsets(Call *call, const Tokenized *tokenized, size_t shift);
json_t *texts_word_ids(Call *call, const Tokenized *tokenized, size_t shift);

/*
 * One of those rows with offsets in bytes, in run->scratch. A token that no text gave, such as a
 * decoder's start token, is like one of the tokenizer's template.
 */
bool texts_read_row(Run *run, const Tokenized *tokenized, size_t shift, const Sequence *sequence,
                    TextRow *row);

/* Makes row b's padding such tokens too, so that it is part of no stretch of the text. */
void texts_hide_padding(const Batch *batch, size_t b, TextRow *row);

/* Sets `text` and `offsets`, which are null for no text, and `in_pair` if that is so. */
void texts_set_quotation(Document *document, json_t *object, Quotation quotation);
