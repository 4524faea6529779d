/* POST /v1/tokenize */
#include "api/endpoints/endpoint.h"
#include "api/request/chat.h"
#include "api/request/model_choice.h"

typedef struct {
    const char *model;
    TextRequest text;
    ChatRequest chat;
    int side;
} TokenizeRequest;

static const Field FIELDS[] = {
    FIELD_MODEL_NAME(offsetof(TokenizeRequest, model)),
    {NULL, FIELD_GROUP, offsetof(TokenizeRequest, text), .fields = TEXT_FIELDS},
    {NULL, FIELD_GROUP, offsetof(TokenizeRequest, chat), .fields = CHAT_FIELDS},
    {"side", FIELD_CHOICE, offsetof(TokenizeRequest, side),
     "`target` cuts the text as an encoder-decoder does its `target_text`.", .choices = SIDE_NAMES},
    {0},
};

static bool check_one_input(Run *run, const TokenizeRequest *request) {
    if (request->text.add_bos && request->side == 1)
        return field_refuse(run, PATH("add_bos"), "conflicting_fields",
                            "is for a source, and `side` is \"target\", before which a decoder "
                            "reads its own start token. Remove it.");
    if (!request->chat.messages)
        return request->text.text.items ||
               field_refuse(run, PATH("text"), "missing_field",
                            "is required: a string, or a list of them. Or send `messages`.");
    if (request->text.text.items)
        return field_refuse(run, PATH("messages"), "conflicting_fields",
                            "is a second input. Send either `text` or `messages`.");
    return request->side == 0 ||
           field_refuse(run, PATH("side"), "conflicting_fields",
                        "is \"target\", but `messages` are a model's source. Remove it.");
}

static bool encode(Call *call, const Model *model, const TokenizeRequest *request,
                   Tokenized *tokenized) {
    if (!request->chat.messages) {
        chat_warn_if_idle(call);
        return texts_encode(call, model, "text", &request->text, request->side == 1, tokenized);
    }
    const TextRequest *text = chat_resolve(call, model, &request->chat, &request->text);
    return text && texts_encode(call, model, "messages", text, false, tokenized);
}

static void handle(Call *call, void *fields) {
    TokenizeRequest *request = fields;
    request->text.length_rule = FIT_ANY;
    Document *document = call->document;
    const Model *model =
        check_one_input(call->run, request) ? model_choose_loaded(call, request->model) : NULL;
    Tokenized tokenized;
    if (!model || !encode(call, model, request, &tokenized))
        return;
    const Tokenizer *tokenizer = model_tokenizer_of(model, (size_t)request->side);
    const Layout *layout = &tokenized.layout;
    call->info->n_input_tokens = layout->n_tokens;
    document_put(document, "tokens", texts_ids(call, layout, tokenized.ids));
    document_put(document, "pieces", texts_pieces(call, tokenizer, layout, tokenized.ids));
    document_put(document, "offsets", texts_offsets(call, &tokenized, 0));
    document_put(document, "word_ids", texts_word_ids(call, &tokenized, 0));
    if (request->text.pair.items)
        document_put(document, "token_type_ids", texts_ids(call, layout, tokenized.type_ids));
}

static const ReplyField REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The model whose tokenizer was used."},
    REPLY_PRECISION,
    REPLY_PROMPT,
    {"tokens", SCHEMA_LIST(SCHEMA_INTEGERS),
     "The ids of each row. They may be more than the model takes."},
    {"pieces", SCHEMA_LIST(SCHEMA_STRINGS), "Readable text for each token."},
    {"offsets", SCHEMA_LIST(SCHEMA_LIST(SCHEMA_INTEGERS)),
     "Each token's start and end in its own text; 0 and 0 for an added one."},
    {"word_ids", SCHEMA_ROWS(SCHEMA_NULLABLE("integer")),
     "Each token's word in its own text; null for an added one."},
    {"token_type_ids", SCHEMA_LIST(SCHEMA_INTEGERS), "With `text_pair`, each token's segment."},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each row lost."},
    {0},
};

const Endpoint ENDPOINT_TOKENIZE = {
    .path = "/v1/tokenize",
    .operation = "tokenize",
    .summary = "Text to tokens",
    .description = "Cuts text as the model's own tokenizer does.",
    .fields = FIELDS,
    .request_size = sizeof(TokenizeRequest),
    .example = "{\"text\":\"The cat sat.\"}",
    .reply = REPLY,
    .handle = handle,
};
