#include "core/model/site.h"

#include <stdio.h>

typedef enum { NO_HEADS, QUERY_HEADS, KEY_HEADS } Heads;

static const struct {
    const char *name;
    Heads heads;
    Width width;
} POINTS[N_POINTS] = {
    [POINT_EMBED] = {"embed", NO_HEADS, WIDTH_MODEL},
    [POINT_POS_EMBED] = {"pos_embed", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_PRE] = {"resid_pre", NO_HEADS, WIDTH_MODEL},
    [POINT_Q] = {"attn.q", QUERY_HEADS, WIDTH_HEAD},
    [POINT_K] = {"attn.k", KEY_HEADS, WIDTH_HEAD},
    [POINT_V] = {"attn.v", KEY_HEADS, WIDTH_HEAD},
    [POINT_BUCKETS] = {"attn.buckets", QUERY_HEADS, WIDTH_ROUNDS},
    [POINT_SCORES] = {"attn.scores", QUERY_HEADS, WIDTH_KEYS},
    [POINT_PATTERN] = {"attn.pattern", QUERY_HEADS, WIDTH_KEYS},
    [POINT_Z] = {"attn.z", QUERY_HEADS, WIDTH_HEAD},
    [POINT_OUT] = {"attn.out", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_MID] = {"resid_mid", NO_HEADS, WIDTH_MODEL},
    [POINT_CROSS_Q] = {"cross.q", QUERY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_K] = {"cross.k", KEY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_V] = {"cross.v", KEY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_SCORES] = {"cross.scores", QUERY_HEADS, WIDTH_KEYS},
    [POINT_CROSS_PATTERN] = {"cross.pattern", QUERY_HEADS, WIDTH_KEYS},
    [POINT_CROSS_Z] = {"cross.z", QUERY_HEADS, WIDTH_HEAD},
    [POINT_CROSS_OUT] = {"cross.out", NO_HEADS, WIDTH_MODEL},
    [POINT_FFN_PRE] = {"ffn.pre", NO_HEADS, WIDTH_FFN},
    [POINT_FFN_POST] = {"ffn.post", NO_HEADS, WIDTH_FFN},
    [POINT_FFN_OUT] = {"ffn.out", NO_HEADS, WIDTH_MODEL},
    [POINT_RESID_POST] = {"resid_post", NO_HEADS, WIDTH_MODEL},
};

static bool is_cross(Point point) {
    return point >= POINT_CROSS_Q && point <= POINT_CROSS_OUT;
}

SiteForm site_form(const Arch *arch, Site site) {
    const LayerSpec *layer = arch_layer(arch, site.stack, site.layer);
    const size_t n_heads[] = {[QUERY_HEADS] = layer->n_heads, [KEY_HEADS] = layer->n_key_heads};
    const size_t n_cols[] = {[WIDTH_MODEL] = arch->d_model,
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
    PositionKind kind = arch->positions.kind;
    if (site.point == POINT_POS_EMBED)
        return kind == POSITIONS_SINUSOIDAL || kind == POSITIONS_LEARNED || kind == POSITIONS_AXIAL;
    if (site.point == POINT_BUCKETS)
        return arch_layer(arch, site.stack, site.layer)->attention == ATTENTION_LSH;
    return site.stack == 1 || !is_cross(site.point);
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
