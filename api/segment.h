/* A stretch of a reply's body. Any part of one can be written by itself, on any thread. */
#pragma once

#include "core/tasks/results.h"

typedef enum {
    SEGMENT_BYTES,  /* `bytes`, as they are */
    SEGMENT_JSON,   /* `tensor`, as nested lists */
    SEGMENT_BASE64, /* `tensor`, as base64 of f32 or f16 */
    SEGMENT_F16,    /* `tensor`, as raw f16 */
} SegmentKind;

typedef struct Segment {
    struct Segment *next;
    SegmentKind kind;
    size_t n_items; /* bytes, or the tensor's elements */
    const char *bytes;
    const Result *tensor;
    int decimals;
    bool is_f16;
} Segment;

/* Parts start at multiples of this, so that each is whole groups of base64. */
enum { SEGMENT_STEP = 3 };

/* The room that segment_write needs for this many items. */
size_t segment_room(const Segment *segment, size_t n_items);

/* The size of the whole; SIZE_MAX for JSON, whose size is known only once it is written. */
size_t segment_size(const Segment *segment);

/* Writes some of a tensor's items, with their brackets and commas, and returns the end. */
char *segment_write(const Segment *segment, size_t first, size_t n_items, char *out);

enum { SEGMENT_INTEGER_SIZE = 20 }; /* the longest long long, with its sign */

/* Writes its digits, several times sooner than sprintf, and returns the end. */
char *segment_integer(long long number, char *out);

/* The brackets before element `index` of a tensor, and the brackets and comma after it. */
char *segment_open(const Shape *shape, size_t index, char *out);
char *segment_close(const Shape *shape, size_t index, char *out);
