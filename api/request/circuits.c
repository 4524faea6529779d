#include "api/request/circuits.h"

#include "api/request/activations.h"
#include "api/request/forward_select.h"
#include "core/tasks/circuits/contributions.h"
#include "core/tasks/circuits/sweep.h"

enum { OVER_HEADS = 1 << 0, OVER_POSITIONS = 1 << 1 };
static const char *const AXIS_NAMES[] = {"heads", "positions", NULL};

static const Field AXIS_MISTAKES[] = {
    {"layers", FIELD_MISTAKE, 0, "Layers are swept wherever `at` has `*` for the layer."},
    {"rows", FIELD_MISTAKE, 0, "Each of `rows` always has its own scores."},
    {0},
};

/* In SweepMethod's order. */
static const char *const METHOD_NAMES[] = {"exact", "gradient", NULL};

const Field SWEEP_FIELDS[] = {
    {NULL, FIELD_GROUP, offsetof(SweepRequest, edit), .fields = EDIT_FIELDS},
    {"over", FIELD_CHOICES, offsetof(SweepRequest, over),
     "The axes along which each place is tried by itself, besides the layers. `select` narrows "
     "them.",
     .choices = AXIS_NAMES, .fields = AXIS_MISTAKES},
    {"method", FIELD_CHOICE, offsetof(SweepRequest, method),
     "Runs the rest of the model for each place, or estimates all from one backward pass.",
     .choices = METHOD_NAMES},
    {0},
};

/* `result` is the one that needs the same of a model as this field does. */
static bool check_model(Run *run, const FieldPath *path, const Model *model, Want result) {
    const char *obstacle = forward_why_not(model, result);
    return !obstacle ||
           field_refuse(run, path, "unsupported_result",
                        "needs %s, which this model cannot give: %s.",
                        result == WANT_SCORE ? "a score" : "the score's gradient", obstacle);
}

static bool refuse_buckets(Run *run, const FieldPath *path) {
    return field_refuse(run, path, "unsupported_result",
                        "needs the gradient of `attn.buckets`, which are whole numbers and have "
                        "none.");
}

bool circuits_resolve_gradients(Call *call, Texts names, Forward *forward) {
    Run *run = call->run;
    const Indices layers[] = {forward->sides[0].select.layers, forward->sides[1].select.layers};
    const Site *found = NULL;
    size_t n_found = 0;
    if (names.count == 0 || !check_model(run, PATH("gradients"), forward->model, WANT_ATTRIBUTION))
        return run_ok(run);
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i].data, ".attn.buckets"))
            return refuse_buckets(run, PATH_ITEM(PATH("gradients"), i));
    activations_find(call, "gradients", &forward->model->arch, names, layers, &found, &n_found);
    Site *sites = ARENA_NEW(&run->kept, Site, n_found);
    for (size_t i = 0; sites && i < n_found; i++)
        if (found[i].point != POINT_BUCKETS) /* which a `*` may have matched */
            sites[forward->n_gradients++] = found[i];
    forward->gradients = sites;
    return run_ok(run);
}

/* The one point that `at` names, in its first layer; and whether it names that in every layer. */
static bool find_point(Run *run, const Arch *arch, const char *at, Site *site, bool *is_any_layer) {
    const FieldPath *path = PATH_KEY(PATH("sweep"), "at");
    Catalogue all = activations_list(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    if (!is_chosen || !activations_match(run, path, &all, at, NULL, is_chosen))
        return false;
    for (size_t i = 0, n_found = 0; i < all.count; i++) {
        Site other = all.sites[i];
        if (is_chosen[i] && n_found++ == 0)
            *site = other;
        if (is_chosen[i] && (other.point != site->point || other.stack != site->stack))
            return field_refuse(run, path, "invalid_value",
                                "matches both `%s` and `%s`, but a sweep tries one activation. "
                                "Keep `*` for the layer alone.",
                                site_name(*site, true).text, site_name(other, true).text);
    }
    const char *layer = strchr(at + (site->stack ? strcspn(at, ".") + 1 : 0), '.');
    *is_any_layer = site_is_in_layer(*site) && layer && layer[1] == '*';
    return true;
}

static bool check_axes(Run *run, const SweepRequest *request, SiteForm form, Site site) {
    const FieldPath *path = PATH("sweep");
    if (request->over & OVER_HEADS && !form.n_heads)
        return field_refuse(run, PATH_KEY(path, "over"), "conflicting_fields",
                            "has \"heads\", but `%s` has none. Each head's own result is `attn.z`.",
                            site_name(site, true).text);
    bool lists_heads = request->over & OVER_HEADS && request->edit.heads.count;
    if (!lists_heads && !(request->over & OVER_POSITIONS && request->edit.positions.count))
        return true;
    const char *axis = lists_heads ? "heads" : "positions";
    return field_refuse(run, PATH_KEY(path, axis), "conflicting_fields",
                        "are edited together, but `over` tries each by itself. To try only some, "
                        "move the list to `%sselect.%s`.",
                        (lists_heads ? site.stack : form.row_stack) ? "target_" : "", axis);
}

/* Each of `rows` has its own scores, but an edit changes a row only once. */
static bool check_rows(Run *run, Indices rows, size_t n_rows) {
    bool *is_named = ARENA_NEW(&run->scratch, bool, n_rows);
    for (size_t i = 0; is_named && i < rows.count; i++) {
        size_t row = indices_at(rows, i, n_rows);
        if (is_named[row])
            return field_refuse(run, PATH_KEY(PATH("sweep"), "rows"), "invalid_value",
                                "names row %zu from both ends. Give each row once.", row);
        is_named[row] = true;
    }
    return run_ok(run);
}

/* With grouped keys, choosing a query head chooses the key head that it reads. */
static Indices heads_to_try(Run *run, const Forward *forward, Site site) {
    const Arch *arch = &forward->model->arch;
    Indices chosen = forward->sides[site.stack].select.heads;
    size_t n_heads = arch_n_heads(arch, site.stack);
    size_t n_sharing = n_heads / site_form(arch, site).n_heads;
    int64_t *heads = ARENA_NEW(&run->kept, int64_t, chosen.count);
    for (size_t i = 0; heads && i < chosen.count; i++)
        heads[i] = (int64_t)(indices_at(chosen, i, n_heads) / n_sharing);
    return (Indices){heads, heads ? chosen.count : 0};
}

static bool add_edit(Run *run, const EditReading *reading, const Forward *forward, Site site,
                     size_t slot, Sweep *sweep, Edit *edit) {
    SiteForm form = site_form(reading->arch, site);
    if (!edit_choose_cells(run, reading, site, edit))
        return false;
    edit->index = slot;
    if (sweep->is_over_heads)
        edit->heads = heads_to_try(run, forward, site);
    Positions positions = forward->sides[form.row_stack].select.positions;
    if (sweep->is_over_positions && positions.of_row)
        return field_refuse(run, PATH_KEY(PATH(select_name(form.row_stack)), "positions"),
                            "conflicting_fields",
                            "differs by row, but `sweep` tries the same positions in all. Give "
                            "one list.");
    if (sweep->is_over_positions)
        edit->positions = positions.list;
    sweep->edits.count++;
    return edit_set_operand(run, reading, edit);
}

/* An edit for each chosen layer that has the point, in the pass's order. */
static bool add_edits(Call *call, const EditReading *reading, const Forward *forward, Site site,
                      bool is_any_layer, Sweep *sweep) {
    Run *run = call->run;
    size_t n_layers = reading->arch->n_layers[site.stack];
    Indices layers = is_any_layer ? forward->sides[site.stack].select.layers
                                  : (Indices){&(int64_t){(int64_t)site.layer}, 1};
    sweep->n_slots = indices_count(layers, n_layers);
    Edit *edits = ARENA_NEW(&run->kept, Edit, sweep->n_slots);
    sweep->edits.items = edits;
    for (site.layer = 0; site.layer < n_layers && run_continue(run); site.layer++)
        for (size_t slot = 0; slot < sweep->n_slots && run_ok(run); slot++)
            if (indices_at(layers, slot, n_layers) == site.layer &&
                site_exists(reading->arch, site))
                add_edit(run, reading, forward, site, slot, sweep, &edits[sweep->edits.count]);
    if (sweep->edits.count == 0)
        return field_refuse(run, PATH_KEY(PATH("sweep"), "at"), "conflicting_fields",
                            "is in none of the layers that `select.layers` keeps.");
    if (sweep->edits.count < sweep->n_slots)
        document_warn(call->document,
                      "Not every layer has `%s`. Those without it keep the unedited score.",
                      site_name(site, true).text);
    return run_ok(run);
}

/* Patching from a prompt of another length shifts every later token, and is seldom meant. */
static void warn_of_lengths(Document *document, const Edit *edit, const Layout *layout) {
    bool counts_from_end = edit->positions.count > 0;
    for (size_t i = 0; i < edit->positions.count; i++)
        counts_from_end &= edit->positions.items[i] < 0;
    for (size_t i = 0; edit->op == EDIT_COPY && !counts_from_end &&
                       i < indices_count(edit->rows, layout->n_sequences);
         i++) {
        const Sequence *row = &layout->sequences[indices_at(edit->rows, i, layout->n_sequences)];
        const Sequence *source = &layout->sequences[edit_source_of(edit, i)];
        if (row->length - row->n_trailing == source->length - source->n_trailing)
            continue;
        document_warn(document,
                      "`sweep` copies from row %zu, of %s, into row %zu, of %zu. Positions are "
                      "paired from the start; negative ones would pair them from the end.",
                      source->row, counted(source->length - source->n_trailing, "token").text,
                      row->row, row->length - row->n_trailing);
        return;
    }
}

bool circuits_resolve_sweep(Call *call, const SweepRequest *request, Forward *forward) {
    Run *run = call->run;
    if (!call_has(call, "sweep"))
        return true;
    const Arch *arch = &forward->model->arch;
    const FieldPath *path = PATH("sweep"), *method = PATH_KEY(path, "method");
    const Layout *layouts[] = {&forward->sides[0].batch.layout, &forward->sides[1].batch.layout};
    EditReading reading = {arch, layouts, forward->sides[0].batch.n_memory, path, &request->edit};
    Sweep sweep = {(SweepMethod)request->method, request->over & OVER_HEADS,
                   request->over & OVER_POSITIONS};
    bool is_gradient = sweep.method == SWEEP_GRADIENT, is_any_layer;
    Site site = {0};
    if (!check_model(run, path, forward->model, WANT_SCORE) ||
        (is_gradient && !check_model(run, method, forward->model, WANT_ATTRIBUTION)) ||
        !find_point(run, arch, request->edit.at, &site, &is_any_layer))
        return false;
    if (is_gradient && site.point == POINT_BUCKETS)
        return refuse_buckets(run, method);
    SiteForm form = site_form(arch, site);
    if (!check_axes(run, request, form, site) || !edit_check(call, &reading) ||
        !check_rows(run, request->edit.rows, layouts[0]->n_sequences) ||
        !add_edits(call, &reading, forward, site, is_any_layer, &sweep))
        return false;
    warn_of_lengths(call->document, sweep.edits.items, layouts[form.row_stack]);
    forward->sweep = arena_copy(&run->kept, &sweep, sizeof sweep);
    return run_ok(run);
}

/* Warns of the first edit between the values that a result splits and the sum that it splits. */
static void warn_of_edit(Document *document, const Forward *forward, Want want, Point one,
                         Point other) {
    for (size_t i = 0; forward->wanted & WANTED(want) && i < forward->edits.count; i++) {
        const Edit *edit = &forward->edits.items[i];
        if (edit->site.stack != arch_last_stack(&forward->model->arch) ||
            (edit->site.point != one && edit->site.point != other))
            continue;
        document_warn(document,
                      "`%s` are of the values before `edits[%zu]` changes `%s`, so there they do "
                      "not add up to `contributions`.",
                      WANT_NAMES[want], edit->index, site_name(edit->site, false).text);
        return;
    }
}

bool circuits_check_contributions(Call *call, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    if (forward->wanted & WANTED(WANT_KEY_CONTRIBUTIONS) && forward->sides[0].batch.n_memory)
        return field_refuse(call->run, PATH("return"), "conflicting_fields",
                            "asks for `key_contributions`, which are by token, but heads also "
                            "read this request's `memory`. Send the whole text instead.");
    if (forward->wanted & WANTED_CONTRIBUTIONS && arch->head.kind == HEAD_VOCABULARY &&
        arch->head.soft_cap > 0)
        document_warn(call->document,
                      "Contributions add up to the score before this model's soft cap, which "
                      "makes each logit %g * tanh(logit / %g).",
                      arch->head.soft_cap, arch->head.soft_cap);
    warn_of_edit(call->document, forward, WANT_KEY_CONTRIBUTIONS, POINT_Z, POINT_CROSS_Z);
    warn_of_edit(call->document, forward, WANT_NEURON_CONTRIBUTIONS, POINT_FFN_RAW, POINT_FFN_OUT);
    return true;
}

const ReplyField CONTRIBUTIONS_REPLY[] = {
    {"embed", SCHEMA_TENSOR, "(B): the token and position vectors.", .is_required = true},
    {"heads", SCHEMA_TENSOR, "(L,B,H): each head's `z`, through the output projection.",
     .is_required = true},
    {"cross_heads", SCHEMA_TENSOR, "(L,B,H): the same of cross-attention."},
    {"ffn", SCHEMA_TENSOR, "(L,B): each feed-forward.", .is_required = true},
    {"rest", SCHEMA_TENSOR,
     "(B): the biases of attention's outputs, the final norm and the head, and edits of the "
     "stream.",
     .is_required = true},
    {0},
};
