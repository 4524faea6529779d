#include "server/models.h"

#include <stdio.h>

#include "api/service.h"
#include "core/chat/chat.h"
#include "server/assets.h"
#include "server/cli/signals.h"
#include "server/hub/hub.h"

typedef struct {
    const char *name, *folder;
    const char *base; /* the folder of the model that an adapter is for, or NULL */
} ModelSource;

typedef struct {
    ModelSource items[STRING_LIST_CAPACITY];
    size_t count;
    Text chat_template; /* `data` is NULL without --chat-template */
} ModelSources;

/* Leaves `base` empty unless the folder holds only an adapter. */
static bool resolve_base(const char *folder, Path *base, Error *error) {
    Path source;
    *base->text = '\0';
    if (!folder_find_base(folder, &source, error))
        return false;
    if (!*source.text || hub_resolve(source.text, base, error))
        return true;
    error_add_context(error, "%s holds an adapter, whose `base_model_name_or_path` is needed",
                      folder);
    return false;
}

static bool resolve(ModelSource *found, const char *value, Arena *arena, Error *error) {
    /* A folder's own name may hold the sign, as in runs/lr=0.1. */
    const char *equals = file_exists(value) ? NULL : strchr(value, '=');
    const char *source = equals ? equals + 1 : value;
    if (equals == value || !*source)
        return usage_error(error,
                           "--model: \"%s\" has nothing on one side of its =. Give SOURCE or "
                           "NAME=SOURCE.",
                           value);
    Path folder, base;
    if (!hub_resolve(source, &folder, error) || !resolve_base(folder.text, &base, error))
        return false;
    found->base = *base.text ? arena_copy(arena, base.text, strlen(base.text)) : NULL;
    found->name = arena_copy(arena, value, equals ? (size_t)(equals - value) : strlen(value));
    found->folder = arena_copy(arena, folder.text, strlen(folder.text));
    return found->folder || error_no_memory(error);
}

static bool check_chat_template(Text source, Error *error) {
    if (strstr(source.data, "\"chat_template\":"))
        return error_invalid(
            error, "template_error", NULL,
            "it is JSON. Save the text of its `chat_template` in a file of its own.");
    Chat *chat = chat_parse(source, "--chat-template", error);
    bool ok = chat && (chat_mentions(&chat->usual, "messages") ||
                       error_invalid(error, "template_error", NULL,
                                     "it never reads `messages`. Give a Jinja chat template."));
    chat_free(chat);
    return ok;
}

/* It is tried at once, so that a mistake in it does not wait for a download. */
static bool read_chat_template(const char *path, Text *source, Arena *arena, Error *error) {
    *source = path ? file_read(path, arena) : (Text){0};
    if (!path || (source->data && check_chat_template(*source, error)))
        return true;
    error_add_context(error, source->data ? "--chat-template %s" : "--chat-template", path);
    return false;
}

static void warn_of_fault(const char *model, const ChatTemplate *template) {
    if (template->name && !template->tree)
        fprintf(stderr,
                "attnd: warning: %s: its chat template (%s) cannot be used: %s Give another with "
                "--chat-template.\n",
                model, template->name, template->fault.message);
}

/* Finds each [NAME=]SOURCE's folder. The texts live in the arena. */
static bool resolve_all(ModelSources *sources, const Options *options, Arena *arena, Error *error) {
    const StringList *values = &options->models;
    if (!read_chat_template(options->chat_template, &sources->chat_template, arena, error))
        return false;
    for (sources->count = 0; sources->count < values->count; sources->count++)
        if (!resolve(&sources->items[sources->count], values->items[sources->count], arena, error))
            return false;
    return true;
}

/* Those, and then the built-in `dates`. */
static bool load_all(const ModelSources *sources, const Options *options, Service *service,
                     Error *error) {
    service->serve_weights = options->serves_weights;
    service->quantizes = options->quantize == QUANTIZE_INT8;
    if (service->quantizes && sources->count == 0)
        fputs("attnd: warning: --quantize has no effect without --model.\n", stderr);
    service->chat_template = sources->chat_template;
    if (sources->chat_template.data && sources->count == 0)
        fputs("attnd: warning: --chat-template has no effect without --model.\n", stderr);
    if (kernels.rounds_by_batch && options->prefix_cache && options->prefix_cache != OPTION_AUTO)
        fprintf(stderr, "attnd: warning: --prefix-cache has no effect with the %s kernels.\n",
                kernels.name);
    for (size_t i = 0; i < sources->count; i++) {
        const ModelSource *source = &sources->items[i];
        if (!service_load_on_base(service, source->name, source->folder, source->base, error))
            return false;
        const Model *model = service_find(service, source->name, error)->model;
        for (size_t j = 0; j < model->n_warnings; j++)
            fprintf(stderr, "attnd: warning: %s: %s\n", source->name, model->warnings[j]);
        if (model->chat) {
            warn_of_fault(source->name, &model->chat->usual);
            warn_of_fault(source->name, &model->chat->tool_use);
        }
    }
    return service_add_built_in(service, "dates", &ASSET_DATES, error);
}

bool models_open(Models *models, Options *options, const Machine *machine, Error *error) {
    /* The budget has no limit until the models' size is known. */
    *models = (Models){.budget = {.limit = SIZE_MAX, .is_shared = true}};
    Arena arena = {.error = error};
    ModelSources sources;
    bool ok = resolve_all(&sources, options, &arena, error) &&
              (models->pool = pool_create(options->threads, error)) &&
              (models->service =
                   service_create(&options->limits, models->pool, &models->budget, error)) &&
              load_all(&sources, options, models->service, error);
    if (ok) {
        models->heap = heap_settle();
        size_t n_taken = size_max(heap_resident(), service_weight_bytes(models->service));
        models->budget.limit = options->memory_budget =
            sizing_memory_budget(options, machine, n_taken);
        options->prefix_cache = sizing_prefix_cache(options);
        ok = service_cache_prefixes(models->service, options->prefix_cache, error);
    }
    arena_free(&arena);
    return ok;
}

void models_close(Models *models) {
    service_free(models->service);
    pool_free(models->pool);
}

bool command_pull(const Options *options, Error *error) {
    Path folder, base;
    signals_abort();
    if (!hub_pull(options->operands[0], &folder, error) || !resolve_base(folder.text, &base, error))
        return false;
    puts(folder.text);
    return true;
}
