/*
 * The attention weights of a stack as a result, (L, B, H, T, S), chosen from and reduced. Heads are
 * merged and keys ranked as each tile comes by; only merging words needs a layer's whole matrix.
 */
#pragma once

#include "core/model/site.h"
#include "core/tasks/attention/reduce.h"

typedef struct {
    const char *name; /* with top_k, the keys' positions are this and "_keys" */
    size_t stack;
    Point point; /* POINT_PATTERN or POINT_CROSS_PATTERN */
    const Layout *queries, *keys;
    const Words *query_words, *key_words; /* needed if words are merged */
    Selection select;
    Reduction reduce;
} PatternRequest;

/* Plans the results, and adds the hooks that will fill them. */
void patterns_attach(Run *run, const Arch *arch, const PatternRequest *request, Hooks *hooks,
                     Results *results);
