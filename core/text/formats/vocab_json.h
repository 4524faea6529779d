/*
 * JSON whose keys are tokens. A token may hold a NUL, which jansson can store in a key but will not
 * parse there. So such keys are parsed with a stand-in, and then given their NUL back.
 */
#pragma once

#include "core/text/section.h"

/* Both return an object, which the caller releases, or NULL. Messages use the section's name. */
json_t *vocab_json_parse(Section section, Text text);
json_t *vocab_json_read(Section file); /* its name is the path */
