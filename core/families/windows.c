/*
 * Which layers have a sliding window. transformers 5 lists that in `layer_types`; in older files it
 * follows from a pattern that each family has.
 */
#include "core/families/family.h"
#include "core/io/json_value.h"

static bool is_named(const json_t *value, const char *name) {
    return json_is_string(value) && strcmp(json_string_value(value), name) == 0;
}

bool family_read_window_list(const Draft *draft, const char *key, const json_t *types,
                             const char *full, const char *sliding) {
    const Arch *arch = &draft->arch;
    bool ok = json_array_size(types) == arch->n_layers[0];
    for (size_t i = 0; ok && i < arch->n_layers[0]; i++) {
        const json_t *type = json_array_get(types, i);
        ok = is_named(type, full) || (is_named(type, sliding) && draft->windows.length > 0);
        arch->layers[i].window = is_named(type, sliding) ? draft->windows.length : 0;
    }
    return ok || error_invalid(draft->error, "unsupported_setting", NULL,
                               "`%s` must list %s, each \"%s\" or, if a window is set and in use, "
                               "\"%s\". Correct it.",
                               key, counted(arch->n_layers[0], "layer").text, full, sliding);
}

bool family_read_windows(Draft *draft) {
    Arch *arch = &draft->arch;
    Windows windows = draft->windows;
    for (size_t i = windows.first; i < arch->n_layers[0]; i++)
        if (windows.period == 0 || (i + windows.shift) % windows.period != 0)
            arch->layers[i].window = windows.length;
    const json_t *types = json_value_member(draft->config, "layer_types");
    if (types && !family_read_window_list(draft, "layer_types", types, "full_attention",
                                          "sliding_attention"))
        return false;
    for (size_t i = 0; i < arch->n_layers[0]; i++)
        if (arch->layers[i].window && arch->positions.rotaries[ROTARY_LOCAL].width)
            arch->layers[i].rotary = ROTARY_LOCAL;
    return true;
}
