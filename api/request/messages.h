/* The form of a conversation and of its tools, which is OpenAI's. */
#pragma once

#include "core/json/field_path.h"

/* Members other than `role` and `content` are the template's business, and pass unchecked. */
bool messages_check(Run *run, const FieldPath *path, const json_t *messages);

bool messages_check_tools(Run *run, const FieldPath *path, const json_t *tools);
