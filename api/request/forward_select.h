/*
 * `select` and `target_select` in /v1/forward. Beyond layers and heads, they choose features, and
 * positions in three ways: one list, a list for each row, or wherever the mask token stands.
 */
#pragma once

#include "api/request/call.h"
#include "api/request/selection.h"
#include "core/tasks/forward.h"

/* At most one of the three ways. */
typedef struct {
    Indices list;
    List lists; /* of Indices */
    bool is_mask;
} PositionsRequest;

typedef struct {
    Selection selection; /* but for its positions */
    PositionsRequest positions;
} SelectRequest;

extern const Field FORWARD_SELECT_FIELDS[];

static inline const char *select_name(size_t stack) {
    return stack ? "target_select" : "select";
}

/* Sets the `select` of a side that has its batch. */
bool select_resolve(Call *call, const SelectRequest *request, size_t stack, Forward *forward);

/* Puts each row's own positions in the reply, unless `reduce` made attention count other things. */
void select_describe(Document *document, const Forward *forward);

/* Checks a stack's positions against other rows than its tokens, which are these `things`. */
bool select_check_positions(Run *run, size_t stack, Positions positions, const Layout *layout,
                            const char *things);

/* Checks the features against every result that follows them, once all of those are known. */
bool select_check_features(Run *run, const Forward *forward);
