#include "api/request/model_choice.h"

#include <stdlib.h>

const Field MODEL_CHOICE_FIELDS[] = {
    FIELD_MODEL_NAME(offsetof(ModelChoice, name)),
    {"config", FIELD_OBJECT, offsetof(ModelChoice, config),
     "Builds a seeded model for this request, instead of `model`.", .fields = TORCH_FIELDS},
    {"weights", FIELD_TENSORS, offsetof(ModelChoice, weights),
     "Replaces parameters of the `config`, by their names in PyTorch's nn.Transformer."},
    {"num_hashes", FIELD_MISTAKE, 0,
     "belongs in the model's config.json. In a `config` it is called `hashes`."},
    {0},
};

const char *const SIDE_NAMES[] = {"source", "target", NULL};

static Text label_of(const void *context, Arena *arena, int32_t id) {
    const Model *model = context;
    const Tokenizer *tokenizer = model_tokenizer_of(model, arch_last_stack(&model->arch));
    return model->labels ? text_of(model->labels[id]) : tokenizer_piece(arena, tokenizer, id);
}

const Model *model_choose_loaded(Call *call, const char *name) {
    const Served *served = service_find(call->service, name, &call->run->error);
    if (!served)
        return NULL;
    call->info->model = served->name;
    call->run->batcher = served->batcher;
    call->run->prefixes = call->service->prefixes;
    document_put(call->document, "model", json_string(served->name));
    if (served->model->is_quantized)
        document_put(call->document, "precision", json_string("int8"));
    if (served->model->labels || served->model->tokenizer) {
        call->document->label = label_of;
        call->document->label_context = served->model;
    }
    return served->model;
}

static bool check_size(Call *call, const Arch *arch) {
    size_t count = params_count(arch), limit = call->service->limits.max_parameters;
    if (count > limit)
        return error_set(&call->run->error, ERROR_LIMIT, "too_many_parameters", "config",
                         "This config has %zu parameters, and the limit is %zu (--max-parameters). "
                         "Lower `d_model`, `layers` or `vocab_size`.",
                         count, limit);
    return run_expect_memory(call->run, size_mul(count, sizeof(float)));
}

const Model *model_choose(Call *call, ModelChoice *choice) {
    Run *run = call->run;
    if (!call_has(call, "config")) {
        if (!call_has(call, "weights"))
            return model_choose_loaded(call, choice->name);
        field_error(run, PATH("weights"), "conflicting_fields",
                    "replaces parameters of a `config`, and there is none. Add one; {} is `tiny`.");
        return NULL;
    }
    if (choice->name)
        field_error(run, PATH("config"), "conflicting_fields",
                    "builds a model, and `model` names another. Give only one.");
    Model *model = ARENA_NEW(&run->kept, Model, 1);
    if (!model || !torch_resolve(&choice->config, &model->arch, &run->kept, &run->error) ||
        !check_size(call, &model->arch))
        return NULL;
    if (choice->config.dropout > 0)
        document_warn(call->document, "`config.dropout` has no effect outside training.");
    call->info->model = "config";
    document_put(call->document, "config", fields_write(TORCH_FIELDS, &choice->config));
    return model;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

bool model_choice_build(Call *call, const ModelChoice *choice, const Model *model, size_t n_later) {
    Run *run = call->run;
    if (!call_has(call, "config"))
        return run_expect_memory(run, n_later);
    if (!run_expect_memory(run, size_add(n_later, params_count(&model->arch) * sizeof(float))))
        return false;
    const NamedTensors *weights = &choice->weights;
    StoredTensor *tensors = ARENA_NEW(&run->kept, StoredTensor, weights->count);
    if (!tensors)
        return false;
    for (size_t i = 0; i < weights->count; i++)
        tensors[i] = (StoredTensor){.name = weights->names[i],
                                    .is_float = true,
                                    .dtype = DTYPE_F32,
                                    .shape = weights->tensors[i].shape,
                                    .data = weights->tensors[i].data};
    qsort(tensors, weights->count, sizeof *tensors, compare_names);
    /* A config's model belongs to this request alone. */
    return torch_build(run, &run->kept, (Model *)model, (uint32_t)choice->config.seed, tensors,
                       weights->count) &&
           run_expect_memory(run, n_later);
}

const Tokenizer *model_tokenizer(Call *call, const Model *model, size_t stack, const char *param) {
    if (stack >= arch_n_stacks(&model->arch))
        field_error(call->run, PATH("side"), "unsupported_field",
                    "is \"target\", which only an encoder-decoder has. Remove it.");
    if (!model->tokenizer)
        field_error(call->run, PATH(param), "no_tokenizer",
                    "needs a tokenizer, and %s has none. Work with token ids, or start the server "
                    "with a model that has one: --model google-bert/bert-base-uncased.",
                    model->family ? "this model" : "a `config`");
    return run_ok(call->run) ? model_tokenizer_of(model, stack) : NULL;
}
