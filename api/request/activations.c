#include "api/request/activations.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/request/selection.h"
#include "api/request/wildcard.h"
#include "core/base/size.h"

enum { MOST_NAMES = 4096 };

Catalogue activations_list(Run *run, const Arch *arch) {
    size_t n_most = (arch->n_layers[0] + arch->n_layers[1]) * N_POINTS;
    Catalogue all = {arch, arena_alloc(&run->scratch, n_most, sizeof(Site)),
                     arena_alloc(&run->scratch, n_most, sizeof(SiteName))};
    Site site = {0};
    for (bool more = run_ok(run); more;
         more = run_continue_at(run, all.count) && site_next(arch, &site)) {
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

/* What others hook and attnd returns as a result, by a part of its name, as `ln_f` of `ln_final`.
 * Or NULL. */
static const char *result_meant(const char *pattern) {
    static const struct {
        const char *part, *result;
    } results[] = {
        {"ln_f", "output"},    {"final_norm", "output"}, {"last_hidden_state", "output"},
        {"unembed", "logits"}, {"lm_head", "logits"},    {"logits", "logits"},
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (strstr(pattern, results[i].part))
            return results[i].result;
    if (strcmp(pattern, "model.norm") == 0 || strcmp(pattern, "output") == 0)
        return "output";
    return NULL;
}

static bool refuse_name(Run *run, const FieldPath *path, const Catalogue *all,
                        const char *pattern) {
    enum { N_LAYERS_SEARCHED = 32 }; /* unless one is named: the rest differ only in a number */
    const char *result = result_meant(pattern);
    if (result)
        return field_refuse(
            run, path, "unknown_activation",
            "is \"%.80s\", which is no activation here. It is the result `%s`: "
            "list that in `return`. To edit before it, use the last layer's `resid_post`.",
            pattern, result);
    SiteName translated = translate(pattern);
    Nearest nearest = {.word = translated.text};
    const char *number = pattern + strcspn(pattern, "0123456789");
    size_t named_layer = *number ? strtoul(number, NULL, 10) : SIZE_MAX;
    bool is_layer = named_layer < size_max(all->arch->n_layers[0], all->arch->n_layers[1]);
    for (size_t i = 0; i < all->count && run_continue_at(run, i); i++)
        if (is_layer ? all->sites[i].layer == named_layer || !site_is_in_layer(all->sites[i])
                     : all->sites[i].layer < N_LAYERS_SEARCHED)
            nearest_offer(&nearest, site_name(all->sites[i], strchr(pattern, '*') != NULL).text);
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

size_t activations_match(Run *run, const FieldPath *path, const Catalogue *all, const char *pattern,
                         const Indices *layers, bool *is_chosen) {
    bool is_known = false, is_any_layer;
    size_t n_marked = 0;
    char cut[2 * sizeof(SiteName)]; /* no longer one can match, and each site would read it all */
    snprintf(cut, sizeof cut, "%s", pattern);
    for (size_t i = 0; i < all->count && run_continue_at(run, i); i++) {
        Site site = all->sites[i];
        if (!wildcard_matches(cut, all->names[i].text, &is_any_layer) ||
            (site_is_detail(site) && text_ends_with(cut, "*")))
            continue;
        is_known = true;
        if (!is_any_layer || !layers ||
            indices_contain(layers[site.stack], site.layer, all->arch->n_layers[site.stack])) {
            is_chosen[i] = true;
            n_marked++;
        }
    }
    return run_continue(run) && (is_known || refuse_name(run, path, all, cut)) ? n_marked : 0;
}

bool activations_find(Call *call, const char *param, const Arch *arch, Texts names,
                      const Indices layers[2], const Site **sites, size_t *n_sites) {
    Run *run = call->run;
    const FieldPath *path = PATH(param);
    if (names.count == 0 || !selection_check_count(run, path, names.count, MOST_NAMES))
        return run_ok(run);
    Catalogue all = activations_list(run, arch);
    bool *is_chosen = ARENA_NEW(&run->scratch, bool, all.count);
    Site *chosen = ARENA_NEW(&run->kept, Site, all.count);
    for (size_t i = 0; chosen && i < names.count && run_ok(run); i++) {
        bool has_nul = strlen(names.items[i].data) != names.items[i].size;
        const char *pattern = has_nul ? "\\u0000" : names.items[i].data;
        if (!activations_match(run, PATH_ITEM(path, i), &all, pattern, layers, is_chosen) &&
            run_ok(run))
            document_warn(call->document,
                          "`%s[%zu]` gives nothing: no layer in `select.layers` has it.", param, i);
    }
    *sites = chosen;
    for (size_t i = 0; run_ok(run) && i < all.count; i++)
        if (is_chosen[i])
            chosen[(*n_sites)++] = all.sites[i];
    return run_ok(run);
}
