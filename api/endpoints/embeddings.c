/*
 * POST /v1/embeddings, in OpenAI's form so that its clients work unchanged. The first stack runs,
 * and its output is pooled as the model's sentence-transformers settings say.
 */
#include "api/endpoints/endpoint.h"
#include "api/request/input.h"
#include "api/request/model_choice.h"
#include "api/request/parts.h"
#include "core/model/pass.h"
#include "core/tasks/pooling.h"

typedef struct {
    const char *model, *user, *prompt, *prompt_name;
    const json_t *input;
    int encoding_format;
    int64_t dimensions;
    bool truncate;
} EmbeddingsRequest;

#define IN(member) offsetof(EmbeddingsRequest, member)

enum { OPENAI_MOST_INPUTS = 2048 };

/* In TensorEncoding's order. */
static const char *const FORMAT_NAMES[] = {"float", "base64", NULL};

static const Field FIELDS[] = {
    FIELD_MODEL_NAME(IN(model)),
    {"input", FIELD_ANY, IN(input),
     "A string, a list of token ids, or a list of up to 2,048 of either.", .is_required = true,
     .schema = SCHEMA_TEXTS_OR_IDS},
    {"prompt_name", FIELD_STRING, IN(prompt_name),
     "Which of the model's `prompts` goes before each text. Otherwise its default one does."},
    {"prompt", FIELD_STRING, IN(prompt), "A prompt of your own instead, or \"\" for none."},
    {"encoding_format", FIELD_CHOICE, IN(encoding_format),
     "Each embedding as a list of numbers, or as base64 of little-endian float32.",
     .choices = FORMAT_NAMES},
    {"dimensions", FIELD_INTEGER, IN(dimensions),
     "Keeps this many leading values, scaled to length 1 again if the model normalises.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {"truncate", FIELD_BOOL, IN(truncate),
     "Cuts text to the model's limit instead of refusing it. The reply says what was cut."},
    {"user", FIELD_STRING, IN(user), "Accepted for OpenAI's clients, and not used."},
    {0},
};

static bool choose_prompt(Run *run, const Pooling *pooling, const EmbeddingsRequest *request,
                          Text *prompt) {
    if (request->prompt && request->prompt_name)
        return field_refuse(run, PATH("prompt"), "conflicting_fields",
                            "cannot go with `prompt_name`. Give one of them.");
    *prompt = request->prompt           ? text_of(request->prompt)
              : pooling->default_prompt ? pooling->default_prompt->text
                                        : text_of("");
    if (!request->prompt_name)
        return true;
    WordList names = {0};
    for (size_t i = 0; i < pooling->n_prompts; i++) {
        *prompt = pooling->prompts[i].text;
        if (strcmp(pooling->prompts[i].name, request->prompt_name) == 0)
            return true;
        word_list_add(&names, pooling->prompts[i].name);
    }
    return field_refuse(
        run, PATH("prompt_name"), "invalid_value",
        "is \"%.80s\", but this model's prompts are: %s. Name one, or give your own "
        "as `prompt`.",
        request->prompt_name, pooling->n_prompts ? names.text : "none");
}

static bool prepend(Run *run, Text prompt, Texts *texts) {
    Text *joined = ARENA_NEW(&run->kept, Text, texts->count);
    for (size_t i = 0; joined && i < texts->count && run_continue(run); i++) {
        Text text = texts->items[i];
        char *data = ARENA_NEW(&run->kept, char, prompt.size + text.size + 1);
        if (!data)
            return false;
        memcpy(data, prompt.data, prompt.size);
        memcpy(data + prompt.size, text.data, text.size);
        joined[i] = (Text){data, prompt.size + text.size};
    }
    texts->items = joined;
    return run_ok(run);
}

/* As sentence-transformers counts them: those of the prompt alone, less a special one at the end.
 */
static size_t count_prompt_tokens(Run *run, const Tokenizer *tokenizer, Text prompt) {
    Encoding alone;
    if (!tokenizer_encode(run, tokenizer, prompt, NULL,
                          &(EncodeOptions){.add_special_tokens = true}, &alone) ||
        alone.n_tokens == 0)
        return 0;
    return alone.n_tokens - tokenizer_is_special(tokenizer, alone.tokens[alone.n_tokens - 1].id);
}

static bool read_input(Call *call, const Model *model, const EmbeddingsRequest *request,
                       Batch *batch, size_t *n_prompt_tokens) {
    TextRequest text = {.add_special_tokens = true, .truncate = request->truncate};
    Rows rows = {0};
    if (!input_read_either(call->run, "input", request->input, &text.text, &rows))
        return false;
    bool is_text = text.text.items;
    call_warn_if_idle(call, "truncate", is_text, "text as `input`");
    if (!is_text && (request->prompt || request->prompt_name))
        return field_refuse(call->run, PATH(request->prompt ? "prompt" : "prompt_name"),
                            "conflicting_fields",
                            "needs text as `input`. Ids are embedded as they are.");
    if (!is_text)
        return input_from_rows(call, model, 0, "input", &rows, batch);
    Input input = {0};
    Text prompt = {0};
    bool ok = choose_prompt(call->run, &model->pooling, request, &prompt) &&
              (prompt.size == 0 || prepend(call->run, prompt, &text.text)) &&
              input_from_text(call, model, 0, "input", &text, &input);
    *batch = input.batch;
    if (ok && prompt.size)
        *n_prompt_tokens = count_prompt_tokens(call->run, model->tokenizer, prompt);
    return ok;
}

static void embed(Call *call, const Model *model, const Batch *all, size_t n_prompt_tokens,
                  View pooled) {
    Run *run = call->run;
    for (size_t first = 0; first < pooled.n_rows && run_continue(run);) {
        ArenaMark mark = arena_mark(&run->scratch);
        Batch batch = parts_next(call, &model->arch, all, first);
        pooling_embed(run, model, batch, n_prompt_tokens,
                      view_rows(pooled, first, batch.layout.n_sequences));
        first += batch.layout.n_sequences;
        arena_release(&run->scratch, mark);
    }
}

static void report(Call *call, View pooled, size_t n_tokens) {
    Document *document = call->document;
    Result *rows = ARENA_NEW(&call->run->kept, Result, pooled.n_rows);
    document_put(document, "object", json_string("list"));
    json_t *data = document_put(document, "data", json_array());
    for (size_t b = 0; rows && b < pooled.n_rows; b++) {
        rows[b] = (Result){.shape = SHAPE(pooled.n_cols), .data = view_row(pooled, b)};
        json_t *item = document_append(
            document, data, json_pack("{s:s,s:I}", "object", "embedding", "index", (json_int_t)b));
        document_set(document, item, "embedding", document_tensor(document, "embedding", &rows[b]));
    }
    document_put(document, "usage",
                 json_pack("{s:I,s:I}", "prompt_tokens", (json_int_t)n_tokens, "total_tokens",
                           (json_int_t)n_tokens));
}

static void handle(Call *call, void *fields) {
    const EmbeddingsRequest *request = fields;
    Run *run = call->run;
    call->document->format.encoding = request->encoding_format;
    call->document->format.is_bare = true;
    call->n_rows_promised = OPENAI_MOST_INPUTS;
    const Model *model = model_choose_loaded(call, request->model);
    Batch batch;
    size_t n_prompt_tokens = 0;
    if (!model || !read_input(call, model, request, &batch, &n_prompt_tokens))
        return;
    size_t n_most = model_pooled_width(model), n_rows = batch.layout.n_sequences;
    size_t width =
        request->dimensions == FIELD_UNSET ? pooling_width(model) : (size_t)request->dimensions;
    if (width > n_most) {
        field_error(run, PATH("dimensions"), "out_of_range",
                    "is %zu, but this model's embeddings have %zu. Use 1 to %zu.", width, n_most,
                    n_most);
        return;
    }
    call->info->n_input_tokens = batch.layout.n_tokens;
    Results results = {0};
    const Result *all =
        results_add(run, &results, (Result){.name = "data", .shape = SHAPE(n_rows, width)});
    if (!all || !results_allocate(run, &results, call->service->limits.max_values) ||
        !run_expect_memory(run, pass_least_memory(&model->arch, 0, batch.layout.longest) +
                                    n_rows * DOCUMENT_BYTES_PER_TENSOR))
        return;
    View pooled = view_of(all->data, n_rows, width);
    embed(call, model, &batch, n_prompt_tokens, pooled);
    if (request->dimensions != FIELD_UNSET && run_ok(run))
        pooling_renormalize(&model->pooling, pooled);
    report(call, pooled, batch.layout.n_tokens);
}

static const ReplyField ITEM[] = {
    {"object", "{\"const\":\"embedding\"}", "As in OpenAI's API.", .is_required = true},
    {"index", SCHEMA_TYPE("integer"), "Its place in `input`.", .is_required = true},
    {"embedding", "{\"type\":[\"array\",\"string\"],\"items\":{\"type\":\"number\"}}",
     "As `encoding_format` says.", .is_required = true},
    {0},
};

static const ReplyField USAGE[] = {
    {"prompt_tokens", SCHEMA_TYPE("integer"), "The tokens of all inputs.", .is_required = true},
    {"total_tokens", SCHEMA_TYPE("integer"), "The same.", .is_required = true},
    {0},
};

static const ReplyField REPLY[] = {
    {"object", "{\"const\":\"list\"}", "As in OpenAI's API."},
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"data", SCHEMA_OBJECTS, "One for each input, in order.", ITEM},
    {"usage", SCHEMA_TYPE("object"), "What was read.", USAGE},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each input lost."},
    {0},
};

const Endpoint ENDPOINT_EMBEDDINGS = {
    .path = "/v1/embeddings",
    .operation = "embeddings",
    .summary = "Embed texts",
    .description = "OpenAI's embeddings API. Each vector is what /v1/forward returns as `pooled`, "
                   "for the text after any prompt.",
    .fields = FIELDS,
    .request_size = sizeof(EmbeddingsRequest),
    .example = "{\"model\":\"tiny\",\"input\":[1,2,3,4]}",
    .reply = REPLY,
    .handle = handle,
};
