#include "api/inside.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"

#define ANY_INDEX .min = -FIELD_LARGE, .max = FIELD_LARGE

/* Lists are searched inside the pass, so their length is bounded by more than the body's. */
enum { MOST_INDICES = 16384, MOST_NAMES = 4096, MOST_EDITS = 16384 };

const Field SELECT_FIELDS[] = {
    {"layers", FIELD_INTEGERS, offsetof(Selection, layers),
     "The layers to keep, in this order. Negative ones count from the end.", ANY_INDEX},
    {"heads", FIELD_INTEGERS, offsetof(Selection, heads), "The heads to keep, likewise.",
     ANY_INDEX},
    {"positions", FIELD_INTEGERS, offsetof(Selection, positions),
     "The query rows of attention and the rows of per-token results. Negative ones count from each "
     "row's last real token.",
     ANY_INDEX},
    {0},
};

static const char *const MERGE_NAMES[] = {"mean", "max", NULL};

const Field REDUCE_FIELDS[] = {
    {"heads", FIELD_CHOICE, offsetof(ReduceRequest, heads),
     "Merges the chosen heads, leaving an axis of 1.", FIELD_UNSET, .choices = MERGE_NAMES},
    {"words", FIELD_BOOL, offsetof(ReduceRequest, words),
     "Sums each word's keys and averages its queries, and adds `words`."},
    {"top_k", FIELD_INTEGER, offsetof(ReduceRequest, top_k),
     "Keeps the largest weights of each row, best first, and adds their positions as "
     "`attention_keys`.",
     FIELD_UNSET, 1, FIELD_LARGE},
    {0},
};

static const char *const OP_NAMES[] = {"zero", "scale", "add", "set", "copy", NULL};

const Field EDIT_FIELDS[] = {
    {"at", FIELD_STRING, offsetof(EditRequest, at),
     "An activation's name; `*` stands for one part.", .is_required = true},
    {"op", FIELD_CHOICE, offsetof(EditRequest, op), "What to do with the values there.",
     .choices = OP_NAMES, .is_required = true},
    {"value", FIELD_TENSOR, offsetof(EditRequest, value),
     "For scale, add and set: a number, or a vector along the last axis."},
    {"from_row", FIELD_INTEGER, offsetof(EditRequest, from_row),
     "For copy: the row of the batch to copy from.", FIELD_UNSET, 0, FIELD_LARGE},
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

Reduction inside_reduction(const ReduceRequest *request) {
    HeadMerge heads = request->heads == FIELD_UNSET ? HEADS_APART
                      : request->heads              ? HEADS_MAX
                                                    : HEADS_MEAN;
    return (Reduction){heads, request->words,
                       request->top_k == FIELD_UNSET ? 0 : (size_t)request->top_k};
}

static bool check_count(Run *run, const Place *place, size_t count, size_t most) {
    return count <= most || place_refuse(run, place, "out_of_range",
                                         "has %zu items, but may have at most %zu.", count, most);
}

static int compare_indices(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Repeats would let a small request multiply the work on one tile, which no deadline can cut. */
static bool check_distinct(Run *run, const Place *place, Indices indices) {
    ArenaMark mark = arena_mark(&run->scratch);
    int64_t *sorted = arena_copy(&run->scratch, indices.items, indices.count * sizeof *sorted);
    if (sorted)
        qsort(sorted, indices.count, sizeof *sorted, compare_indices);
    for (size_t i = 1; sorted && i < indices.count; i++)
        if (sorted[i] == sorted[i - 1])
            place_record(run, place, "invalid_value", "lists %lld twice. Give each index once.",
                         (long long)sorted[i]);
    arena_release(&run->scratch, mark);
    return run_ok(run);
}

bool inside_check_indices(Run *run, const Place *place, Indices indices, size_t n,
                          const char *things) {
    for (size_t i = 0; i < indices.count; i++)
        if (indices_at(indices, i, n) >= n)
            return place_refuse(
                run, PLACE_AT(place, i), "out_of_range",
                "is %lld, but the number of %s is %zu. Use 0 to %zu, or -%zu to -1 from the end.",
                (long long)indices.items[i], things, n, n - 1, n);
    return check_count(run, place, indices.count, MOST_INDICES) &&
           check_distinct(run, place, indices);
}

/* A short row may lack a position counted from the start, unless the request names that row. */
static bool check_row(Run *run, const Place *place, Indices positions, const Layout *layout,
                      size_t row, bool is_named, const char *things) {
    const Sequence *sequence = &layout->sequences[row];
    for (size_t i = 0; i < positions.count; i++) {
        bool is_from_end = positions.items[i] < 0;
        size_t n = sequence->length - (is_from_end ? sequence->n_trailing : 0);
        if ((is_named || is_from_end) && positions_at(positions, i, sequence) >= sequence->length)
            return place_refuse(run, PLACE_AT(place, i), "out_of_range",
                                "is %lld, but row %zu has only %zu %.*s before its end.",
                                (long long)positions.items[i], row, n,
                                (int)strlen(things) - (n == 1), things);
    }
    return true;
}

bool inside_check_positions(Run *run, const Place *place, Indices positions, const Layout *layout,
                            Indices rows, const char *things) {
    bool ok = inside_check_indices(run, place, positions, layout->longest, things);
    for (size_t b = 0; ok && positions.count && b < layout->n_sequences; b++)
        if (indices_contain(rows, b, layout->n_sequences))
            ok = check_row(run, place, positions, layout, b, rows.count > 0, things);
    return ok;
}

bool inside_check_selection(Run *run, const char *param, const Selection *select, const Arch *arch,
                            size_t stack, const Layout *layout) {
    const Place *place = PLACE(NULL, param);
    return inside_check_indices(run, PLACE(place, "layers"), select->layers, arch->n_layers[stack],
                                "layers") &&
           inside_check_indices(run, PLACE(place, "heads"), select->heads, arch->n_heads,
                                "heads") &&
           inside_check_positions(run, PLACE(place, "positions"), select->positions, layout,
                                  (Indices){0}, "positions");
}

/* Compares part by part. *is_any_layer is set if a `*` stood for a number. */
static bool matches(const char *pattern, const char *name, bool *is_any_layer) {
    *is_any_layer = false;
    for (;; pattern++, name++) {
        size_t n_pattern = strcspn(pattern, "."), n_name = strcspn(name, ".");
        if (n_pattern == 1 && *pattern == '*')
            *is_any_layer |= *name >= '0' && *name <= '9';
        else if (n_pattern != n_name || memcmp(pattern, name, n_name) != 0)
            return false;
        pattern += n_pattern;
        name += n_name;
        if (!*pattern || !*name)
            return *pattern == *name;
    }
}

/* Every site of an architecture, with its name, in run->scratch. */
typedef struct {
    const Arch *arch;
    Site *sites;
    SiteName *names;
    size_t count;
} Catalogue;

static Catalogue list_sites(Run *run, const Arch *arch) {
    size_t n_most = (arch->n_layers[0] + arch->n_layers[1]) * N_POINTS;
    Catalogue all = {arch, arena_alloc(&run->scratch, n_most, sizeof(Site)),
                     arena_alloc(&run->scratch, n_most, sizeof(SiteName))};
    Site site = {0};
    for (bool more = run_ok(run); more; more = site_next(arch, &site)) {
        all.sites[all.count] = site;
        all.names[all.count++] = site_name(site, false);
    }
    return all;
}

/* Others' names in our words: as spelt, `hook_z` is as near to `k` as to `z`. */
static SiteName translate(const char *pattern) {
    static const char *const words[][2] = {
        {"blocks.", "layers."}, {"hook_attn_scores", "scores"}, {"hook_", ""}, {"mlp", "ffn"},
        {"encoder.", ""},
    };
    SiteName ours = {""};
    for (size_t used = 0; *pattern && used + 1 < sizeof ours.text; used = strlen(ours.text)) {
        size_t i = 0;
        while (i < COUNT_OF(words) && !text_starts_with(pattern, words[i][0]))
            i++;
        bool is_theirs = i < COUNT_OF(words);
        snprintf(ours.text + used, sizeof ours.text - used, "%s",
                 is_theirs ? words[i][1] : (char[]){*pattern, 0});
        pattern += is_theirs ? strlen(words[i][0]) : 1;
    }
    return ours;
}

static bool refuse_name(Run *run, const Place *place, const Catalogue *all, const char *pattern) {
    SiteName translated = translate(pattern);
    Nearest nearest = {.word = translated.text};
    for (size_t i = 0; i < all->count; i++)
        nearest_offer(&nearest, strchr(pattern, '*') ? site_name(all->sites[i], true).text
                                                     : all->names[i].text);
    size_t stack = text_starts_with(nearest.best, "decoder.");
    const char *advice = "";
    if (strchr(pattern, '*'))
        advice = " A `*` stands for exactly one part between dots.";
    else if (strstr(pattern, ".-"))
        advice = " To count layers from the end, write `*` and give `select.layers`.";
    return place_refuse(
        run, place, "unknown_activation",
        "is \"%.80s\", which this model does not have. The nearest name is `%s`, and "
        "the layers there are 0 to %zu.%s GET /v1/models lists the names.",
        pattern, nearest.best, all->arch->n_layers[stack] - 1, advice);
}

/* Marks the sites that a pattern names. `layers` may be NULL. */
static bool mark_matches(Run *run, const Place *place, const Catalogue *all, const char *pattern,
                         const Indices *layers, bool *is_chosen) {
    bool is_known = false, is_any_layer;
    for (size_t i = 0; i < all->count; i++) {
        Site site = all->sites[i];
        if (!matches(pattern, all->names[i].text, &is_any_layer))
            continue;
        is_known = true;
        is_chosen[i] |=
            !is_any_layer || !layers ||
            indices_contain(layers[site.stack], site.layer, all->arch->n_layers[site.stack]);
    }
    return run_continue(run) && (is_known || refuse_name(run, place, all, pattern));
}

bool inside_find_sites(Run *run, const Arch *arch, Texts names, const Indices layers[2],
                       const Site **sites, size_t *n_sites) {
    const Place *place = PLACE(NULL, "activations");
    if (names.count == 0 || !check_count(run, place, names.count, MOST_NAMES))
        return run_ok(run);
    Catalogue all = list_sites(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    Site *chosen = ARENA_NEW(&run->kept, Site, all.count);
    for (size_t i = 0; chosen && i < names.count && run_ok(run); i++) {
        bool has_nul = strlen(names.items[i].data) != names.items[i].size;
        mark_matches(run, PLACE_AT(place, i), &all, has_nul ? "\\u0000" : names.items[i].data,
                     layers, is_chosen);
    }
    *sites = chosen;
    for (size_t i = 0; run_ok(run) && i < all.count; i++)
        if (is_chosen[i])
            chosen[(*n_sites)++] = all.sites[i];
    return run_ok(run);
}

static bool check_operands(Run *run, const Place *place, const EditRequest *request,
                           size_t n_rows) {
    const char *op = OP_NAMES[request->op];
    bool needs_value = request->op != EDIT_ZERO && request->op != EDIT_COPY;
    bool has_source = request->from_row != FIELD_UNSET;
    if (needs_value != (request->value.data != NULL))
        return place_refuse(run, PLACE(place, "value"),
                            needs_value ? "missing_field" : "conflicting_fields",
                            "is %s by \"op\": \"%s\".", needs_value ? "required" : "not used", op);
    if ((request->op == EDIT_COPY) != has_source)
        return place_refuse(run, PLACE(place, "from_row"),
                            has_source ? "conflicting_fields" : "missing_field",
                            "is %s by \"op\": \"%s\".", has_source ? "not used" : "required", op);
    if (has_source && (size_t)request->from_row >= n_rows)
        return place_refuse(run, PLACE(place, "from_row"), "out_of_range",
                            "is %lld, but the batch has rows 0 to %zu.",
                            (long long)request->from_row, n_rows - 1);
    return inside_check_indices(run, PLACE(place, "rows"), request->rows, n_rows, "rows");
}

static bool resolve_edit(Run *run, const Place *place, const Arch *arch, const EditRequest *request,
                         const Layout *const layouts[2], size_t n_remembered, Site site,
                         Edit *edit) {
    SiteForm form = site_form(arch, site);
    size_t width = form.n_cols ? form.n_cols : n_remembered + layouts[form.key_stack]->longest;
    const Tensor *value = &request->value;
    if (value->shape.rank > 0 && !shape_equal(&value->shape, &SHAPE(width)))
        return tensor_refuse_shape(run, PLACE(place, "value"), value,
                                   "a number, or a vector of %zu for the last axis of `%s`", width,
                                   site_name(site, false).text);
    if (request->heads.count && !form.n_heads)
        return place_refuse(run, PLACE(place, "heads"), "conflicting_fields",
                            "chooses heads, but `%s` has none. Each head's own result is `attn.z`.",
                            site_name(site, false).text);
    *edit = (Edit){site,
                   (EditOp)request->op,
                   request->rows,
                   request->heads,
                   request->positions,
                   value->data,
                   tensor_width(value),
                   (size_t)request->from_row};
    const Place *positions = PLACE(place, "positions");
    const Layout *layout = layouts[form.row_stack];
    return inside_check_indices(run, PLACE(place, "heads"), request->heads, form.n_heads,
                                "heads there") &&
           inside_check_positions(run, positions, edit->positions, layout, edit->rows,
                                  "positions") &&
           (edit->op != EDIT_COPY ||
            check_row(run, positions, edit->positions, layout, edit->from_row, true, "positions"));
}

bool inside_resolve_edits(Run *run, const Arch *arch, List requests, const Layout *const layouts[2],
                          size_t n_remembered, Edits *edits) {
    *edits = (Edits){0};
    if (requests.count == 0)
        return run_ok(run);
    const Place *list = PLACE(NULL, "edits");
    Catalogue all = list_sites(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    size_t n_most = size_min(size_mul(requests.count, all.count), MOST_EDITS);
    Edit *items = arena_alloc(&run->kept, n_most, sizeof *items);
    edits->items = items;
    for (size_t i = 0; items && i < requests.count && run_ok(run); i++) {
        const EditRequest *request = (const EditRequest *)requests.items + i;
        const Place *place = PLACE_AT(list, i);
        memset(is_chosen, 0, all.count);
        if (mark_matches(run, PLACE(place, "at"), &all, request->at, NULL, is_chosen))
            check_operands(run, place, request, layouts[0]->n_sequences);
        for (size_t s = 0; s < all.count && run_continue(run); s++)
            if (is_chosen[s] && check_count(run, list, edits->count + 1, MOST_EDITS))
                resolve_edit(run, place, arch, request, layouts, n_remembered, all.sites[s],
                             &items[edits->count++]);
    }
    return run_ok(run);
}
