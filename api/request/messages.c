#include "api/request/messages.h"

#include "core/base/size.h"
#include "core/chat/chat.h"
#include "core/io/json_value.h"
#include "core/json/fields.h"

#define A_MESSAGE "{\"role\": \"user\", \"content\": \"Hi\"}"

static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && json_string_length(value) == strlen(word) &&
           strcmp(json_string_value(value), word) == 0;
}

/* A template may make a special token of a role, so no other word can be one. */
static bool check_role(Run *run, const FieldPath *path, const json_t *role) {
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool", NULL};
    static const Field field = {.type = FIELD_CHOICE, .choices = roles};
    return role ? field_read(run, path, role, &field, &(int){0})
                : field_refuse(run, path, "missing_field", "is required, as in " A_MESSAGE ".");
}

static bool check_part(Run *run, const FieldPath *path, const json_t *part) {
    const json_t *type = json_object_get(part, "type"), *text = json_object_get(part, "text");
    if (!json_is_string(type))
        return field_refuse_value(
            run, path, "invalid_type", part,
            "a part with a `type`, as in {\"type\": \"text\", \"text\": \"Hi\"}");
    if (!is_word(type, "text"))
        return field_refuse(run, PATH_KEY(path, "type"), "unsupported_field",
                            "is \"%.60s\", but only \"text\" is read: no images, audio or files. "
                            "Remove this part.",
                            json_string_value(type));
    return json_is_string(text) ||
           field_refuse_value(run, PATH_KEY(path, "text"), "invalid_type", text, "a string");
}

static bool check_content(Run *run, const FieldPath *path, const json_t *content) {
    if (!json_is_string(content) && json_array_size(content) == 0)
        return field_refuse_value(run, path, "invalid_type", content,
                                  "a string, or a list of text parts");
    for (size_t i = 0; i < json_array_size(content) && run_continue_at(run, i); i++)
        check_part(run, PATH_ITEM(path, i), json_array_get(content, i));
    return run_ok(run);
}

static bool check_message(Run *run, const FieldPath *path, const json_t *message) {
    if (!json_is_object(message))
        return field_refuse_value(run, path, "invalid_type", message, "a message, as " A_MESSAGE);
    if (!check_role(run, PATH_KEY(path, "role"), json_value_member(message, "role")))
        return false;
    static const char *const media[] = {"images", "audio"}; /* Ollama's, and OpenAI's */
    for (size_t i = 0; i < COUNT_OF(media); i++)
        if (json_value_member(message, media[i]))
            return field_refuse(run, PATH_KEY(path, media[i]), "unsupported_field",
                                "cannot be read: models here take only text. Remove it.");
    const json_t *content = json_value_member(message, "content");
    if (content)
        return check_content(run, PATH_KEY(path, "content"), content);
    return json_array_size(json_object_get(message, "tool_calls")) > 0 ||
           field_refuse(run, PATH_KEY(path, "content"), "missing_field",
                        "is required, unless the message has `tool_calls`.");
}

bool messages_check(Run *run, const FieldPath *path, const json_t *messages) {
    size_t n_messages = json_array_size(messages);
    if (n_messages == 0)
        return field_refuse_value(run, path,
                                  json_is_array(messages) ? "empty_input" : "invalid_type",
                                  messages, "a list of one or more messages, as [" A_MESSAGE "]");
    if (n_messages > CHAT_MAX_MESSAGES)
        return field_refuse(run, path, "out_of_range", "has %zu messages, and the most is %d.",
                            n_messages, CHAT_MAX_MESSAGES);
    for (size_t i = 0; i < n_messages && run_continue_at(run, i); i++)
        check_message(run, PATH_ITEM(path, i), json_array_get(messages, i));
    return run_ok(run);
}

bool messages_check_tools(Run *run, const FieldPath *path, const json_t *tools) {
    if (!json_is_array(tools))
        return field_refuse_value(run, path, "invalid_type", tools, "a list of tools");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!json_is_object(json_array_get(tools, i)))
            return field_refuse_value(
                run, PATH_ITEM(path, i), "invalid_type", json_array_get(tools, i),
                "an object, as {\"type\": \"function\", \"function\": {...}}");
    return true;
}
