/*
 * Where transformers looks for templates. Files of their own come first, and if there is any, the
 * `chat_template` of tokenizer_config.json is not read. That is one template, or a list of named
 * ones. Models with images may have it in their processor's chat_template.json instead.
 */
#include <stdlib.h>

#include "core/base/size.h"
#include "core/chat/chat.h"
#include "core/io/file.h"
#include "core/io/json_value.h"
#include "core/jinja/jinja.h"
#include "core/text/section.h"

/* Each template has a run of its own, so that its fault is nobody else's. */
static void start(Run *run, Chat *chat) {
    run_start(run, NULL);
    chat->arena.error = &run->error;
}

/* Parses the source, unless the run has failed already. */
static void finish(Run *run, Chat *chat, ChatTemplate *template, Text source, const char *name) {
    *template = (ChatTemplate){name};
    if (run_ok(run)) {
        source = text_skip_bom(source);
        template->source = (Text){arena_copy(&chat->arena, source.data, source.size), source.size};
        template->tree = jinja_parse(run, &chat->arena, source);
    }
    template->fault = run->error;
    chat->arena.error = NULL;
    run_finish(run);
}

static void read_file(Chat *chat, ChatTemplate *template, const char *folder, const char *name) {
    Path path = path_join(folder, name);
    if (!file_exists(path.text))
        return;
    Run run;
    start(&run, chat);
    finish(&run, chat, template, file_read(path.text, &run.scratch), name);
}

/* The template of this name in a list of {"name", "template"}, or in an object; or NULL. */
static const json_t *find_named(const json_t *all, const char *name) {
    const json_t *found = json_object_get(all, name);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *entry = json_array_get(all, i);
        if (text_equals(json_text(json_object_get(entry, "name")), text_of(name)))
            found = json_object_get(entry, "template");
    }
    return found;
}

static void read_string(Chat *chat, ChatTemplate *template, const json_t *value, const char *name) {
    Run run;
    start(&run, chat);
    if (!json_is_string(value))
        run_invalid(
            &run, TEMPLATE_ERROR, NULL,
            "`chat_template` must be a string, or a list in which one is named \"default\".");
    finish(&run, chat, template, json_text(value), name);
}

static void read_settings(Chat *chat, const char *folder, const char *name) {
    Path path = path_join(folder, name);
    if (!file_exists(path.text))
        return;
    Error fault = {0};
    json_t *settings = file_read_json(path.text, &fault);
    const json_t *given = json_value_member(settings, "chat_template");
    if (!settings)
        chat->usual = (ChatTemplate){name, .fault = fault};
    if (given)
        read_string(chat, &chat->usual,
                    json_is_string(given) ? given : find_named(given, "default"), name);
    if (find_named(given, "tool_use"))
        read_string(chat, &chat->tool_use, find_named(given, "tool_use"), name);
    json_decref(settings);
}

static Chat *create(Error *error) {
    Chat *chat = calloc(1, sizeof *chat);
    if (!chat)
        error_no_memory(error);
    return chat;
}

bool chat_load(const char *folder, Chat **loaded, Error *error) {
    static const char *const settings[] = {"tokenizer_config.json", "chat_template.json"};
    Chat *chat = *loaded = create(error);
    if (!chat)
        return false;
    read_file(chat, &chat->usual, folder, "chat_template.jinja");
    read_file(chat, &chat->usual, folder, "additional_chat_templates/default.jinja");
    read_file(chat, &chat->tool_use, folder, "additional_chat_templates/tool_use.jinja");
    for (size_t i = 0; i < COUNT_OF(settings) && !chat->usual.name && !chat->tool_use.name; i++)
        read_settings(chat, folder, settings[i]);
    if (chat->usual.fault.kind == ERROR_UNAVAILABLE ||
        chat->tool_use.fault.kind == ERROR_UNAVAILABLE)
        return error_no_memory(error);
    if (!chat->usual.name && !chat->tool_use.name) {
        chat_free(chat);
        *loaded = NULL;
    }
    return true;
}

Chat *chat_parse(Text source, const char *name, Error *error) {
    Chat *chat = create(error);
    if (!chat)
        return NULL;
    Run run;
    start(&run, chat);
    finish(&run, chat, &chat->usual, source, name);
    if (chat->usual.tree)
        return chat;
    error_pass_on(error, &chat->usual.fault);
    chat_free(chat);
    return NULL;
}

void chat_free(Chat *chat) {
    if (chat)
        arena_free(&chat->arena);
    free(chat);
}

bool chat_mentions(const ChatTemplate *template, const char *word) {
    Text source = template->source;
    return source.data && memmem(source.data, source.size, word, strlen(word));
}
