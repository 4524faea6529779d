/*
 * What a model reads: tokens, text, messages or embeddings, checked against it and packed into a
 * Batch. Every id and position is checked here, so the pass indexes its tables without a test.
 */
#pragma once

#include "api/request/chat.h"
#include "core/model/batch.h"

typedef struct {
    Rows tokens, attention_mask, token_type_ids, position_ids;
    TextRequest text;
    ChatRequest chat;
    Tensor embeddings;
    const char *name; /* not a field: the route's one name for `text` and `tokens`, or NULL */
} InputRequest;

/* A group: the first stack's input. */
extern const Field INPUT_FIELDS[];

typedef struct {
    Batch batch; /* `is_padding` holds the attention mask; batch_set_padding is yet to be called */
    Tokenized tokenized;
} Input;

/* Whether the request has `tokens`, `text`, `messages` or `embeddings`. */
bool input_is_given(const InputRequest *request);

bool input_resolve(Call *call, const Model *model, const InputRequest *request, Input *input);

/* Reads a field of OpenAI's that holds texts or rows of ids, into whichever of the two it is. */
bool input_read_either(Run *run, const char *param, const json_t *value, Texts *texts, Rows *rows);
#define SCHEMA_TEXTS_OR_IDS                                                     \
    "{\"anyOf\":[" SCHEMA_TYPE("string") "," SCHEMA_STRINGS "," SCHEMA_INTEGERS \
                                         "," SCHEMA_LIST(SCHEMA_INTEGERS) "]}"

/* Checks a stack's ids, and their number, and makes them a batch. */
bool input_from_rows(Call *call, const Model *model, size_t stack, const char *param,
                     const Rows *rows, Batch *batch);

/* Tokenizes a stack's text, checks it likewise, and makes it a batch. */
bool input_from_text(Call *call, const Model *model, size_t stack, const char *param,
                     const TextRequest *request, Input *input);

/* Checks that `rows` has an item for each token of the batch, which is the field `other`. */
bool input_check_parallel(Run *run, const char *param, const Rows *rows, const Layout *layout,
                          const char *other);

/* Checks that every item is below `bound`. `what` completes "but ...", before " 0 to N". */
bool input_check_below(Run *run, const char *param, const Rows *rows, size_t bound,
                       const char *what);

/* Puts `tokens`, `pieces`, `offsets` and `lengths` in the reply; for stack 1, after `target_`. */
void input_describe(Call *call, const Model *model, size_t stack, const Input *input);
