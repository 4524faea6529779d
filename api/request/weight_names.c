#include "api/request/weight_names.h"

#include <stdio.h>

#include "api/request/selection.h"
#include "api/request/wildcard.h"

enum { MOST_NAMES = 4096 };

#define DIGITS "0123456789"

WeightPattern weight_names_any_layer(const NamedWeight *weight) {
    const char *name = weight->name, *number = name + strcspn(name, DIGITS);
    WeightPattern pattern;
    snprintf(pattern.text, sizeof pattern.text, "%.*s%s%s", (int)(number - name), name,
             *number ? "*" : "", number + strspn(number, DIGITS));
    return pattern;
}

/* What TransformerLens or transformers means by a name, from a part of it. Or NULL. */
static const char *name_meant(const char *pattern) {
    static const struct {
        const char *part, *ours;
    } names[] = {
        {"W_E", "embed"},
        {"wte", "embed"},
        {"embed_tokens", "embed"},
        {"word_embeddings", "embed"},
        {"W_pos", "pos_embed"},
        {"wpe", "pos_embed"},
        {"W_U", "unembed"},
        {"b_U", "b_unembed"},
        {"lm_head", "unembed"},
        {"ln_f", "w_final_norm"},
        {"ln1", "layers.*.attn.w_input_norm"},
        {"ln2", "layers.*.ffn.w_input_norm"},
        {"q_proj", "layers.*.attn.w_q"},
        {"k_proj", "layers.*.attn.w_k"},
        {"v_proj", "layers.*.attn.w_v"},
        {"o_proj", "layers.*.attn.w_o"},
        {"gate_proj", "layers.*.ffn.w_gate"},
        {"up_proj", "layers.*.ffn.w_in"},
        {"down_proj", "layers.*.ffn.w_out"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(pattern, names[i].part))
            return names[i].ours;
    return NULL;
}

static const char *advice_on(const char *pattern) {
    if (strcmp(pattern, "pos_embed") == 0)
        return " It has no single table of positions: see its `mechanisms.positions`.";
    if (strcmp(pattern, "unembed") == 0)
        return " It has no head.";
    if (text_starts_with(pattern, "b_") || strstr(pattern, ".b_"))
        return " A bias has a name only where the model has one.";
    if (strstr(pattern, ".-"))
        return " To count layers from the end, write `*` and give `select.layers`.";
    return strchr(pattern, '*') ? " A `*` stands for exactly one part between dots." : "";
}

static bool refuse_name(Run *run, const FieldPath *path, const Arch *arch, NamedWeights all,
                        const char *pattern) {
    const char *meant = name_meant(pattern);
    Nearest nearest = {.word = meant ? meant : pattern};
    bool is_any_layer = strchr(nearest.word, '*') != NULL;
    for (size_t i = 0; i < all.count && run_continue_at(run, i); i++)
        nearest_offer(&nearest, is_any_layer ? weight_names_any_layer(&all.items[i]).text
                                             : all.items[i].name);
    size_t stack = text_starts_with(nearest.best, "decoder.");
    return field_refuse(run, path, "unknown_weight",
                        "is \"%.80s\", which this model does not have.%s The nearest name is `%s`, "
                        "and the layers are 0 to %zu. GET /v1/models lists the names.",
                        pattern, advice_on(pattern), nearest.best, arch->n_layers[stack] - 1);
}

typedef struct {
    Call *call;
    const Arch *arch;
    NamedWeights all;
    Indices layers;
    bool *is_chosen;     /* for each of `all` */
    bool uses_layers[2]; /* whether a `*` has stood for a layer of each stack */
} Search;

static void match_name(Search *search, size_t index, Text name) {
    Run *run = search->call->run;
    char pattern[2 * sizeof(WeightPattern)]; /* no longer one can match */
    snprintf(pattern, sizeof pattern, "%s", strlen(name.data) == name.size ? name.data : "\\u0000");
    bool is_known = false, gives_any = false, is_any_layer;
    for (size_t i = 0; i < search->all.count && run_continue_at(run, i); i++) {
        const NamedWeight *weight = &search->all.items[i];
        if (!wildcard_matches(pattern, weight->name, &is_any_layer))
            continue;
        is_known = true;
        search->uses_layers[weight->stack] |= is_any_layer;
        if (!is_any_layer ||
            indices_contain(search->layers, weight->layer, search->arch->n_layers[weight->stack]))
            search->is_chosen[i] = gives_any = true;
    }
    if (!is_known)
        refuse_name(run, PATH_ITEM(PATH("names"), index), search->arch, search->all, pattern);
    else if (!gives_any)
        document_warn(search->call->document,
                      "`names[%zu]` gives nothing: no layer in `select.layers` has it.", index);
}

const bool *weight_names_find(Call *call, const Arch *arch, NamedWeights all, Texts names,
                              Indices layers) {
    enum { MOST_LAYERS = 4096 };
    Run *run = call->run;
    const FieldPath *path = PATH_KEY(PATH("select"), "layers");
    Search search = {call, arch, all, layers, ARENA_NEW(&run->scratch, bool, all.count)};
    selection_check_count(run, PATH("names"), names.count, MOST_NAMES);
    selection_check_count(run, path, layers.count, MOST_LAYERS);
    for (size_t i = 0; i < names.count && run_continue(run); i++)
        match_name(&search, i, names.items[i]);
    for (size_t stack = 0; stack < arch_n_stacks(arch); stack++)
        if (search.uses_layers[stack])
            selection_check_indices(run, path, layers, arch->n_layers[stack],
                                    stack ? "the decoder's layers" : "layers");
    if (layers.count && !search.uses_layers[0] && !search.uses_layers[1])
        document_warn(call->document,
                      "`select.layers` has no effect without a name that has `*` for its layer.");
    return run_ok(run) ? search.is_chosen : NULL;
}
