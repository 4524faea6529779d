/*
 * The hook points of a pass, at which a request reads and edits. A Point is a kind of value, such
 * as `attn.q`, and a Site is that value in one stack and layer. One table in site.c gives each
 * point its name and its axes, and everything that lists or checks names walks it.
 */
#pragma once

#include "core/model/arch.h"
#include "core/ops/hook.h"

/* In the order in which a pass reaches them. */
typedef enum {
    POINT_EMBED,
    POINT_POS_EMBED,
    POINT_EMBED_NORM,
    POINT_RESID_PRE, /* from here to POINT_RESID_POST, each layer has its own */
    POINT_NORM,
    POINT_Q,
    POINT_K,
    POINT_V,
    POINT_BUCKETS,
    POINT_SCORES,
    POINT_PATTERN,
    POINT_Z,
    POINT_RAW,
    POINT_OUT,
    POINT_RESID_MID,
    POINT_CROSS_NORM,
    POINT_CROSS_Q,
    POINT_CROSS_K,
    POINT_CROSS_V,
    POINT_CROSS_SCORES,
    POINT_CROSS_PATTERN,
    POINT_CROSS_Z,
    POINT_CROSS_RAW,
    POINT_CROSS_OUT,
    POINT_RESID_CROSS,
    POINT_FFN_NORM,
    POINT_FFN_PRE,
    POINT_FFN_POST,
    POINT_FFN_RAW,
    POINT_FFN_OUT,
    POINT_RESID_POST,
    POINT_FINAL_NORM, /* counts as in the last layer */
    N_POINTS,
} Point;

typedef struct {
    size_t stack, layer;
    Point point;
} Site;

/* What lies along a value's last axis. */
typedef enum {
    WIDTH_MODEL,
    WIDTH_EMBED,
    WIDTH_POSITIONS,
    WIDTH_STREAMS,
    WIDTH_FFN,
    WIDTH_HEAD,
    WIDTH_KEYS,
    WIDTH_ROUNDS
} Width;

/* The form of the value at a site: (B, T, width), or (B, n_heads, T, width) if it has heads. */
typedef struct {
    size_t n_heads; /* 0: no such axis */
    Width width;
    size_t n_cols;    /* of the last axis; 0 for WIDTH_KEYS, where the input decides */
    size_t row_stack; /* whose tokens its rows are: cross-attention's keys are the first stack's */
    size_t key_stack; /* the same for the columns of WIDTH_KEYS */
} SiteForm;

SiteForm site_form(const Arch *arch, Site site);

static inline bool site_is_in_layer(Site site) {
    return site.point >= POINT_RESID_PRE && site.point <= POINT_RESID_POST;
}

/* Whether it is a detail of the norms, which a `*` for a name's last part and a trace pass over. */
bool site_is_detail(Site site);

/* A stack's last site, after which comes its output. A pass gets there with or without the norm. */
static inline Site site_of_output(const Arch *arch, size_t stack) {
    return (Site){stack, arch->n_layers[stack] - 1, POINT_FINAL_NORM};
}

/* Whether a pass comes to `a` before `b`. */
bool site_precedes(Site a, Site b);

/* Whether the architecture has this point at all. */
bool site_exists(const Arch *arch, Site site);

/* Walks the sites that an architecture has: `for (Site s = {0}; ok; ok = site_next(arch, &s))`. */
bool site_next(const Arch *arch, Site *site);

/* "decoder.layers.3.cross.q"; with `any_layer`, "decoder.layers.*.cross.q". */
typedef struct {
    char text[64];
} SiteName;
SiteName site_name(Site site, bool any_layer);

/* The hooks of one pass, by site. A zeroed one has none. */
typedef struct {
    Hook **lists[2]; /* for each stack, (layers, N_POINTS) */
    Site last;       /* that has one */
} Hooks;

/* `hook` lives as long as the pass. A NULL one, from a failed allocation, is ignored. */
void hooks_add(Run *run, Hooks *hooks, const Arch *arch, Site site, Hook *hook);

static inline const Hook *hooks_at(const Hooks *hooks, Site site) {
    Hook **lists = hooks ? hooks->lists[site.stack] : NULL;
    return lists ? lists[site.layer * N_POINTS + site.point] : NULL;
}
