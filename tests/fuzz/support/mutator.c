#include "tests/fuzz/support/mutator.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { MOST_VALUES = 48, PARSING = JSON_DECODE_ANY | JSON_ALLOW_NUL };

static const char EDGES[] =
    "[0, 1, -1, 2, -2, 3, 4, 7, 8, 9, 16, 17, 33, 64, 65, -100, 255, 4096, 65536, 16777216,"
    " 2147483647, -2147483648, 4294967296, 9007199254740991, 0.5, -0.0, 1e-45, 1e-30, 1e19, 1e30,"
    " -1e30, 3.4e38, 1e39, 1e308, null, true, false, \"\", \" \", \"-inf\", \"*\", \"a\\u0000b\","
    " \"\\ud83d\\ude42\", [], [[]], {}]";

static json_t *offers; /* by parent, then by key: a list of values */
static bool has_mutated;
static unsigned state;

Input input_split(Text bytes) {
    Input input = {.json = bytes};
    const char *end = memchr(bytes.data, '\n', size_min(bytes.size, sizeof input.line));
    if (end) {
        memcpy(input.line, bytes.data, (size_t)(end - bytes.data));
        input.json = text_slice(bytes, (size_t)(end - bytes.data) + 1, bytes.size);
    }
    return input;
}

static json_t *child_or_new(json_t *object, const char *key, json_t *(*create)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, create());
    return json_object_get(object, key);
}

void mutator_offer(const char *parent, const char *key, json_t *value) {
    offers = offers ? offers : json_object();
    json_t *values = child_or_new(child_or_new(offers, parent, json_object), key, json_array);
    bool is_wanted = json_array_size(values) < MOST_VALUES;
    for (size_t i = 0; is_wanted && i < json_array_size(values); i++)
        is_wanted = !json_equal(value, json_array_get(values, i));
    if (is_wanted)
        json_array_append(values, value);
    json_decref(value);
}

static void learn(const char *parent, json_t *node) {
    const char *key;
    json_t *value;
    json_object_foreach (node, key, value) {
        mutator_offer(parent, key, json_incref(value));
        learn(key, value);
    }
    for (size_t i = 0; i < json_array_size(node); i++)
        learn(parent, json_array_get(node, i));
}

void mutator_learn(const Input *input) {
    if (has_mutated)
        return;
    json_t *tree = json_loadb(input->json.data, input->json.size, PARSING, NULL);
    learn(input->line, tree);
    json_decref(tree);
}

static size_t below(size_t n) {
    return n ? (size_t)rand_r(&state) % n : 0;
}

/* NULL if there is none. */
static const char *any_key(json_t *object) {
    void *member = json_object_iter(object);
    for (size_t i = below(json_object_size(object)); i > 0; i--)
        member = json_object_iter_next(object, member);
    return json_object_iter_key(member);
}

static json_t *copy_of_any(const json_t *list) {
    return json_deep_copy(json_array_get(list, below(json_array_size(list))));
}

static json_t *any_edge(void) {
    static json_t *edges;
    edges = edges ? edges : json_loads(EDGES, PARSING, NULL);
    return copy_of_any(edges);
}

/* Each of these returns a new reference to `node`, changed in place, or to what replaces it. */
static json_t *mutate(const char *name, json_t *node);

static json_t *mutate_object(const char *name, json_t *object) {
    json_t *known = json_object_get(offers, name);
    const char *key = any_key(object), *offered = any_key(known);
    if (offered && (!key || below(2)))
        json_object_set_new(object, offered, copy_of_any(json_object_get(known, offered)));
    else if (key && below(6) == 0)
        json_object_del(object, key);
    else if (key)
        json_object_set_new(object, key, mutate(key, json_object_get(object, key)));
    return json_incref(object);
}

static json_t *mutate_list(const char *name, json_t *list) {
    size_t index = below(json_array_size(list)), choice = below(10);
    json_t *item = json_array_get(list, index);
    if (!item)
        json_array_append_new(list, any_edge());
    else if (choice == 0)
        return json_incref(item);
    else if (choice == 1)
        json_array_remove(list, index);
    else if (choice < 4)
        for (size_t n = choice == 2 ? 1 : below(20); n > 0; n--)
            json_array_insert_new(list, index, json_deep_copy(item));
    else
        json_array_set_new(list, index, mutate(name, item));
    return json_incref(list);
}

static json_t *mutate_string(json_t *string) {
    char text[512];
    size_t size = size_min(json_string_length(string), sizeof text);
    memcpy(text, json_string_value(string), size);
    size = LLVMFuzzerMutate((uint8_t *)text, size, size_min(size + 16, sizeof text));
    json_t *changed = json_stringn(text, size);
    return changed ? changed : json_incref(string);
}

static json_t *mutate(const char *name, json_t *node) {
    if (below(40) == 0)
        return below(2) ? json_pack("[O]", node) : any_edge();
    if (json_is_object(node))
        return mutate_object(name, node);
    if (json_is_array(node))
        return mutate_list(name, node);
    if (json_is_string(node))
        return mutate_string(node);
    if (json_is_boolean(node))
        return json_boolean(json_is_false(node));
    if (json_is_integer(node) && below(2))
        return json_integer(json_integer_value(node) % INT32_MAX + (json_int_t)below(7) - 3);
    return any_edge();
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    state = seed;
    has_mutated = true;
    Input input = input_split((Text){(const char *)data, size});
    json_t *tree = below(10) ? json_loadb(input.json.data, input.json.size, PARSING, NULL) : NULL;
    if (!tree)
        return LLVMFuzzerMutate(data, size, max_size);
    json_t *changed = mutate(input.line, tree);
    char *text = json_dumps(changed, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(9));
    size_t n_line = size - input.json.size, n_text = text ? strlen(text) : 0;
    if (text && n_line + n_text < max_size) {
        memcpy(data + n_line, text, n_text + 1);
        size = n_line + n_text;
    }
    free(text);
    json_decref(changed);
    json_decref(tree);
    return size;
}
