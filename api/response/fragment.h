/* A stretch of a reply's body. Any part of one can be written by itself, on any thread. */
#pragma once

#include "core/tasks/results.h"

typedef enum {
    FRAGMENT_BYTES,  /* `bytes`, as they are */
    FRAGMENT_JSON,   /* `tensor`, as nested lists */
    FRAGMENT_BASE64, /* `tensor`, as base64 of f32 or f16 */
    FRAGMENT_F16,    /* `tensor`, as raw f16 */
} FragmentKind;

typedef struct Fragment {
    struct Fragment *next;
    FragmentKind kind;
    size_t n_items; /* bytes, or the tensor's elements */
    const char *bytes;
    const Result *tensor;
    int decimals;
    bool is_f16;
} Fragment;

/* Parts start at multiples of this, so that each is whole groups of base64. */
enum { FRAGMENT_STEP = 3 };

/* The room that fragment_write needs for this many items. */
size_t fragment_room(const Fragment *fragment, size_t n_items);

/* The size of the whole; SIZE_MAX for JSON, whose size is known only once it is written. */
size_t fragment_size(const Fragment *fragment);

/* Writes some of a tensor's items, with their brackets and commas, and returns the end. */
char *fragment_write(const Fragment *fragment, size_t first, size_t n_items, char *out);

enum { FRAGMENT_INTEGER_SIZE = 20 }; /* the longest long long, with its sign */

/* Writes its digits, several times sooner than sprintf, and returns the end. */
char *fragment_integer(long long number, char *out);

/* The brackets before element `index` of a tensor, and the brackets and comma after it. */
char *fragment_open(const Shape *shape, size_t index, char *out);
char *fragment_close(const Shape *shape, size_t index, char *out);
