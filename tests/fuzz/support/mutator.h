/*
 * Mutates inputs that are one line and then JSON, as trees, since few changes of bytes leave JSON
 * valid. A target that calls any of these gets the mutator.
 */
#pragma once

#include <jansson.h>

#include "core/base/text.h"

typedef struct {
    char line[128]; /* says what the JSON is for */
    Text json;
} Input;

Input input_split(Text bytes);

/*
 * Says that `key` may have this value, which is taken over, in an object under the key `parent`.
 * The outermost object's parent is the input's line.
 */
void mutator_offer(const char *parent, const char *key, json_t *value);

/* Offers every member of a valid input. Only the inputs before the first mutation count. */
void mutator_learn(const Input *input);
