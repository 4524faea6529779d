/*
 * POST /v1/chat/completions. The checkpoint's own template makes the prompt of the messages, and
 * the model's continuation of it is the assistant's message.
 */
#include "api/endpoints/openai/choices.h"

typedef struct {
    OpenAiRequest common;
    int64_t top_logprobs;
    bool logprobs;
} ChatCompletionsRequest;

#define IN(member) offsetof(ChatCompletionsRequest, member)

#define NO_TOOLS "It calls no tools: an answer is always text."

static const Field UNBUILT[] = {
    FIELD_UNBUILT(
        "response_format", "{\"type\":\"text\"},null",
        "It does not hold an answer to a format. Ask for one in a message, and check it."),
    FIELD_UNBUILT("tool_choice", "\"none\",\"auto\",null", NO_TOOLS),
    FIELD_UNBUILT("function_call", "\"none\",\"auto\",null", NO_TOOLS),
    FIELD_UNBUILT("functions", "[],null", NO_TOOLS),
    FIELD_UNBUILT("web_search_options", "null", "It does not search. Put passages in a message."),
    FIELD_UNBUILT("moderation", "null", "It does not judge what is said."),
    FIELD_UNBUILT("modalities", "[\"text\"],null", "It writes only text."),
    FIELD_UNBUILT("audio", "null", "It writes only text."),
    FIELD_UNBUILT("reasoning_effort", "null",
                  "Set what the model's template has for this in `chat_template_kwargs`, such as "
                  "{\"enable_thinking\": false}."),
    FIELD_UNBUILT("verbosity", "\"medium\",null", "Ask for a length in a message."),
    {0},
};

static const Field UNUSED[] = {
    FIELD_UNUSED("metadata", SCHEMA_TYPE("object")),
    FIELD_UNUSED("store", SCHEMA_TYPE("boolean")),
    FIELD_UNUSED("service_tier", SCHEMA_TYPE("string")),
    FIELD_UNUSED("safety_identifier", SCHEMA_TYPE("string")),
    FIELD_UNUSED("prompt_cache_key", SCHEMA_TYPE("string")),
    FIELD_UNUSED("prompt_cache_options", SCHEMA_TYPE("object")),
    FIELD_UNUSED("prompt_cache_retention", SCHEMA_TYPE("string")),
    FIELD_UNUSED("prediction", SCHEMA_TYPE("object")),
    FIELD_UNUSED("parallel_tool_calls", SCHEMA_TYPE("boolean")),
    {0},
};

static const Field FIELDS[] = {
    {NULL, FIELD_GROUP, IN(common.input.chat), .fields = CHAT_FIELDS},
    {"max_completion_tokens", FIELD_INTEGER, IN(common.generation.max_new_tokens),
     "The most tokens of an answer. Without it, as many as the model and the server have room for.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE, .alias = "max_tokens"},
    {"logprobs", FIELD_BOOL, IN(logprobs), "Gives each new token's log-probability."},
    {"top_logprobs", FIELD_INTEGER, IN(top_logprobs),
     "With `logprobs`, also those of this many of the likeliest tokens at each step.", .initial = 0,
     .max = 20},
    {NULL, FIELD_GROUP, IN(common), .fields = OPENAI_FIELDS},
    {NULL, FIELD_GROUP, IN(common), .fields = UNUSED},
    {NULL, FIELD_GROUP, IN(common), .fields = UNBUILT},
    {"prompt", FIELD_MISTAKE, 0, "goes to /v1/completions. This route takes `messages`."},
    {0},
};

static json_t *describe_token(Call *call, const Tokenizer *tokenizer, TokenLogprob token) {
    Arena *scratch = &call->run->scratch;
    ArenaMark mark = arena_mark(scratch);
    Text bytes = tokenizer_bytes(scratch, tokenizer, token.token);
    json_t *numbers = json_array();
    for (size_t i = 0; i < bytes.size; i++)
        document_append(call->document, numbers, json_integer((uint8_t)bytes.data[i]));
    arena_release(scratch, mark);
    return json_pack("{s:o,s:o,s:o}", "token", texts_piece(call, tokenizer, token.token), "logprob",
                     generate_logprob(token.logprob), "bytes", numbers);
}

static json_t *list_logprobs(Call *call, const Saying *saying) {
    Document *document = call->document;
    const Tokenizer *tokenizer = saying->generate->stopping.detokenizer.tokenizer;
    json_t *content = json_array();
    for (size_t i = 0; i < saying->n_steps && run_continue(call->run); i++) {
        const Hypothesis *step = saying->steps[i];
        json_t *entry = document_append(
            document, content,
            describe_token(call, tokenizer, (TokenLogprob){step->token, step->logprob}));
        json_t *best = document_set(document, entry, "top_logprobs", json_array());
        for (size_t j = 0; j < saying->generate->n_alternatives; j++)
            document_append(document, best, describe_token(call, tokenizer, step->alternatives[j]));
    }
    return json_pack("{s:o,s:n}", "content", content, "refusal");
}

static void write_choice(Call *call, void *context, const Saying *saying, json_t *choice) {
    (void)context;
    Document *document = call->document;
    const Generate *generate = saying->generate;
    json_t *message =
        document_set(document, choice, generate->is_stream ? "delta" : "message",
                     saying->has_opening ? json_pack("{s:s,s:n}", "role", "assistant", "refusal")
                                         : json_object());
    document_set(document, message, "content", document_text(saying->text));
    document_set(document, choice, "logprobs",
                 generate->wants_logprobs ? list_logprobs(call, saying) : json_null());
}

/* A client that offers tools expects calls in a form of their own, and would get them as prose. */
static bool check_messages(Call *call, const ChatRequest *chat) {
    const char *choice = json_string_value(json_object_get(call->body, "tool_choice"));
    if (!chat->messages)
        return field_refuse(call->run, PATH("messages"), "missing_field",
                            "is required, as in [{\"role\": \"user\", \"content\": \"Hello\"}].");
    return json_array_size(chat->tools) == 0 || (choice && strcmp(choice, "none") == 0) ||
           field_refuse(call->run, PATH("tools"), "unsupported_field",
                        "asks for what attnd does not do. " NO_TOOLS " To show them to the model "
                        "all the same, add \"tool_choice\": \"none\".");
}

static void handle(Call *call, void *fields) {
    ChatCompletionsRequest *request = fields;
    GenerationRequest *generation = &request->common.generation;
    ChatRequest *chat = &request->common.input.chat;
    request->common.input.name = "messages";
    chat->omits_prompt = !generation->reduce.groups;
    chat->renames_developer = true;
    generation->limit_name = call_has(call, "max_tokens") ? "max_tokens" : "max_completion_tokens";
    generation->wanted |= request->logprobs ? RETURN_LOGPROBS : 0;
    bool has_logprobs = generation->wanted & RETURN_LOGPROBS;
    generation->top_logprobs = has_logprobs ? request->top_logprobs : 0;
    call_warn_if_idle(call, "top_logprobs", has_logprobs, "`logprobs`");

    Generate generate;
    ChoiceForm form = {"chatcmpl-", "chat.completion", "chat.completion.chunk", true, write_choice};
    if (openai_check_unbuilt(call, UNBUILT) && check_messages(call, chat) &&
        openai_resolve(call, &request->common, &generate, &(Input){0}))
        choices_answer(call, &request->common, &generate, form);
}

static const ReplyField TOKEN[] = {
    {"token", SCHEMA_TYPE("string"), "Its readable text.", .is_required = true},
    {"logprob", SCHEMA_TYPE("number"), "The model's own, before temperature and penalties.",
     .is_required = true},
    {"bytes", SCHEMA_INTEGERS, "Its UTF-8, which may be part of a character.", .is_required = true},
    {0},
};

static const ReplyField STEP[] = {
    {.fields = TOKEN},
    {"top_logprobs", SCHEMA_OBJECTS, "The likeliest tokens there, best first.", TOKEN, true},
    {0},
};

static const ReplyField LOGPROBS[] = {
    {"content", SCHEMA_OBJECTS, "Each new token, a closing end token included.", STEP, true},
    {"refusal", SCHEMA_TYPE("null"), "As in OpenAI's API."},
    {0},
};

static const ReplyField MESSAGE[] = {
    {"role", "{\"const\":\"assistant\"}", "In a stream, only a choice's first chunk has it."},
    {"content", SCHEMA_TYPE("string"), "The answer, or its next part.", .is_required = true},
    {"refusal", SCHEMA_TYPE("null"), "As in OpenAI's API."},
    {0},
};

static const ReplyField CHOICE[] = {
    {"message", SCHEMA_TYPE("object"), "In a whole reply.", MESSAGE},
    {"delta", SCHEMA_TYPE("object"), "In a chunk.", MESSAGE},
    {"logprobs", SCHEMA_NULLABLE("object"), "Null unless asked for.", LOGPROBS, true},
    {.fields = OPENAI_CHOICE},
    {0},
};

static const ReplyField REPLY[] = {
    {"choices", SCHEMA_OBJECTS, "`n` answers. A chunk has one, for its role or for a token.",
     CHOICE, true},
    {"prompt", "{\"type\":[\"string\",\"array\"]}",
     "With `reduce.groups`, the text that the template made, in which their offsets count."},
    {.fields = OPENAI_REPLY},
    {0},
};

const Endpoint ENDPOINT_CHAT_COMPLETIONS = {
    .path = "/v1/chat/completions",
    .operation = "chatCompletions",
    .summary = "Answer a conversation",
    .description = "OpenAI's chat API, with /v1/generate's attention and edits. It needs a model "
                   "with a chat template, such as HuggingFaceTB/SmolLM2-135M-Instruct.",
    .fields = FIELDS,
    .request_size = sizeof(ChatCompletionsRequest),
    .example = "{\"messages\":[{\"role\":\"user\",\"content\":\"Hello\"}],\"max_tokens\":8}",
    .reply = REPLY,
    .event = REPLY,
    .handle = handle,
};
