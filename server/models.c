#include "server/models.h"

#include <stdio.h>

#include "server/assets.h"
#include "server/cli/signals.h"
#include "server/hub/hub.h"

static bool resolve(ModelSource *found, const char *value, Arena *arena, Error *error) {
    /* A folder's own name may hold the sign, as in runs/lr=0.1. */
    const char *equals = file_exists(value) ? NULL : strchr(value, '=');
    const char *source = equals ? equals + 1 : value;
    if (equals == value || !*source)
        return usage_error(error,
                           "--model: \"%s\" has nothing on one side of its =. Give SOURCE or "
                           "NAME=SOURCE.",
                           value);
    Path folder;
    if (!hub_resolve(source, &folder, error))
        return false;
    found->name = arena_copy(arena, value, equals ? (size_t)(equals - value) : strlen(value));
    found->folder = arena_copy(arena, folder.text, strlen(folder.text));
    return found->folder || error_no_memory(error);
}

bool models_resolve(ModelSources *sources, const StringList *values, Arena *arena, Error *error) {
    for (sources->count = 0; sources->count < values->count; sources->count++)
        if (!resolve(&sources->items[sources->count], values->items[sources->count], arena, error))
            return false;
    return true;
}

bool models_load(const ModelSources *sources, Service *service, Error *error) {
    for (size_t i = 0; i < sources->count; i++)
        if (!service_load(service, sources->items[i].name, sources->items[i].folder, error))
            return false;
    return service_add_built_in(service, "dates", &ASSET_DATES, error);
}

bool command_pull(const Options *options, Error *error) {
    Path folder;
    signals_abort();
    if (!hub_pull(options->operand, &folder, error))
        return false;
    puts(folder.text);
    return true;
}
