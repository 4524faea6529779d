#include "api/request/activations.h"

#include <stdio.h>

#include "api/request/selection.h"
#include "core/base/size.h"

enum { MOST_NAMES = 4096 };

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

Catalogue activations_list(Run *run, const Arch *arch) {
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

static bool refuse_name(Run *run, const FieldPath *path, const Catalogue *all,
                        const char *pattern) {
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
    return field_refuse(
        run, path, "unknown_activation",
        "is \"%.80s\", which this model does not have. The nearest name is `%s`, and "
        "the layers there are 0 to %zu.%s GET /v1/models lists the names.",
        pattern, nearest.best, all->arch->n_layers[stack] - 1, advice);
}

bool activations_match(Run *run, const FieldPath *path, const Catalogue *all, const char *pattern,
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
    return run_continue(run) && (is_known || refuse_name(run, path, all, pattern));
}

bool activations_find(Run *run, const Arch *arch, Texts names, const Indices layers[2],
                      const Site **sites, size_t *n_sites) {
    const FieldPath *path = PATH("activations");
    if (names.count == 0 || !selection_check_count(run, path, names.count, MOST_NAMES))
        return run_ok(run);
    Catalogue all = activations_list(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    Site *chosen = ARENA_NEW(&run->kept, Site, all.count);
    for (size_t i = 0; chosen && i < names.count && run_ok(run); i++) {
        bool has_nul = strlen(names.items[i].data) != names.items[i].size;
        activations_match(run, PATH_ITEM(path, i), &all, has_nul ? "\\u0000" : names.items[i].data,
                          layers, is_chosen);
    }
    *sites = chosen;
    for (size_t i = 0; run_ok(run) && i < all.count; i++)
        if (is_chosen[i])
            chosen[(*n_sites)++] = all.sites[i];
    return run_ok(run);
}
