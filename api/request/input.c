#include "api/request/input.h"

#define IN(member) offsetof(InputRequest, member)

const Field INPUT_FIELDS[] = {
    {"tokens", FIELD_ROWS, IN(tokens),
     "Token ids: a list, or a list of lists, which may differ in length. Give this, `text`, "
     "`messages` or `embeddings`.",
     .max = FIELD_LARGE, .alias = "input_ids"},
    {NULL, FIELD_GROUP, IN(text), .fields = TEXT_FIELDS},
    {NULL, FIELD_GROUP, IN(chat), .fields = CHAT_FIELDS},
    {"embeddings", FIELD_TENSOR, IN(embeddings),
     "(B,T,D) or (T,D): stands in for the table look-up. Scaling and positions still apply."},
    {"attention_mask", FIELD_ROWS, IN(attention_mask),
     "For each token: 1 if it is real, 0 if it is padding.", .max = 1},
    {"token_type_ids", FIELD_ROWS, IN(token_type_ids), "For each token, its segment.",
     .max = FIELD_LARGE},
    {"position_ids", FIELD_ROWS, IN(position_ids), "For each token, its position.",
     .max = FIELD_LARGE},
    {"inputs_embeds", FIELD_MISTAKE, 0, "is called `embeddings` here."},
    {"input", FIELD_MISTAKE, 0, "is called `text` here, or `tokens` for ids."},
    {"context", FIELD_MISTAKE, 0, "is `text_pair` here, with the question as `text`."},
    {"inputs", FIELD_MISTAKE, 0, "is called `text` here, or `tokens` for ids."},
    {0},
};

bool input_is_given(const InputRequest *request) {
    return request->tokens.items || request->text.text.items || request->chat.messages ||
           request->embeddings.data;
}

bool input_read_either(Run *run, const char *param, const json_t *value, Texts *texts, Rows *rows) {
    static const Field as_texts = {.type = FIELD_TEXTS};
    static const Field as_rows = {.type = FIELD_ROWS, .max = FIELD_LARGE};
    if (json_is_string(value) || json_is_string(json_array_get(value, 0)))
        return field_read(run, PATH(param), value, &as_texts, texts);
    if (json_array_size(value) > 0)
        return field_read(run, PATH(param), value, &as_rows, rows);
    return field_refuse_value(run, PATH(param),
                              json_is_array(value) ? "empty_input" : "invalid_type", value,
                              "a string, a list of token ids, or a list of either");
}

bool input_check_below(Run *run, const char *param, const Rows *rows, size_t bound,
                       const char *what) {
    const int32_t *item = rows->items;
    const FieldPath *field = PATH(param);
    for (size_t b = 0; b < rows->n_rows; b++)
        for (size_t i = 0; i < rows->lengths[b]; i++, item++)
            if (*item >= 0 && (size_t)*item >= bound)
                return field_refuse(run, PATH_ITEM(rows->is_flat ? field : PATH_ITEM(field, b), i),
                                    "out_of_range", "is %d, but %s 0 to %zu.", *item, what,
                                    bound - 1);
    return true;
}

bool input_check_parallel(Run *run, const char *param, const Rows *rows, const Layout *layout,
                          const char *other) {
    const FieldPath *field = PATH(param);
    if (rows->n_rows != layout->n_sequences)
        return field_refuse(run, field, "shape_mismatch",
                            "has %s, but %s has %zu. Give one for each.",
                            counted(rows->n_rows, "row").text, other, layout->n_sequences);
    for (size_t b = 0; b < rows->n_rows; b++)
        if (rows->lengths[b] != layout->sequences[b].length)
            return field_refuse(run, rows->is_flat ? field : PATH_ITEM(field, b), "shape_mismatch",
                                "has %s, but that row of %s has %s. Give one for each.",
                                counted(rows->lengths[b], "item").text, other,
                                counted(layout->sequences[b].length, "token").text);
    return true;
}

/* Of a row that is too long: the pair, if that has more of its tokens than the text has. */
static const char *blame(const char *param, const Tokenized *text, size_t row) {
    size_t n_of_text = 0, n_of_pair = 0;
    for (size_t i = 0; text && i < text->encodings[row].n_tokens; i++) {
        n_of_text += text->encodings[row].tokens[i].sequence == 0;
        n_of_pair += text->encodings[row].tokens[i].sequence == 1;
    }
    return n_of_pair > n_of_text ? texts_pair_name(text->request) : param;
}

/* The model's own limit comes first: no flag can raise it. `text` is NULL for other input. */
static bool check_lengths(Call *call, const char *param, const Layout *layout, size_t limit,
                          const Tokenized *text) {
    const char *bound = text && text->is_partial ? "at least " : "";
    LengthRule rule = text ? text->request->length_rule : FIT_MODEL;
    const char *or_cut =
        text && !text->request->prompts && rule != FIT_SERVER ? ", or set \"truncate\": true" : "";
    const char *both = text && text->request->pair.items ? " (text and pair together)" : "";
    size_t max_tokens = call->service->limits.max_tokens, longest_row = 0;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        size_t length = layout->sequences[b].length;
        longest_row = length == layout->longest ? b : longest_row;
        if (length == 0 && !(text && text->request->may_be_empty))
            return field_refuse(call->run, PATH(param), "empty_input",
                                "has no tokens in row %zu. Send some text.", b);
        if (length > limit && rule != FIT_SERVER)
            return field_refuse(
                call->run, PATH(blame(param, text, b)), "too_many_tokens",
                "has %s%zu tokens in row %zu%s, and this model takes at most %zu. Shorten it%s.",
                bound, length, b, both, limit,
                rule == FIT_OR_STRIDE ? ", or read it in windows that overlap by `stride` tokens"
                                      : or_cut);
    }
    if (layout->longest <= max_tokens)
        return run_ok(call->run);
    param = blame(param, text, longest_row);
    return error_set(&call->run->error, ERROR_LIMIT, "too_many_tokens", param,
                     "`%s` has a row of %s%zu tokens%s, and the limit is %zu (--max-tokens). "
                     "Shorten it%s.",
                     param, bound, layout->longest, both, max_tokens, or_cut);
}

bool input_from_rows(Call *call, const Model *model, size_t stack, const char *param,
                     const Rows *rows, Batch *batch) {
    if (!call_check_batch(call, param, rows->n_rows))
        return false;
    *batch = (Batch){layout_pack(call->run, rows->n_rows, rows->lengths, 0), rows->items};
    return check_lengths(call, param, &batch->layout, arch_max_tokens(&model->arch), NULL) &&
           input_check_below(call->run, param, rows, arch_vocab_size(&model->arch, stack),
                             "this model's vocabulary has ids");
}

bool input_from_text(Call *call, const Model *model, size_t stack, const char *param,
                     const TextRequest *request, Input *input) {
    Tokenized *tokenized = &input->tokenized;
    if (!texts_encode(call, model, param, request, stack == 1, tokenized) ||
        !check_lengths(call, param, &tokenized->layout, texts_limit(model), tokenized))
        return false;
    input->batch = (Batch){tokenized->layout, tokenized->ids};
    /* A model with one token type gives it to both texts of a pair. */
    if (model->arch.n_token_types > 1)
        input->batch.type_ids = tokenized->type_ids;
    for (size_t i = 0; i < tokenized->layout.n_tokens; i++)
        if ((size_t)tokenized->ids[i] >= arch_vocab_size(&model->arch, stack) ||
            (input->batch.type_ids && (size_t)tokenized->type_ids[i] >= model->arch.n_token_types))
            return field_refuse(call->run, PATH(param), "out_of_range",
                                "gives token %d, which the model has no embedding for. Its "
                                "tokenizer and its weights do not match.",
                                tokenized->ids[i]);
    return true;
}

static bool from_messages(Call *call, const Model *model, const InputRequest *request,
                          Input *input) {
    const TextRequest *text = chat_resolve(call, model, &request->chat, &request->text);
    return text && input_from_text(call, model, 0, "messages", text, input);
}

static bool from_embeddings(Call *call, const Arch *arch, const Tensor *tensor, Batch *batch) {
    const Shape *shape = &tensor->shape;
    if (shape->rank < 2 || shape->rank > 3 || tensor_width(tensor) != arch->d_embed)
        return tensor_refuse_shape(call->run, PATH("embeddings"), tensor,
                                   "(B,T,D) or (T,D), where D = %zu", arch->d_embed);
    size_t n_rows = shape->rank == 3 ? shape->dims[0] : 1;
    if (!call_check_batch(call, "embeddings", n_rows))
        return false;
    *batch = (Batch){layout_pack(call->run, n_rows, NULL, shape->dims[shape->rank - 2]),
                     .embeddings = tensor_view(tensor)};
    return check_lengths(call, "embeddings", &batch->layout, arch_max_tokens(arch), NULL);
}

static bool add_padding(Run *run, const Rows *mask, Batch *batch) {
    if (!input_check_parallel(run, "attention_mask", mask, &batch->layout, "the input"))
        return false;
    batch->is_padding = ARENA_NEW(&run->kept, bool, batch->layout.n_tokens);
    for (size_t i = 0; batch->is_padding && i < batch->layout.n_tokens; i++)
        batch->is_padding[i] = mask->items[i] == 0;
    return run_ok(run);
}

/* A model without token types still takes the zeros that some tokenizers send along. */
static bool add_types(Run *run, const Arch *arch, const Rows *types, Batch *batch) {
    batch->type_ids = types->items;
    return input_check_parallel(run, "token_type_ids", types, &batch->layout, "the input") &&
           input_check_below(run, "token_type_ids", types,
                             arch->types_are_tokens ? arch->vocab_size
                                                    : size_max(arch->n_token_types, 1),
                             "this model has token types");
}

static bool add_positions(Run *run, const Arch *arch, const Rows *positions, Batch *batch) {
    if (arch->positions.kind == POSITIONS_NONE || arch->positions.kind == POSITIONS_RELATIVE)
        return field_refuse(
            run, PATH("position_ids"), "unsupported_field",
            "would have no effect: this model has no absolute positions. Remove it.");
    size_t bound = arch->positions.n_positions ? arch->positions.n_positions : SIZE_MAX;
    if (!input_check_below(run, "position_ids", positions, bound, "this model has positions"))
        return false;
    const Layout *layout = &batch->layout;
    if (positions->n_rows > 1 || positions->lengths[0] != layout->longest) {
        batch->positions = positions->items;
        return input_check_parallel(run, "position_ids", positions, layout, "the input");
    }
    /* One row serves all, as in transformers. */
    batch->positions = arena_alloc(&run->kept, layout->n_tokens, sizeof(int32_t));
    for (size_t b = 0; batch->positions && b < layout->n_sequences; b++)
        memcpy(batch->positions + layout->sequences[b].first, positions->items,
               layout->sequences[b].length * sizeof(int32_t));
    return run_ok(run);
}

static bool check_one_input(Call *call, const InputRequest *request) {
    bool has_text = request->text.text.items;
    bool has_messages = request->chat.messages;
    int n_given = (request->tokens.items != NULL) + has_text + has_messages +
                  (request->embeddings.data != NULL);
    if (n_given == 0 && request->name)
        return field_refuse(call->run, PATH(request->name), "missing_field",
                            "is required: this model needs an input to answer.");
    if (n_given == 0)
        return run_invalid(call->run, "missing_field", "tokens",
                           "There is no input. Send `tokens`, as in {\"tokens\": [1, 2, 3]}, or "
                           "`text`, `messages` or `embeddings`.");
    if (n_given > 1)
        return field_refuse(call->run,
                            PATH(has_messages ? "messages"
                                 : has_text   ? "text"
                                              : "embeddings"),
                            "conflicting_fields",
                            "is a second input. Send exactly one of `tokens`, `text`, `messages` "
                            "and `embeddings`.");
    if (request->text.pair.items && !has_text && !has_messages)
        return field_refuse(call->run, PATH("text_pair"), "conflicting_fields",
                            "is the second half of `text`, which is missing.");
    if (!has_messages)
        chat_warn_if_idle(call);
    bool has_any_text = has_text || has_messages || call_has(call, "target_text");
    const char *needed = request->name ? "text as the input" : "`text`";
    call_warn_if_idle(call, "add_special_tokens", has_any_text, needed);
    call_warn_if_idle(call, "add_bos", has_text || has_messages, needed);
    call_warn_if_idle(call, "truncate", has_any_text, needed);
    call_warn_if_idle(call, "offset_unit", has_any_text, needed);
    return true;
}

bool input_resolve(Call *call, const Model *model, const InputRequest *request, Input *input) {
    Run *run = call->run;
    Batch *batch = &input->batch;
    *input = (Input){0};
    const char *ids_param = request->name                 ? request->name
                            : call_has(call, "input_ids") ? "input_ids"
                                                          : "tokens";
    const char *text_param = request->name ? request->name : "text";
    bool ok =
        check_one_input(call, request) &&
        (request->tokens.items ? input_from_rows(call, model, 0, ids_param, &request->tokens, batch)
         : request->chat.messages ? from_messages(call, model, request, input)
         : request->embeddings.data
             ? from_embeddings(call, &model->arch, &request->embeddings, batch)
             : input_from_text(call, model, 0, text_param, &request->text, input)) &&
        (!request->attention_mask.items || add_padding(run, &request->attention_mask, batch)) &&
        (!request->token_type_ids.items ||
         add_types(run, &model->arch, &request->token_type_ids, batch)) &&
        (!request->position_ids.items ||
         add_positions(run, &model->arch, &request->position_ids, batch));
    call->info->n_input_tokens = ok ? batch->layout.n_tokens : 0;
    return ok;
}

void input_describe(Call *call, const Model *model, size_t stack, const Input *input) {
    Document *document = call->document;
    const Batch *batch = &input->batch;
    if (batch->ids)
        document_put(document, stack ? "target_tokens" : "tokens",
                     texts_ids(call, &batch->layout, batch->ids));
    if (batch->ids && model->tokenizer)
        document_put(
            document, stack ? "target_pieces" : "pieces",
            texts_pieces(call, model_tokenizer_of(model, stack), &batch->layout, batch->ids));
    if (input->tokenized.encodings)
        document_put(document, stack ? "target_offsets" : "offsets",
                     texts_offsets(call, &input->tokenized, stack));
    json_t *lengths = document_put(document, stack ? "target_lengths" : "lengths", json_array());
    for (size_t b = 0; b < batch->layout.n_sequences; b++)
        document_append(document, lengths,
                        json_integer((json_int_t)batch->layout.sequences[b].length));
}
