/* The field `edits`: changes to activations, each checked against the shape of its site. */
#pragma once

#include "api/request/call.h"
#include "core/tasks/edit.h"

typedef struct {
    const char *at;
    int op;
    Indices rows, heads, positions, features, from_rows;
    Tensor value;
} EditRequest;

extern const Field EDIT_FIELDS[];

/* The row for `edits`, into a List. */
#define FIELD_EDITS(offset)                                                            \
    {                                                                                  \
        "edits", FIELD_OBJECTS, offset,                                                \
            "Changes to values inside the pass, applied in order as it reaches them.", \
            .fields = EDIT_FIELDS, .item_size = sizeof(EditRequest)                    \
    }

/* `layouts` are each stack's, at its longest. A `*` in `at` makes an edit for each match. */
bool edits_resolve(Call *call, const Arch *arch, List requests, const Layout *const layouts[2],
                   size_t n_memory_slots, Edits *edits);

/* The steps of that for one edit, which `sweep` takes too. */
typedef struct {
    const Arch *arch;
    const Layout *const *layouts;
    size_t n_memory_slots;
    const FieldPath *path;
    const EditRequest *request;
} EditReading;

/* Checks what is the same at every site. */
bool edit_check(Call *call, const EditReading *reading);

/* Makes the edit at one site, but for its operand. */
bool edit_choose_cells(Run *run, const EditReading *reading, Site site, Edit *edit);

/* Checks `value` against the edit's cells, and makes it the operand. */
bool edit_set_operand(Run *run, const EditReading *reading, Edit *edit);
