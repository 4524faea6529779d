#include "api/model_choice.h"

#include <stdlib.h>

#define IN(member) offsetof(TorchConfig, member)

enum { LARGEST_SIZE = 1 << 24, MOST_LAYERS = 4096 };

const Field CONFIG_FIELDS[] = {
    {"preset", FIELD_CHOICE, IN(preset),
     "Starting values. `base` and `big` are those of the 2017 paper.",
     .choices = TORCH_PRESET_NAMES},
    {"architecture", FIELD_CHOICE, IN(architecture),
     "`tiny` is an encoder, the other presets encoder-decoders.", FIELD_UNSET,
     .choices = ARCH_KIND_NAMES},
    {"vocab_size", FIELD_INTEGER, IN(vocab_size), "10 in `tiny`.", FIELD_UNSET, 1, LARGEST_SIZE},
    {"target_vocab_size", FIELD_INTEGER, IN(target_vocab_size),
     "Gives the decoder its own table. Without it both stacks share one.", FIELD_UNSET, 1,
     LARGEST_SIZE},
    {"d_model", FIELD_INTEGER, IN(d_model), "The model's width; 8 in `tiny`.", FIELD_UNSET, 1,
     LARGEST_SIZE},
    {"heads", FIELD_INTEGER, IN(heads), "Must divide `d_model`; 2 in `tiny`.", FIELD_UNSET, 1,
     LARGEST_SIZE},
    {"layers", FIELD_INTEGER, IN(layers), "1 in `tiny`.", FIELD_UNSET, 1, MOST_LAYERS},
    {"decoder_layers", FIELD_INTEGER, IN(decoder_layers),
     "Of an encoder-decoder's second stack; as `layers` unless given.", FIELD_UNSET, 1,
     MOST_LAYERS},
    {"d_ff", FIELD_INTEGER, IN(d_ff),
     "The feed-forward's width; `d_model` times 2 in `tiny`, times 4 in the others.", FIELD_UNSET,
     1, 4.0 * LARGEST_SIZE},
    {"norm", FIELD_CHOICE, IN(norm), "LayerNorm after each sublayer, or before it.",
     .choices = TORCH_NORM_NAMES},
    {"final_norm", FIELD_TRISTATE, IN(final_norm),
     "A LayerNorm after each stack; on if `norm` is `pre`."},
    {"norm_eps", FIELD_NUMBER, IN(norm_eps), "Added to the variance.", 1e-5, 0, 1e30},
    {"activation", FIELD_CHOICE, IN(activation), "Of the feed-forward.",
     .choices = TORCH_ACTIVATION_NAMES},
    {"positions", FIELD_CHOICE, IN(positions), "What is added to the embeddings.",
     .choices = TORCH_POSITION_NAMES},
    {"max_positions", FIELD_INTEGER, IN(max_positions),
     "Rows of the learned table, which both stacks share; 512 unless given.", FIELD_UNSET, 1,
     LARGEST_SIZE},
    {"attention", FIELD_CHOICE, IN(attention), "The attention mechanism.",
     .choices = TORCH_ATTENTION_NAMES},
    {"scale_embeddings", FIELD_TRISTATE, IN(scale_embeddings),
     "Multiplies embeddings by the square root of `d_model`; off in `tiny`."},
    {"tie_embeddings", FIELD_TRISTATE, IN(tie_embeddings),
     "The head is the (target) embedding table, with no bias; off in `tiny`."},
    {"bos_id", FIELD_INTEGER, IN(bos_id), "The token that a decoder starts from.", 1, 0,
     LARGEST_SIZE},
    {"eos_id", FIELD_INTEGER, IN(eos_id), "The token that ends generation.", FIELD_UNSET, 0,
     LARGEST_SIZE},
    {"pad_id", FIELD_INTEGER, IN(pad_id), "A label that the loss leaves out.", FIELD_UNSET, 0,
     LARGEST_SIZE},
    {"dropout", FIELD_NUMBER, IN(dropout), "Applies in training only.", 0, 0, 1},
    {"seed", FIELD_INTEGER, IN(seed),
     "The parameters are those that PyTorch draws after torch.manual_seed(seed).", 42, 0,
     0x1p53 - 1},
    {0},
};

const Field MODEL_CHOICE_FIELDS[] = {
    FIELD_MODEL_NAME(offsetof(ModelChoice, name)),
    {"config", FIELD_OBJECT, offsetof(ModelChoice, config),
     "Builds a seeded model for this request, instead of `model`.", .fields = CONFIG_FIELDS},
    {"weights", FIELD_TENSORS, offsetof(ModelChoice, weights),
     "Replaces parameters of the `config`, by their names in PyTorch's nn.Transformer."},
    {0},
};

static Text label_of(const void *context, Arena *arena, int32_t id) {
    const Model *model = context;
    return model->labels ? text_of(model->labels[id])
                         : tokenizer_piece(arena, model->tokenizer, id);
}

const Model *model_choose_loaded(Call *call, const char *name) {
    const Served *served = service_find(call->service, name, &call->run->error);
    if (!served)
        return NULL;
    call->info->model = served->name;
    document_put(call->document, "model", json_string(served->name));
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
        place_record(
            run, PLACE(NULL, "weights"), "conflicting_fields",
            "replaces parameters of a `config`, and there is none. Add one; {} is `tiny`.");
        return NULL;
    }
    if (choice->name)
        place_record(run, PLACE(NULL, "config"), "conflicting_fields",
                     "builds a model, and `model` names another. Give only one.");
    Model *model = ARENA_NEW(&run->kept, Model, 1);
    if (!model || !torch_resolve(&choice->config, &model->arch, &run->error) ||
        !check_size(call, &model->arch))
        return NULL;
    call->info->model = "config";
    document_put(call->document, "config", fields_write(CONFIG_FIELDS, &choice->config));
    return model;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

bool model_choice_build(Call *call, const ModelChoice *choice, const Model *model) {
    Run *run = call->run;
    if (!call_has(call, "config"))
        return run_ok(run);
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
                       weights->count);
}

const Tokenizer *model_tokenizer(Call *call, const Model *model, const char *param) {
    if (!model->tokenizer)
        place_record(call->run, PLACE(NULL, param), "no_tokenizer",
                     "needs a tokenizer, and %s has none. Work with token ids, or start the server "
                     "with a model that has one: --model google-bert/bert-base-uncased.",
                     model->family ? "this model" : "a `config`");
    return model->tokenizer;
}
