#include "core/model/site.h"

#include <stdio.h>

typedef enum { NO_HEADS, QUERY_HEADS, KEY_HEADS } Heads;

static const struct {
    const char *name;
    Heads heads;
    Width width;
    bool is_detail;
} POINTS[N_POINTS] = {
    [POINT_EMBED] = {"embed", NO_HEADS, WIDTH_EMBED},
    [POINT_POS_EMBED] = {"pos_embed", NO_HEADS, WIDTH_POSITIONS},
    [POINT_EMBED_NORM] = {"embed_norm", NO_HEADS, WIDTH_POSITIONS, .is_detail = true},
    [POINT_RESID_PRE] = {"resid_pre", NO_HEADS, WIDTH_MODEL},
    [POINT_NORM] = {"attn.norm", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_Q] = {"attn.q", QUERY_HEADS, WIDTH_HEAD},
    [POINT_K] = {"attn.k", KEY_HEADS, WIDTH_HEAD},
    [POINT_V] = {"attn.v", KEY_HEADS, WIDTH_HEAD},
    [POINT_BUCKETS] = {"attn.buckets", QUERY_HEADS, WIDTH_ROUNDS},
    [POINT_SCORES] = {"attn.scores", QUERY_HEADS, WIDTH_KEYS},
    [POINT_PATTERN] = {"attn.pattern", QUERY_HEADS, WIDTH_KEYS},
    [POINT_Z] = {"attn.z", QUERY_HEADS, WIDTH_HEAD},
    [POINT_RAW] = {"attn.raw", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_OUT] = {"attn.out", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_MID] = {"resid_mid", NO_HEADS, WIDTH_MODEL},
    [POINT_CROSS_NORM] = {"cross.norm", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_CROSS_Q] = {"cross.q", QUERY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_K] = {"cross.k", KEY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_V] = {"cross.v", KEY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_SCORES] = {"cross.scores", QUERY_HEADS, WIDTH_KEYS},
    [POINT_CROSS_PATTERN] = {"cross.pattern", QUERY_HEADS, WIDTH_KEYS},
    [POINT_CROSS_Z] = {"cross.z", QUERY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_RAW] = {"cross.raw", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_CROSS_OUT] = {"cross.out", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_CROSS] = {"resid_cross", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_FFN_NORM] = {"ffn.norm", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_FFN_PRE] = {"ffn.pre", NO_HEADS, WIDTH_FFN},
    [POINT_FFN_POST] = {"ffn.post", NO_HEADS, WIDTH_FFN},
    [POINT_FFN_RAW] = {"ffn.raw", NO_HEADS, WIDTH_MODEL, .is_detail = true},
    [POINT_FFN_OUT] = {"ffn.out", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_POST] = {"resid_post", NO_HEADS, WIDTH_MODEL},
    [POINT_FINAL_NORM] = {"final_norm", NO_HEADS, WIDTH_STREAMS, .is_detail = true},
};

static bool is_cross(Point point) {
    return point >= POINT_CROSS_NORM && point <= POINT_RESID_CROSS;
}

bool site_is_detail(Site site) {
    return POINTS[site.point].is_detail;
}

SiteForm site_form(const Arch *arch, Site site) {
    const LayerSpec *layer = arch_layer(arch, site.stack, site.layer);
    const size_t n_heads[] = {[QUERY_HEADS] = layer->n_heads, [KEY_HEADS] = layer->n_key_heads};
    const size_t n_cols[] = {[WIDTH_MODEL] = arch->d_model,
                             [WIDTH_EMBED] = arch->d_embed,
                             [WIDTH_POSITIONS] = arch_d_positions(arch),
                             [WIDTH_STREAMS] = arch_d_streams(arch),
                             [WIDTH_FFN] = layer->d_ff,
                             [WIDTH_HEAD] = layer->d_head,
                             [WIDTH_ROUNDS] = layer->n_hashes};
    Heads heads = POINTS[site.point].heads;
    Width width = POINTS[site.point].width;
    size_t key_stack = is_cross(site.point) ? 0 : site.stack;
    return (SiteForm){n_heads[heads], width, n_cols[width],
                      heads == KEY_HEADS ? key_stack : site.stack, key_stack};
}

bool site_precedes(Site a, Site b) {
    if (a.stack != b.stack)
        return a.stack < b.stack;
    return a.layer != b.layer ? a.layer < b.layer : a.point < b.point;
}

bool site_exists(const Arch *arch, Site site) {
    const LayerSpec *layer = arch_layer(arch, site.stack, site.layer);
    PositionKind kind = arch->positions.kind;
    if (is_cross(site.point) && site.stack == 0)
        return false;
    switch (site.point) {
    case POINT_POS_EMBED:
        return kind == POSITIONS_SINUSOIDAL || kind == POSITIONS_LEARNED || kind == POSITIONS_AXIAL;
    case POINT_EMBED_NORM:
        return arch->norm.on_embeddings;
    case POINT_NORM:
    case POINT_CROSS_NORM:
        return layer->attention_norms & NORM_ON_INPUT;
    case POINT_BUCKETS:
        return layer->attention == ATTENTION_LSH;
    case POINT_RAW:
    case POINT_CROSS_RAW:
        return layer->attention_norms & NORM_ON_OUTPUT;
    case POINT_RESID_MID:
        return !layer->is_parallel;
    case POINT_FFN_NORM:
        return layer->ffn_norms & NORM_ON_INPUT;
    case POINT_FFN_RAW:
        return layer->ffn_norms & NORM_ON_OUTPUT;
    case POINT_FINAL_NORM:
        return arch->norm.is_final && site.layer + 1 == arch->n_layers[site.stack];
    default:
        return true;
    }
}

bool site_next(const Arch *arch, Site *site) {
    do {
        if (site->point + 1 < N_POINTS)
            site->point++;
        else if (site->layer + 1 < arch->n_layers[site->stack])
            *site = (Site){site->stack, site->layer + 1, POINT_RESID_PRE};
        else if (site->stack < arch_last_stack(arch))
            *site = (Site){site->stack + 1, 0, POINT_EMBED};
        else
            return false;
    } while (!site_exists(arch, *site));
    return true;
}

SiteName site_name(Site site, bool any_layer) {
    char layer[32] = "";
    if (site_is_in_layer(site))
        snprintf(layer, sizeof layer, any_layer ? "layers.*." : "layers.%zu.", site.layer);
    SiteName name;
    snprintf(name.text, sizeof name.text, "%s%s%s", site.stack ? "decoder." : "", layer,
             POINTS[site.point].name);
    return name;
}

void hooks_add(Run *run, Hooks *hooks, const Arch *arch, Site site, Hook *hook) {
    Hook ***lists = &hooks->lists[site.stack];
    if (!*lists)
        *lists = ARENA_NEW(&run->kept, Hook *, arch->n_layers[site.stack] * N_POINTS);
    if (site_precedes(hooks->last, site))
        hooks->last = site;
    if (!*lists)
        return;
    Hook **end = &(*lists)[site.layer * N_POINTS + site.point];
    while (*end)
        end = &(*end)->next;
    *end = hook;
}
