#include "api/request/edits.h"

#include "api/request/activations.h"
#include "api/request/selection.h"
#include "core/base/size.h"

enum { MOST_EDITS = 16384 };

static const char *const OP_NAMES[] = {"zero", "scale", "add", "set", "copy", NULL};

const Field EDIT_FIELDS[] = {
    {"at", FIELD_STRING, offsetof(EditRequest, at),
     "An activation's name; `*` stands for one part.", .is_required = true},
    {"op", FIELD_CHOICE, offsetof(EditRequest, op), "What to do with the values there.",
     .choices = OP_NAMES, .is_required = true},
    {"value", FIELD_TENSOR, offsetof(EditRequest, value),
     "For scale, add and set: a number, or a vector along the last axis."},
    {"from_row", FIELD_INTEGER, offsetof(EditRequest, from_row),
     "For copy: the row of the batch to copy from.", .initial = FIELD_UNSET, .max = FIELD_LARGE},
    {"rows", FIELD_INTEGERS, offsetof(EditRequest, rows),
     "The rows of the batch to change; all unless given.", ANY_INDEX},
    {"heads", FIELD_INTEGERS, offsetof(EditRequest, heads),
     "The heads to change; all unless given.", ANY_INDEX},
    {"positions", FIELD_INTEGERS, offsetof(EditRequest, positions),
     "The positions to change; all unless given. Negative ones count from each row's last real "
     "token.",
     ANY_INDEX},
    {0},
};

static bool check_operands(Run *run, const FieldPath *path, const EditRequest *request,
                           size_t n_rows) {
    const char *op = OP_NAMES[request->op];
    bool needs_value = request->op != EDIT_ZERO && request->op != EDIT_COPY;
    bool has_source = request->from_row != FIELD_UNSET;
    if (needs_value != (request->value.data != NULL))
        return field_refuse(run, PATH_KEY(path, "value"),
                            needs_value ? "missing_field" : "conflicting_fields",
                            "is %s by \"op\": \"%s\".", needs_value ? "required" : "not used", op);
    if ((request->op == EDIT_COPY) != has_source)
        return field_refuse(run, PATH_KEY(path, "from_row"),
                            has_source ? "conflicting_fields" : "missing_field",
                            "is %s by \"op\": \"%s\".", has_source ? "not used" : "required", op);
    if (has_source && (size_t)request->from_row >= n_rows)
        return field_refuse(run, PATH_KEY(path, "from_row"), "out_of_range",
                            "is %lld, but the batch has rows 0 to %zu.",
                            (long long)request->from_row, n_rows - 1);
    return selection_check_indices(run, PATH_KEY(path, "rows"), request->rows, n_rows, "rows");
}

static bool resolve_edit(Run *run, const FieldPath *path, const Arch *arch,
                         const EditRequest *request, const Layout *const layouts[2],
                         size_t n_memory_slots, Site site, Edit *edit) {
    SiteForm form = site_form(arch, site);
    size_t width = form.n_cols ? form.n_cols : n_memory_slots + layouts[form.key_stack]->longest;
    const Tensor *value = &request->value;
    if (value->shape.rank > 0 && !shape_equal(&value->shape, &SHAPE(width)))
        return tensor_refuse_shape(run, PATH_KEY(path, "value"), value,
                                   "a number, or a vector of %zu for the last axis of `%s`", width,
                                   site_name(site, false).text);
    if (request->heads.count && !form.n_heads)
        return field_refuse(run, PATH_KEY(path, "heads"), "conflicting_fields",
                            "chooses heads, but `%s` has none. Each head's own result is `attn.z`.",
                            site_name(site, false).text);
    *edit = (Edit){site,
                   (EditOp)request->op,
                   request->rows,
                   request->heads,
                   request->positions,
                   value->data,
                   tensor_width(value),
                   (size_t)request->from_row,
                   .index = path->index};
    const FieldPath *positions = PATH_KEY(path, "positions");
    const Layout *layout = layouts[form.row_stack];
    return selection_check_indices(run, PATH_KEY(path, "heads"), request->heads, form.n_heads,
                                   "heads there") &&
           selection_check_positions(run, positions, edit->positions, layout, edit->rows,
                                     "positions") &&
           (edit->op != EDIT_COPY || selection_check_row(run, positions, edit->positions, layout,
                                                         edit->from_row, true, "positions"));
}

static bool copies_onto_itself(const EditRequest *request, size_t n_rows) {
    return request->op == EDIT_COPY && indices_count(request->rows, n_rows) == 1 &&
           indices_at(request->rows, 0, n_rows) == (size_t)request->from_row;
}

bool edits_resolve(Call *call, const Arch *arch, List requests, const Layout *const layouts[2],
                   size_t n_memory_slots, Edits *edits) {
    Run *run = call->run;
    *edits = (Edits){0};
    if (requests.count == 0)
        return run_ok(run);
    const FieldPath *list = PATH("edits");
    Catalogue all = activations_list(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    size_t n_most = size_min(size_mul(requests.count, all.count), MOST_EDITS);
    Edit *items = arena_alloc(&run->kept, n_most, sizeof *items);
    edits->items = items;
    for (size_t i = 0; items && i < requests.count && run_ok(run); i++) {
        const EditRequest *request = (const EditRequest *)requests.items + i;
        const FieldPath *path = PATH_ITEM(list, i);
        memset(is_chosen, 0, all.count);
        if (activations_match(run, PATH_KEY(path, "at"), &all, request->at, NULL, is_chosen))
            check_operands(run, path, request, layouts[0]->n_sequences);
        if (run_ok(run) && copies_onto_itself(request, layouts[0]->n_sequences))
            document_warn(call->document,
                          "`edits[%zu]` has no effect: it copies row %lld onto itself.", i,
                          (long long)request->from_row);
        for (size_t s = 0; s < all.count && run_continue_at(run, s); s++)
            if (is_chosen[s] && run_continue(run) &&
                selection_check_count(run, list, edits->count + 1, MOST_EDITS))
                resolve_edit(run, path, arch, request, layouts, n_memory_slots, all.sites[s],
                             &items[edits->count++]);
    }
    return run_ok(run);
}
