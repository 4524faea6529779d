#include "api/request/chat.h"

#include "api/request/messages.h"
#include "api/request/model_choice.h"
#include "core/io/json_value.h"

#define IN(member) offsetof(ChatRequest, member)

#define SCHEMA_CONVERSATION                                                                      \
    "{\"type\":\"array\",\"minItems\":1,\"items\":{\"type\":\"object\",\"required\":[\"role\"]," \
    "\"properties\":{\"role\":{\"enum\":[\"system\",\"developer\",\"user\",\"assistant\","       \
    "\"tool\"]},\"content\":{\"type\":[\"string\",\"array\",\"null\"],\"items\":{\"type\":"      \
    "\"object\",\"required\":[\"type\",\"text\"],\"properties\":{\"type\":{\"const\":\"text\"}," \
    "\"text\":{\"type\":\"string\"}}}}}}}"

const Field CHAT_FIELDS[] = {
    {"messages", FIELD_ANY, IN(messages),
     "A conversation in OpenAI's form, or a list with one for each row, for the model's chat "
     "template. A special token's spelling in a message stays text.",
     .schema = "{\"anyOf\":[" SCHEMA_CONVERSATION "," SCHEMA_LIST(SCHEMA_CONVERSATION) "]}"},
    {"add_generation_prompt", FIELD_TRISTATE, IN(add_generation_prompt),
     "Ends the prompt with the start of the assistant's turn. True unless the last message is "
     "continued."},
    {"continue_final_message", FIELD_BOOL, IN(continue_final_message),
     "Ends the prompt within the last message, so that the model goes on with it."},
    {"tools", FIELD_ANY, IN(tools), "Functions for the chat template to describe to the model.",
     .schema = SCHEMA_OBJECTS},
    {"chat_template_kwargs", FIELD_ANY, IN(kwargs),
     "More variables for the chat template, such as `enable_thinking`.",
     .schema = SCHEMA_TYPE("object")},
    {0},
};

void chat_warn_if_idle(Call *call) {
    for (const Field *field = CHAT_FIELDS; field->name; field++)
        call_warn_if_idle(call, field->name, false, "`messages`");
}

static bool check_kwargs(Run *run, const json_t *kwargs) {
    const FieldPath *path = PATH("chat_template_kwargs");
    if (!json_is_object(kwargs))
        return field_refuse_value(run, path, "invalid_type", kwargs, "an object");
    for (const Field *field = CHAT_FIELDS; field->name; field++)
        if (json_object_get(kwargs, field->name))
            return field_refuse(run, PATH_KEY(path, field->name), "conflicting_fields",
                                "is a field of the request itself. Move it there.");
    return true;
}

static bool check_options(Run *run, const ChatRequest *request, const TextRequest *options) {
    if (options->pair.items)
        return field_refuse(run, PATH("text_pair"), "conflicting_fields",
                            "is the second half of `text`, and cannot go with `messages`.");
    if (request->continue_final_message && request->add_generation_prompt == true)
        return field_refuse(run, PATH("continue_final_message"), "conflicting_fields",
                            "goes on with the last message, and `add_generation_prompt` starts a "
                            "new one. Set only one of them.");
    return (!request->tools || messages_check_tools(run, PATH("tools"), request->tools)) &&
           (!request->kwargs || check_kwargs(run, request->kwargs));
}

static bool check_conversation(Run *run, const FieldPath *path, const ChatRequest *request,
                               const json_t *messages) {
    if (!messages_check(run, path, messages))
        return false;
    size_t last = json_array_size(messages) - 1;
    return !request->continue_final_message ||
           json_value_member(json_array_get(messages, last), "content") ||
           field_refuse(run, PATH_KEY(PATH_ITEM(path, last), "content"), "missing_field",
                        "is required with `continue_final_message`.");
}

static const ChatTemplate *find_template(Call *call, const Model *model, bool has_tools) {
    const ChatTemplate *template = model->chat ? chat_choose(model->chat, has_tools) : NULL;
    if (!template || !template->name)
        field_error(call->run, PATH("messages"), "no_chat_template",
                    "needs a chat template, and this model has none. Use an instruction-tuned "
                    "model, start the server with --chat-template FILE, or send plain text.");
    else if (!template->tree)
        field_error(call->run, PATH("messages"), "unsupported_template",
                    "needs the model's chat template (%s), which cannot be used: %s Start the "
                    "server with --chat-template FILE.",
                    template->name, template->fault.message);
    return run_ok(call->run) && model_tokenizer(call, model, 0, "messages") ? template : NULL;
}

static void warn_of_unused(Call *call, const ChatTemplate *template, const ChatRequest *request) {
    static const char unused[] = "`%s` has no effect: this chat template does not use it.";
    Document *document = call->document;
    if (json_array_size(request->tools) > 0 && !chat_mentions(template, "tools"))
        document_warn(document, unused, "tools");
    if (request->add_generation_prompt != FIELD_UNSET &&
        !chat_mentions(template, "add_generation_prompt"))
        document_warn(document, unused, "add_generation_prompt");
    WordList idle = {0};
    size_t i = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)request->kwargs, key, value)
        if (run_continue_at(call->run, i++) && !chat_mentions(template, key))
            word_list_add(&idle, key);
    if (*idle.text)
        document_warn(document, "This chat template does not use these `chat_template_kwargs`: %s.",
                      idle.text);
    if (json_is_true(json_object_get(call->body, "add_special_tokens")) &&
        !call_has(call, "target_text"))
        document_warn(document, "`add_special_tokens` has no effect with `messages`: the chat "
                                "template writes its own.");
}

/* Templates pass over a role that they do not know, and say nothing. Returns whether it warned. */
static bool warn_of_dropped(Call *call, const json_t *messages, const ChatPrompt *prompt) {
    for (size_t i = 0; i < prompt->n_messages; i++) {
        const json_t *message = json_array_get(messages, i);
        if (prompt->contents[i].end > 0 ||
            chat_content_is_blank(json_object_get(message, "content")))
            continue;
        document_warn(call->document,
                      "The chat template left out the content of message %zu, whose role is "
                      "\"%s\".",
                      i, json_string_value(json_object_get(message, "role")));
        return true;
    }
    return false;
}

/* `messages` is one conversation, or a list of them. */
static bool is_batch(const json_t *messages) {
    return json_is_array(json_array_get(messages, 0));
}

static const json_t *conversation_at(const json_t *messages, size_t row) {
    return is_batch(messages) ? json_array_get(messages, row) : messages;
}

static bool render_rows(Call *call, const Model *model, const ChatTemplate *template,
                        const ChatRequest *request, TextRequest *text) {
    Run *run = call->run;
    size_t n_rows = text->text.count;
    Text *texts = ARENA_NEW(&run->kept, Text, n_rows);
    ChatPrompt *prompts = ARENA_NEW(&run->kept, ChatPrompt, n_rows);
    Conversation conversation = {.tools = request->tools,
                                 .variables = request->kwargs,
                                 .adds_generation_prompt = request->add_generation_prompt &&
                                                           !request->continue_final_message,
                                 .continues_final_message = request->continue_final_message,
                                 .renames_developer = request->renames_developer};
    bool has_warned = false;
    for (size_t b = 0; b < n_rows && run_continue(run); b++) {
        conversation.messages = conversation_at(request->messages, b);
        if (!chat_render(run, template, model->tokenizer, &conversation, &prompts[b]))
            return false;
        if (prompts[b].text.size == 0)
            return field_refuse(run, PATH("messages"), "empty_input",
                                "give an empty prompt: the chat template writes nothing for them.");
        texts[b] = prompts[b].text;
        has_warned = has_warned || warn_of_dropped(call, conversation.messages, &prompts[b]);
    }
    text->text.items = texts;
    text->prompts = prompts;
    return run_ok(run);
}

static void put_prompt(Document *document, Texts prompts, bool is_list) {
    json_t *field =
        document_put(document, "prompt", is_list ? json_array() : document_text(prompts.items[0]));
    for (size_t b = 0; is_list && b < prompts.count; b++)
        document_append(document, field, document_text(prompts.items[b]));
}

const TextRequest *chat_resolve(Call *call, const Model *model, const ChatRequest *request,
                                const TextRequest *options) {
    Run *run = call->run;
    const FieldPath *path = PATH("messages");
    bool is_list = is_batch(request->messages);
    size_t n_rows = is_list ? json_array_size(request->messages) : 1;
    const ChatTemplate *template = find_template(call, model, request->tools);
    if (!template || !check_options(run, request, options) ||
        !call_check_batch(call, "messages", n_rows))
        return NULL;
    for (size_t b = 0; b < n_rows && run_ok(run); b++)
        check_conversation(run, is_list ? PATH_ITEM(path, b) : path, request,
                           conversation_at(request->messages, b));
    TextRequest *text = arena_copy(&run->kept, options, sizeof *options);
    if (!text)
        return NULL;
    text->text.count = n_rows;
    text->add_special_tokens = false;
    if (!render_rows(call, model, template, request, text))
        return NULL;
    warn_of_unused(call, template, request);
    if (!request->omits_prompt)
        put_prompt(call->document, text->text, is_list);
    return run_ok(run) ? text : NULL;
}
