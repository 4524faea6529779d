/* POST /v1/detokenize */
#include "api/endpoints/endpoint.h"
#include "api/request/input.h"
#include "api/request/model_choice.h"

typedef struct {
    const char *model;
    Rows tokens;
    bool skip_special_tokens;
    int side;
} DetokenizeRequest;

#define IN(member) offsetof(DetokenizeRequest, member)

static const Field FIELDS[] = {
    FIELD_MODEL_NAME(IN(model)),
    {"tokens", FIELD_ROWS, IN(tokens), "Token ids: a list, or a list of lists.", .max = FIELD_LARGE,
     .is_required = true, .may_be_empty = true, .alias = "input_ids"},
    {"skip_special_tokens", FIELD_BOOL, IN(skip_special_tokens),
     "Leaves out such tokens as [CLS]."},
    {"side", FIELD_CHOICE, IN(side),
     "Whose ids these are. Required if the model has a vocabulary for each.",
     .initial = FIELD_UNSET, .choices = SIDE_NAMES},
    {0},
};

static void handle(Call *call, void *fields) {
    const DetokenizeRequest *request = fields;
    Run *run = call->run;
    const Rows *rows = &request->tokens;
    const Model *model = model_choose_loaded(call, request->model);
    if (model && model->target_tokenizer && request->side == FIELD_UNSET)
        field_error(run, PATH("side"), "missing_field",
                    "is required, since this model has two vocabularies: \"target\" for ids that "
                    "it generated, \"source\" for those of `text`.");
    const char *param = call_has(call, "input_ids") ? "input_ids" : "tokens";
    size_t stack = request->side == 1;
    const Tokenizer *tokenizer = model ? model_tokenizer(call, model, stack, param) : NULL;
    if (!tokenizer || !call_check_batch(call, param, rows->n_rows) ||
        !input_check_below(
            run, param, rows,
            size_max(tokenizer_size(tokenizer), arch_vocab_size(&model->arch, stack)),
            "this model's vocabulary has ids"))
        return;
    json_t *texts = document_put(call->document, "text", json_array());
    const int32_t *ids = rows->items;
    for (size_t b = 0; b < rows->n_rows && run_continue(run); ids += rows->lengths[b++])
        document_append(call->document, texts,
                        document_text(tokenizer_decode(run, tokenizer, ids, rows->lengths[b],
                                                       request->skip_special_tokens)));
}

static const ReplyField REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The model whose tokenizer was used."},
    REPLY_PRECISION,
    {"text", SCHEMA_STRINGS, "The text of each row."},
    {0},
};

const Endpoint ENDPOINT_DETOKENIZE = {
    .path = "/v1/detokenize",
    .operation = "detokenize",
    .summary = "Tokens to text",
    .description = "Joins tokens as the model's own tokenizer does.",
    .fields = FIELDS,
    .request_size = sizeof(DetokenizeRequest),
    .example = "{\"tokens\":[1,2,3]}",
    .reply = REPLY,
    .handle = handle,
};
