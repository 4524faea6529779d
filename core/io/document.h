/* JSON from files and hubs, which may be broken or hostile. */
#pragma once

#include <jansson.h>

#include "core/base/arena.h"
#include "core/base/text.h"

/*
 * The value in `text`, which the caller releases, or NULL. `flags` are jansson's. A text whose tree
 * would take more than 1 GiB is refused unparsed. An integer past 10^18 is read as a real. The
 * error's message is one sentence with no full stop: the caller adds the file's name and the cure.
 */
json_t *document_parse(Text text, size_t flags, Error *error);

/* A value's text, in `arena`; `data` is NULL on failure. A NULL value is one that ran out of
 * memory. */
Text document_print(Arena *arena, const json_t *value, size_t flags);

/* Whether this is HTML, which a browser or a proxy may have saved in a file's place. */
bool document_is_web_page(Text text);
