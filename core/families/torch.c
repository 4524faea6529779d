#include "core/families/torch.h"

const char *const TORCH_PRESET_NAMES[] = {"tiny", "base", "big", NULL};
const char *const TORCH_NORM_NAMES[] = {"post", "pre", NULL};
const char *const TORCH_ACTIVATION_NAMES[] = {"relu", "gelu", "gelu_tanh", NULL};
const char *const TORCH_POSITION_NAMES[] = {"sinusoidal", "learned", "none", NULL};
const char *const TORCH_ATTENTION_NAMES[] = {"full", NULL};

/* `base` and `big` are those of "Attention Is All You Need". */
static const struct {
    ArchKind kind;
    int64_t vocab_size, d_model, heads, layers, ff_ratio;
    bool scales_and_ties;
} PRESETS[] = {
    {ARCH_ENCODER, 10, 8, 2, 1, 2, false},
    {ARCH_ENCODER_DECODER, 37000, 512, 8, 6, 4, true},
    {ARCH_ENCODER_DECODER, 37000, 1024, 16, 6, 4, true},
};

const TensorRow TORCH_TENSORS[] = {
    {ROLE_EMBEDDING, "embedding.weight", ONLY_FIRST_STACK},
    {ROLE_EMBEDDING, "target_embedding.weight", ONLY_SECOND_STACK},
    {ROLE_POSITIONS, "positions.weight", ONLY_FIRST_STACK},
    {ROLE_Q, "@.layers.#.self_attn.in_proj_*", STORED_THIRD},
    {ROLE_K, "@.layers.#.self_attn.in_proj_*", STORED_THIRD},
    {ROLE_V, "@.layers.#.self_attn.in_proj_*", STORED_THIRD},
    {ROLE_OUT, "@.layers.#.self_attn.out_proj.*"},
    {ROLE_ATTENTION_NORM, "@.layers.#.norm1.*"},
    {ROLE_CROSS_Q, "@.layers.#.multihead_attn.in_proj_*", STORED_THIRD},
    {ROLE_CROSS_K, "@.layers.#.multihead_attn.in_proj_*", STORED_THIRD},
    {ROLE_CROSS_V, "@.layers.#.multihead_attn.in_proj_*", STORED_THIRD},
    {ROLE_CROSS_OUT, "@.layers.#.multihead_attn.out_proj.*"},
    {ROLE_CROSS_NORM, "@.layers.#.norm2.*"},
    {ROLE_UP, "@.layers.#.linear1.*"},
    {ROLE_DOWN, "@.layers.#.linear2.*"},
    {ROLE_FFN_NORM, "@.layers.#.norm2.*", ONLY_FIRST_STACK},
    {ROLE_FFN_NORM, "@.layers.#.norm3.*", ONLY_SECOND_STACK},
    {ROLE_FINAL_NORM, "@.norm.*"},
    {ROLE_HEAD, "head.*"},
    {0},
};

Activation torch_activation(int choice) {
    static const Activation activations[] = {ACTIVATION_RELU, ACTIVATION_GELU,
                                             ACTIVATION_GELU_TANH};
    return activations[choice];
}

#define DEFAULT_TO(field, value) ((field) = (field) < 0 ? (value) : (field))

static void apply_preset(TorchConfig *c) {
    DEFAULT_TO(c->architecture, (int)PRESETS[c->preset].kind);
    DEFAULT_TO(c->vocab_size, PRESETS[c->preset].vocab_size);
    DEFAULT_TO(c->d_model, PRESETS[c->preset].d_model);
    DEFAULT_TO(c->heads, PRESETS[c->preset].heads);
    DEFAULT_TO(c->layers, PRESETS[c->preset].layers);
    DEFAULT_TO(c->d_ff, PRESETS[c->preset].ff_ratio * c->d_model);
    DEFAULT_TO(c->scale_embeddings, PRESETS[c->preset].scales_and_ties);
    DEFAULT_TO(c->tie_embeddings, PRESETS[c->preset].scales_and_ties);
    DEFAULT_TO(c->final_norm, c->norm == NORM_BEFORE);
    if (c->architecture == ARCH_ENCODER_DECODER)
        DEFAULT_TO(c->decoder_layers, c->layers);
    if (c->positions == POSITIONS_LEARNED)
        DEFAULT_TO(c->max_positions, 512);
}

static int64_t n_output_ids(const TorchConfig *c) {
    return c->target_vocab_size >= 0 ? c->target_vocab_size : c->vocab_size;
}

static bool check_id(const char *param, int64_t id, int64_t n_ids, Error *error) {
    return id < n_ids || error_invalid(error, "out_of_range", param,
                                       "`%s` is %lld, but the vocabulary has ids 0 to %lld.", param,
                                       (long long)id, (long long)n_ids - 1);
}

static bool check(const TorchConfig *c, Error *error) {
    const char *second_stack = c->decoder_layers >= 0      ? "config.decoder_layers"
                               : c->target_vocab_size >= 0 ? "config.target_vocab_size"
                                                           : NULL;
    if (second_stack && c->architecture != ARCH_ENCODER_DECODER)
        return error_invalid(error, "invalid_config", second_stack,
                             "`%s` describes the second stack of an encoder-decoder, and this "
                             "model has one stack. Remove it, or set \"architecture\": "
                             "\"encoder-decoder\".",
                             second_stack);
    if (c->max_positions >= 0 && c->positions != POSITIONS_LEARNED)
        return error_invalid(error, "invalid_config", "config.max_positions",
                             "`config.max_positions` is the size of a learned table. Remove it, or "
                             "set \"positions\": \"learned\".");
    if (c->d_model % c->heads != 0)
        return error_invalid(
            error, "invalid_config", "config.heads",
            "A `d_model` of %lld cannot be split among %lld heads. Choose a number "
            "of heads that divides it.",
            (long long)c->d_model, (long long)c->heads);
    int64_t n_ids = n_output_ids(c);
    return (c->architecture == ARCH_ENCODER ||
            check_id("config.bos_id", c->bos_id, n_ids, error)) &&
           check_id("config.eos_id", c->eos_id, n_ids, error) &&
           check_id("config.pad_id", c->pad_id, n_ids, error);
}

static size_t or_zero(int64_t size) {
    return size < 0 ? 0 : (size_t)size;
}

bool torch_resolve(TorchConfig *config, Arch *arch, Error *error) {
    apply_preset(config);
    *arch = (Arch){
        .kind = (ArchKind)config->architecture,
        .vocab_size = (size_t)config->vocab_size,
        .target_vocab_size = or_zero(config->target_vocab_size),
        .d_model = (size_t)config->d_model,
        .d_ff = (size_t)config->d_ff,
        .n_heads = (size_t)config->heads,
        .n_layers = {(size_t)config->layers, or_zero(config->decoder_layers)},
        .activation = torch_activation(config->activation),
        .has_attention_bias = true,
        .has_ffn_bias = true,
        .scales_scores = true,
        .scales_embeddings = config->scale_embeddings,
        .norm = {NORM_LAYER, (NormPlace)config->norm, config->norm_eps,
                 .is_final = config->final_norm},
        .positions = {(PositionKind)config->positions, or_zero(config->max_positions),
                      .is_shared = true, .sinusoid = {.base = 10000}},
        .head = {HEAD_VOCABULARY, (size_t)n_output_ids(config), .has_bias = !config->tie_embeddings,
                 .is_tied = config->tie_embeddings},
        .ids = {(int32_t)config->bos_id, (int32_t)config->eos_id, (int32_t)config->pad_id},
        .ignores_pad_labels = true,
    };
    return check(config, error) && arch_resolve(arch, error);
}

bool torch_build(Run *run, Arena *arena, Model *model, uint32_t seed, const StoredTensor *tensors,
                 size_t n_tensors) {
    WeightSource source = {tensors, n_tensors, .tables = {TORCH_TENSORS}};
    return weights_seed(run, arena, model, seed, &source);
}
