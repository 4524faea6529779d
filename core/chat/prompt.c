/*
 * From a conversation to a prompt. The template's strings keep their origins, so the result tells
 * where each message went, and what in it is only quoted and so may not spell a special token.
 */
#include "core/chat/chat.h"
#include "core/jinja/jinja.h"
#include "core/text/section.h"

/*
 * The template is trusted with the special tokens' names, and with the roles, of which it may make
 * a token, as in '<|' + role + '|>'. Message i's content is FIRST_CONTENT + i.
 */
enum { TRUSTED, QUOTED_DATA, FIRST_CONTENT };

/* transformers adds this to the last message, and cuts the prompt where it comes out. */
#define CONTINUE_TAG "CONTINUE_FINAL_MESSAGE_TAG"

static Value word(const char *text) {
    return value_string(string_of(text));
}

/* A content is a string, or a list of parts. */
static size_t count_parts(const json_t *content) {
    return json_is_array(content) ? json_array_size(content) : 1;
}

static Text part_at(const json_t *content, size_t index) {
    return json_text(
        json_is_array(content) ? json_object_get(json_array_get(content, index), "text") : content);
}

bool chat_content_is_blank(const json_t *content) {
    for (size_t i = 0; i < count_parts(content); i++)
        if (spaces_after(part_at(content, i), 0) < part_at(content, i).size)
            return false;
    return true;
}

/* Parts are joined, since most templates take only a string. The others join them just so. */
static Value content_of(Render *render, const json_t *content, Origin origin, bool is_continued) {
    if (json_is_null(content))
        return NONE;
    Draft text = {render};
    for (size_t i = 0; i < count_parts(content); i++)
        draft_put_input(&text, part_at(content, i), origin);
    if (is_continued)
        draft_put(&text, string_of(CONTINUE_TAG " "));
    return value_string(draft_string(&text));
}

/* Clients send null for what a message lacks, and templates ask `'tool_calls' in message`. */
static Value message_of(Render *render, const Conversation *conversation, size_t index,
                        bool renames_developer) {
    bool is_continued = conversation->continues_final_message &&
                        index + 1 == json_array_size(conversation->messages);
    Value message = value_dict(render);
    const char *key;
    json_t *member;
    json_object_foreach (json_array_get(conversation->messages, index), key, member) {
        Value value;
        if (strcmp(key, "content") == 0)
            value = content_of(render, member, (Origin)(FIRST_CONTENT + index), is_continued);
        else if (json_is_null(member))
            continue;
        else if (strcmp(key, "role") != 0)
            value = value_from_json(render, member, QUOTED_DATA);
        else if (renames_developer && text_equals(json_text(member), text_of("developer")))
            value = word("system");
        else
            value = value_from_json(render, member, TRUSTED);
        dict_set(render, message, value_from_text(render, text_of(key), QUOTED_DATA), value);
    }
    return message;
}

static Value variables_of(Render *render, const ChatTemplate *template, const Tokenizer *tokenizer,
                          const Conversation *conversation) {
    bool renames = conversation->renames_developer && !chat_mentions(template, "developer");
    Items messages = {0};
    for (size_t i = 0; i < json_array_size(conversation->messages); i++)
        items_add(render, &messages, message_of(render, conversation, i, renames));
    Value variables = value_dict(render);
    dict_set(render, variables, word("messages"), value_items(VALUE_LIST, messages));
    dict_set(render, variables, word("tools"),
             value_from_json(render, conversation->tools, QUOTED_DATA));
    dict_set(render, variables, word("documents"), NONE);
    dict_set(render, variables, word("add_generation_prompt"),
             value_bool(conversation->adds_generation_prompt));
    for (const NamedToken *token = tokenizer_named_tokens(tokenizer); token; token = token->next)
        dict_set(render, variables, word(token->name), value_string((String){token->text}));
    const char *key;
    json_t *given;
    json_object_foreach ((json_t *)conversation->variables, key, given)
        dict_set(
            render, variables, word(key),
            value_from_json(render, given, text_ends_with(key, "_token") ? TRUSTED : QUOTED_DATA));
    return variables;
}

/* A template that trims the tag's space would have trimmed the message's own. */
static String cut_at_tag(Render *render, String prompt) {
    Text text = prompt.text;
    size_t at = string_find_last(render, prompt, text_of(CONTINUE_TAG), text.size);
    if (at == NOT_FOUND) {
        run_invalid(render->run, TEMPLATE_ERROR, "continue_final_message",
                    "`continue_final_message` has nothing to continue: the chat template leaves "
                    "the last message out.");
        return prompt;
    }
    String cut = string_slice(prompt, 0, at);
    return text_has_prefix(text_slice(text, at, text.size), text_of(CONTINUE_TAG " "))
               ? cut
               : string_strip(render, cut, STRIP_RIGHT, NULL);
}

/* A content's range runs from its first byte to its last before another message's. */
static void keep(Run *run, String written, ChatPrompt *prompt) {
    Text text = written.text;
    bool *is_quoted = ARENA_NEW(&run->kept, bool, text.size);
    prompt->contents = ARENA_NEW(&run->kept, Range, prompt->n_messages);
    prompt->text = (Text){arena_copy(&run->kept, text.data, text.size), text.size};
    prompt->is_quoted = is_quoted;
    Range *open = NULL;
    for (size_t at = 0; at < text.size && run_continue_at(run, at); at++) {
        Origin origin = string_origin(written, at);
        if (!utf8_is_continuation(text.data[at]))
            *is_quoted++ = origin != TRUSTED;
        if (origin < FIRST_CONTENT)
            continue;
        Range *own = &prompt->contents[origin - FIRST_CONTENT];
        if (own->end == 0)
            *(open = own) = (Range){at, at};
        if (own == open)
            own->end = at + 1;
    }
}

static void explain(Error *error, const ChatTemplate *template, bool has_raised) {
    if (error->kind != ERROR_INVALID)
        return;
    strcpy(error->param, "messages");
    if (has_raised)
        error_add_context(error, "The model's chat template refuses these `messages`");
    else
        error_add_context(error, "The chat template (%s) failed on these `messages`",
                          template->name);
}

bool chat_render(Run *run, const ChatTemplate *template, const Tokenizer *tokenizer,
                 const Conversation *conversation, ChatPrompt *prompt) {
    *prompt = (ChatPrompt){.n_messages = json_array_size(conversation->messages)};
    if (!run_ok(run))
        return false;
    Render render = render_start(run);
    String written = jinja_render(&render, template->tree,
                                  variables_of(&render, template, tokenizer, conversation));
    explain(&run->error, template, render.has_raised);
    if (conversation->continues_final_message)
        written = cut_at_tag(&render, written);
    keep(run, written, prompt);
    render_finish(&render);
    return run_ok(run);
}
