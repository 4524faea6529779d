/*
 * A model's chat template, and the prompt that it makes of a conversation, as transformers'
 * apply_chat_template does. A Chat is immutable, so threads share it.
 *
 *   templates.c  finds a folder's templates, and parses them
 *   prompt.c     hands one a conversation, and notes where each message went
 */
#pragma once

#include <jansson.h>

#include "core/text/tokenizer.h"
#include "core/text/unicode.h"

typedef struct {
    const char *name; /* of its file, for messages; NULL if there is no such template */
    Text source;
    const struct Node *tree; /* NULL if it cannot be used, and then */
    Error fault;             /* says why */
} ChatTemplate;

/* Of a model's named templates, transformers chooses only between these. */
typedef struct Chat {
    ChatTemplate usual, tool_use;
    Arena arena;
} Chat;

/*
 * Leaves *chat NULL if the folder has no template. One that cannot be read or parsed is not a
 * failure, since the model can still do everything else: it has a `fault`.
 */
bool chat_load(const char *folder, Chat **chat, Error *error);

/* From one template's text. Here a fault is an error. */
Chat *chat_parse(Text source, const char *name, Error *error);

void chat_free(Chat *chat); /* accepts NULL */

static inline const ChatTemplate *chat_choose(const Chat *chat, bool has_tools) {
    return has_tools && chat->tool_use.name ? &chat->tool_use : &chat->usual;
}

/* Whether the word is anywhere in its source. A variable that is not can have no effect. */
bool chat_mentions(const ChatTemplate *template, const char *word);

enum { CHAT_MAX_MESSAGES = 65000 };

/* All of it has been checked. */
typedef struct {
    const json_t *messages;  /* objects with a `role`, and a `content` of text or of text parts */
    const json_t *tools;     /* or NULL */
    const json_t *variables; /* an object, or NULL */
    bool adds_generation_prompt, continues_final_message;
    bool renames_developer; /* that role to "system", unless the template knows it */
} Conversation;

/* In run->kept. */
typedef struct {
    Text text;
    const bool *is_quoted; /* for each character: the conversation's, and not the template's */
    Range *contents;       /* (n_messages): the bytes of each one's content, or none; no overlaps */
    size_t n_messages;
} ChatPrompt;

bool chat_render(Run *run, const ChatTemplate *template, const Tokenizer *tokenizer,
                 const Conversation *conversation, ChatPrompt *prompt);

/* Whether a message's `content` is absent, or has nothing that trimming would leave. */
bool chat_content_is_blank(const json_t *content);
