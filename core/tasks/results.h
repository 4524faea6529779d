/*
 * The named tensors that a task hands back. All are planned as shapes, and counted, before any is
 * made, so that a reply past the limits is refused before it costs time or memory.
 */
#pragma once

#include "core/base/shape.h"
#include "core/tasks/selection.h"

typedef enum {
    ELEMENT_FLOAT,
    ELEMENT_INDEX,      /* int32_t */
    ELEMENT_FLAG,       /* bool */
    ELEMENT_PREDICTION, /* Prediction */
} Element;

typedef struct {
    int32_t id; /* -1 past the end of a row */
    float probability;
} Prediction;

typedef struct Result {
    struct Result *next;
    const char *group; /* the object of a reply that it stands in, such as "head_stats"; or NULL */
    const char *name;
    Shape shape;
    Element element;
    bool has_nulls;    /* -inf stands for "none": a hidden score, a label left out */
    bool needs_zeroes; /* its maker does not write every element */
    void *data;        /* in run->kept, once allocated */
} Result;

/* In the order of adding. Start from zero. */
typedef struct {
    Result *first, *last;
} Results;

/* Plans a result. Returns NULL on failure. */
Result *results_add(Run *run, Results *results, Result result);

/* Refuses results of more than `max_values` numbers in all, else allocates each. */
bool results_allocate(Run *run, Results *results, size_t max_values);

/* NULL if there is none of that name. */
const Result *results_find(const Results *results, const char *name);

size_t element_size(Element element);

/* Says that a computation left the range of float32, and yields false. */
bool results_refuse_overflow(Run *run, const char *name);
