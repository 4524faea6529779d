#include "api/request/edits.h"

#include <stdio.h>

#include "api/request/activations.h"
#include "api/request/selection.h"
#include "core/base/size.h"
#include "core/kernels/kernels.h"

enum { MOST_EDITS = 16384 };

/* In EditOp's order. */
static const char *const OP_NAMES[] = {"zero", "scale", "add",     "set",
                                       "copy", "mean",  "project", NULL};

const Field EDIT_FIELDS[] = {
    {"at", FIELD_STRING, offsetof(EditRequest, at),
     "An activation's name; `*` stands for one part.", .is_required = true},
    {"op", FIELD_CHOICE, offsetof(EditRequest, op), "What to do with the values there.",
     .choices = OP_NAMES, .is_required = true},
    {"value", FIELD_TENSOR, offsetof(EditRequest, value),
     "For scale, add and set: a number, a vector along the last axis, or a tensor shaped as the "
     "chosen cells. For project: the vector whose direction is removed.",
     .tensor_kind = TENSOR_BIAS},
    {"from_row", FIELD_INTEGERS, offsetof(EditRequest, from_rows),
     "For copy: the row of the batch to copy from, or one for each of `rows`. For mean: the rows "
     "to average; all unless given.",
     .max = FIELD_LARGE, .may_be_one = true},
    {"rows", FIELD_INTEGERS, offsetof(EditRequest, rows),
     "The rows of the batch to change; all unless given.", ANY_INDEX},
    {"heads", FIELD_INTEGERS, offsetof(EditRequest, heads),
     "The heads to change; all unless given.", ANY_INDEX},
    {"positions", FIELD_INTEGERS, offsetof(EditRequest, positions),
     "The positions to change; all unless given. Negative ones count from each row's last real "
     "token.",
     ANY_INDEX},
    {"features", FIELD_INTEGERS, offsetof(EditRequest, features),
     "The indices along the last axis to change, such as neurons; all unless given.", ANY_INDEX},
    {0},
};

static bool check_presence(Run *run, const EditReading *reading, const char *key, bool is_given,
                           bool is_required) {
    return is_given == is_required ||
           field_refuse(run, PATH_KEY(reading->path, key),
                        is_given ? "conflicting_fields" : "missing_field",
                        "is %s by \"op\": \"%s\".", is_given ? "not used" : "required",
                        OP_NAMES[reading->request->op]);
}

static bool check_sources(Run *run, const EditReading *reading, size_t n_rows) {
    const EditRequest *request = reading->request;
    const FieldPath *path = PATH_KEY(reading->path, "from_row");
    Indices sources = request->from_rows;
    if (request->op != EDIT_MEAN &&
        !check_presence(run, reading, "from_row", sources.count > 0, request->op == EDIT_COPY))
        return false;
    for (size_t i = 0; i < sources.count; i++)
        if ((size_t)sources.items[i] >= n_rows)
            return field_refuse(run, sources.count > 1 ? PATH_ITEM(path, i) : path, "out_of_range",
                                "is %lld, but the batch has rows 0 to %zu.",
                                (long long)sources.items[i], n_rows - 1);
    if (request->op == EDIT_MEAN)
        return selection_check_indices(run, path, sources, n_rows, "rows");
    size_t n_changed = indices_count(request->rows, n_rows);
    return sources.count <= 1 || sources.count == n_changed ||
           field_refuse(run, path, "shape_mismatch",
                        "lists %zu rows, but the edit changes %zu. Give one row, or one for each "
                        "of `rows`. To average them, use \"op\": \"mean\".",
                        sources.count, n_changed);
}

/* Makes the vector's length 1. In double, where no float's square is lost. */
static bool normalise(Run *run, const FieldPath *path, const Tensor *vector) {
    if (vector->shape.rank != 1)
        return tensor_refuse_shape(run, path, vector, "a vector, whose direction is removed");
    double sum = 0;
    for (size_t j = 0; j < tensor_width(vector); j++)
        sum += (double)vector->data[j] * vector->data[j];
    if (sum == 0)
        return field_refuse(run, path, "invalid_value",
                            "is all zeros, so it has no direction to remove.");
    for (size_t j = 0; j < tensor_width(vector); j++)
        vector->data[j] = (float)(vector->data[j] / sqrt(sum));
    return true;
}

/* Scores from a reply have null where a key is hidden. No other value may. */
static bool check_nulls(Call *call, const EditReading *reading) {
    const EditRequest *request = reading->request;
    const FieldPath *path = reading->path;
    bool may_hide = text_ends_with(request->at, ".scores") &&
                    (request->op == EDIT_SET || request->op == EDIT_ADD);
    if (may_hide || kernels.all_finite(request->value.data, shape_count(&request->value.shape)))
        return true;
    const json_t *edit = path->key
                             ? json_object_get(call->body, path->key)
                             : json_array_get(json_object_get(call->body, "edits"), path->index);
    /* Reading it again, as plain numbers, finds the place for the message. */
    return tensor_read(call->run, PATH_KEY(path, "value"), json_object_get(edit, "value"),
                       TENSOR_NUMBERS, &(Tensor){0});
}

static bool check_value(Call *call, const EditReading *reading) {
    const EditRequest *request = reading->request;
    return check_nulls(call, reading) &&
           (request->op != EDIT_PROJECT ||
            normalise(call->run, PATH_KEY(reading->path, "value"), &request->value));
}

/* Whether every row that it changes is its own, and only, source. */
static bool reads_only_itself(const EditRequest *request, size_t n_rows) {
    Edit edit = {.op = (EditOp)request->op, .from_rows = request->from_rows};
    if (!edit_has_sources(&edit) ||
        (edit.op == EDIT_MEAN && indices_count(edit.from_rows, n_rows) > 1))
        return false;
    for (size_t i = 0; i < indices_count(request->rows, n_rows); i++)
        if (indices_at(request->rows, i, n_rows) !=
            (edit.from_rows.count ? edit_source_of(&edit, i) : 0))
            return false;
    return true;
}

static void warn_of_no_change(Document *document, const EditReading *reading, size_t n_rows) {
    const EditRequest *request = reading->request;
    char name[32] = "sweep", row[32] = "each row";
    if (!reading->path->key)
        snprintf(name, sizeof name, "edits[%zu]", reading->path->index);
    if (indices_count(request->rows, n_rows) == 1)
        snprintf(row, sizeof row, "row %zu", indices_at(request->rows, 0, n_rows));
    document_warn(document,
                  request->op == EDIT_COPY
                      ? "`%s` has no effect: it copies %s onto itself."
                      : "`%s` has no effect: it takes the mean of %s alone. Send other rows too.",
                  name, row);
}

bool edit_check(Call *call, const EditReading *reading) {
    Run *run = call->run;
    const EditRequest *request = reading->request;
    size_t n_rows = reading->layouts[0]->n_sequences;
    bool needs_value =
        request->op != EDIT_ZERO && request->op != EDIT_COPY && request->op != EDIT_MEAN;
    if (!check_presence(run, reading, "value", request->value.data != NULL, needs_value) ||
        (needs_value && !check_value(call, reading)) || !check_sources(run, reading, n_rows) ||
        !selection_check_indices(run, PATH_KEY(reading->path, "rows"), request->rows, n_rows,
                                 "rows"))
        return false;
    if (reads_only_itself(request, n_rows))
        warn_of_no_change(call->document, reading, n_rows);
    return true;
}

bool edit_choose_cells(Run *run, const EditReading *reading, Site site, Edit *edit) {
    const EditRequest *request = reading->request;
    const FieldPath *path = reading->path, *positions = PATH_KEY(path, "positions");
    SiteForm form = site_form(reading->arch, site);
    const Layout *layout = reading->layouts[form.row_stack];
    *edit = (Edit){site,
                   (EditOp)request->op,
                   request->rows,
                   request->heads,
                   request->positions,
                   request->features,
                   .from_rows = request->from_rows,
                   .index = path->index};
    if (request->heads.count && !form.n_heads)
        return field_refuse(run, PATH_KEY(path, "heads"), "conflicting_fields",
                            "chooses heads, but `%s` has none. Each head's own result is `attn.z`.",
                            site_name(site, false).text);
    if (edit->op == EDIT_PROJECT && form.width == WIDTH_KEYS)
        return field_refuse(run, PATH_KEY(path, "op"), "conflicting_fields",
                            "is \"project\", but the last axis of `%s` is the keys, which is no "
                            "space of directions. Project `q`, `k`, `v` or `z`.",
                            site_name(site, false).text);
    bool ok =
        selection_check_indices(run, PATH_KEY(path, "heads"), request->heads, form.n_heads,
                                "heads there") &&
        selection_check_features(run, PATH_KEY(path, "features"), edit->features,
                                 site_name(site, false).text, form.n_cols) &&
        selection_check_positions(run, positions, edit->positions, layout, edit->rows, "positions");
    for (size_t i = 0; ok && i < edit->from_rows.count; i++)
        ok = selection_check_row(run, positions, edit->positions, layout,
                                 (size_t)edit->from_rows.items[i], true, "positions");
    return ok;
}

/* (rows, heads, positions, width), or without heads if the value there has none. */
static Shape shape_of_cells(const EditReading *reading, const Edit *edit) {
    SiteForm form = site_form(reading->arch, edit->site);
    const Layout *layout = reading->layouts[form.row_stack];
    size_t n_keys = reading->n_memory_slots + reading->layouts[form.key_stack]->longest;
    size_t n_rows = indices_count(edit->rows, layout->n_sequences);
    size_t n_positions = indices_count(edit->positions, layout->longest);
    size_t width = form.n_cols ? indices_count(edit->features, form.n_cols) : n_keys;
    return form.n_heads
               ? SHAPE(n_rows, indices_count(edit->heads, form.n_heads), n_positions, width)
               : SHAPE(n_rows, n_positions, width);
}

/* With fewer axes, a vector for each head could pass for one for each position. */
static bool fits_cells(const Shape *shape, const Shape *cells) {
    if (shape->rank == 0)
        return true;
    for (size_t axis = 0; axis + 1 < shape->rank; axis++)
        if (shape->rank != cells->rank ||
            (shape->dims[axis] != cells->dims[axis] && shape->dims[axis] != 1))
            return false;
    return shape->dims[shape->rank - 1] == cells->dims[cells->rank - 1];
}

bool edit_set_operand(Run *run, const EditReading *reading, Edit *edit) {
    const Tensor *value = &reading->request->value;
    const FieldPath *path = PATH_KEY(reading->path, "value");
    Shape cells = shape_of_cells(reading, edit), shape = value->shape;
    size_t width = cells.dims[cells.rank - 1];
    bool fits = fits_cells(&shape, &cells);
    const char *axis = edit->features.count ? "chosen `features`" : "last axis";
    if (!fits && edit->op == EDIT_PROJECT)
        return tensor_refuse_shape(run, path, value, "a vector of %zu for the %s of `%s`", width,
                                   axis, site_name(edit->site, false).text);
    if (!fits)
        return tensor_refuse_shape(
            run, path, value,
            "a number, or a vector of %zu for the %s of `%s`, or the chosen cells: %s, for "
            "their `rows`, %s`positions` and width, where any axis but the last may be 1",
            width, axis, site_name(edit->site, false).text, shape_text(&cells).text,
            cells.rank == 4 ? "`heads`, " : "");
    edit->operand = (Operand){
        .values = value->data,
        .n_rows = shape.rank > 1 ? shape.dims[0] : 1,
        .n_heads = shape.rank == 4 ? shape.dims[1] : 1,
        .n_positions = shape.rank > 1 ? shape.dims[shape.rank - 2] : 1,
        .width = tensor_width(value),
    };
    return true;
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
        EditReading reading = {arch, layouts, n_memory_slots, PATH_ITEM(list, i), request};
        memset(is_chosen, 0, all.count);
        if (activations_match(run, PATH_KEY(reading.path, "at"), &all, request->at, NULL,
                              is_chosen))
            edit_check(call, &reading);
        for (size_t s = 0; s < all.count && run_continue_at(run, s); s++)
            if (is_chosen[s] && run_continue(run) &&
                selection_check_count(run, list, edits->count + 1, MOST_EDITS) &&
                edit_choose_cells(run, &reading, all.sites[s], &items[edits->count]))
                edit_set_operand(run, &reading, &items[edits->count++]);
    }
    return run_ok(run);
}
