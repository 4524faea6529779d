/*
 * From the names that a request gives, such as `layers.*.attn.q`, to the sites of a pass. Every
 * site of the model is listed once with its name, and each pattern is matched against that list.
 */
#pragma once

#include "api/request/call.h"
#include "core/tasks/edit.h"

/* Every site of an architecture, with its name, in run->scratch. */
typedef struct {
    const Arch *arch;
    Site *sites;
    SiteName *names;
    size_t count;
} Catalogue;

Catalogue activations_list(Run *run, const Arch *arch);

/* Marks in is_chosen [all->count] the sites that a pattern names. Returns how many; none is an
 * error unless `layers`, which may be NULL, left them out. */
size_t activations_match(Run *run, const FieldPath *path, const Catalogue *all, const char *pattern,
                         const Indices *layers, bool *is_chosen);

/*
 * The sites that the names in the field `param` match, in the pass's order. `*` keeps to each
 * stack's chosen layers.
 */
bool activations_find(Call *call, const char *param, const Arch *arch, Texts names,
                      const Indices layers[2], const Site **sites, size_t *n_sites);
