#include "api/service.h"

#include <stdlib.h>
#include <time.h>
#include <utf8proc.h>

#include "api/request/json_pad.h"
#include "api/request/model_choice.h"
#include "core/chat/chat.h"
#include "core/tasks/generate/prefix_cache.h"

/* `tiny` is what an empty `config` describes. */
static bool build_tiny(Model *model, Error *error) {
    Run run;
    run_start(&run, NULL);
    TorchConfig config;
    fields_set_defaults(TORCH_FIELDS, &config);
    *model = (Model){.family = "torch", .memory = {.error = &run.error}};
    bool ok = torch_resolve(&config, &model->arch, &model->memory, &run.error) &&
              torch_build(&run, &model->memory, model, (uint32_t)config.seed, NULL, 0);
    model->memory.error = NULL;
    *error = run.error;
    run_finish(&run);
    return ok;
}

Service *service_create(const Limits *limits, Pool *pool, Budget *budget, Error *error) {
    json_pad_install();
    Service *service = malloc(sizeof *service);
    if (!service) {
        error_no_memory(error);
        return NULL;
    }
    *service = (Service){*limits, pool, budget, .created = time(NULL)};
    service->tiny = (Served){.model = &service->tiny_model, .name = "tiny"};
    service->models = &service->tiny;
    if (build_tiny(&service->tiny_model, error))
        return service;
    service_free(service);
    return NULL;
}

void service_free(Service *service) {
    if (!service)
        return;
    prefix_cache_free(service->prefixes);
    for (Served *served = service->models, *next; served; served = next) {
        next = served->next;
        if (served != &service->tiny) {
            batcher_free(served->batcher);
            folder_unload((Model *)served->model);
            free(served);
        }
    }
    arena_free(&service->tiny_model.memory);
    free(service);
}

static bool check_name(const Service *service, const char *name, Error *error) {
    const uint8_t *bytes = (const uint8_t *)name;
    if (!*name || utf8proc_decompose(bytes, 0, NULL, 0, UTF8PROC_NULLTERM) < 0)
        return error_invalid(
            error, "invalid_name", NULL,
            "A model's name must be UTF-8 text. Give one with --model NAME=SOURCE.");
    if (service_find(service, name, &(Error){0}))
        return error_invalid(error, "invalid_name", NULL,
                             "There is already a model named \"%s\". Give this one another name "
                             "with --model NAME=SOURCE.",
                             name);
    return true;
}

static size_t weight_bytes(const Model *model) {
    return model->n_parameters * dtype_size(model->is_quantized ? DTYPE_INT8 : model->dtype);
}

/* Smaller weights stay in the processor's caches, where each request does best on a core alone. */
#define LEAST_BATCHED_BYTES (4 * MIB)
/* Of a few cores. Only how long requests wait for each other depends on it. */
#define MEMORY_BYTES_PER_SECOND 10e9

static bool start_batcher(Served *served, Error *error) {
    size_t n_bytes = weight_bytes(served->model);
    if (n_bytes < LEAST_BATCHED_BYTES || kernels.rounds_by_batch)
        return true;
    served->batcher = batcher_create((double)n_bytes / MEMORY_BYTES_PER_SECOND, error);
    return served->batcher != NULL;
}

/* Takes the model, which is NULL if it could not be loaded. A NULL `next` puts it last. */
static bool add(Service *service, const char *name, Model *model, Served *next, Error *error) {
    size_t name_size = strlen(name) + 1;
    Served *served = model ? malloc(sizeof *served + name_size) : NULL;
    if (!served) {
        folder_unload(model);
        return error_no_memory(error);
    }
    *served = (Served){next, model, memcpy(served + 1, name, name_size)};
    Served **link = &service->models;
    while (*link && *link != next)
        link = &(*link)->next;
    *link = served;
    return start_batcher(served, error);
}

static bool replace_chat(Model *model, Text source, Error *error) {
    chat_free(model->chat);
    return (model->chat = chat_parse(source, "--chat-template", error));
}

bool service_load(Service *service, const char *name, const char *folder, Error *error) {
    return service_load_on_base(service, name, folder, NULL, error);
}

bool service_load_on_base(Service *service, const char *name, const char *folder, const char *base,
                          Error *error) {
    if (!check_name(service, name, error))
        return false;
    Model *model = service->quantizes ? folder_load_int8(folder, base, service->pool, error)
                                      : folder_load(folder, base, service->pool, error);
    if (model && model->tokenizer && service->chat_template.data &&
        !replace_chat(model, service->chat_template, error)) {
        folder_unload(model);
        return false;
    }
    return add(service, name, model, &service->tiny, error);
}

bool service_add_built_in(Service *service, const char *name, const EmbeddedFolder *folder,
                          Error *error) {
    return service_find(service, name, &(Error){0}) ||
           add(service, name, folder_load_embedded(folder, error), NULL, error);
}

bool service_cache_prefixes(Service *service, size_t n_bytes, Error *error) {
    if (n_bytes == 0 || kernels.rounds_by_batch) /* a hit would change the result */
        return true;
    service->prefixes = prefix_cache_create(n_bytes, service->budget, error);
    return service->prefixes != NULL;
}

size_t service_prefix_bytes(const Service *service) {
    return prefix_cache_size(service->prefixes);
}

size_t service_weight_bytes(const Service *service) {
    size_t total = 0;
    for (const Served *served = service->models; served; served = served->next)
        total += weight_bytes(served->model);
    return total;
}

BatchCounts service_batch_counts(const Service *service) {
    BatchCounts total = {0};
    for (const Served *served = service->models; served; served = served->next) {
        BatchCounts own = served->batcher ? batcher_counts(served->batcher) : (BatchCounts){0};
        total = (BatchCounts){total.n_passes + own.n_passes, total.n_batches + own.n_batches};
    }
    return total;
}

const Served *service_find(const Service *service, const char *name, Error *error) {
    for (const Served *served = service->models; served; served = served->next)
        if (!name || strcmp(served->name, name) == 0)
            return served;
    WordList names = {0};
    for (const Served *served = service->models; served; served = served->next)
        word_list_add(&names, served->name);
    error_record(error, ERROR_NOT_FOUND, "model_not_found", "model",
                 "No model is named \"%.100s\". This server has: %s. A model is added when the "
                 "server starts, with --model.",
                 name, names.text);
    return NULL;
}
