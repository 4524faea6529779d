#include "core/model/arch.h"

#include <math.h>

#include "core/model/adaptive.h"
#include "core/model/pass.h"

const char *const ARCH_KIND_NAMES[] = {"encoder", "decoder", "encoder-decoder", NULL};
const char *const ARCH_ATTENTION_NAMES[] = {"full", "local", "lsh", NULL};
const char *const ARCH_NORM_PLACE_NAMES[] = {"post", "pre", NULL};

#define POSITION_CHOICES "sinusoidal", "learned", "none", "axial", "xl"
const char *const ARCH_POSITION_CHOICES[] = {POSITION_CHOICES, NULL};
const char *const ARCH_POSITION_NAMES[] = {POSITION_CHOICES, "rotary", NULL};

#define ACTIVATION_CHOICES "relu", "gelu", "gelu_tanh"
const char *const ARCH_ACTIVATION_CHOICES[] = {ACTIVATION_CHOICES, NULL};
const Activation ARCH_CHOSEN_ACTIVATIONS[] = {ACTIVATION_RELU, ACTIVATION_GELU,
                                              ACTIVATION_GELU_TANH};
const char *const ARCH_ACTIVATION_NAMES[] = {"none", ACTIVATION_CHOICES, "silu", "tanh", NULL};

bool arch_create_layers(Arch *arch, LayerSpec like, Arena *arena) {
    size_t n = arch->n_layers[0] + arch->n_layers[1];
    arch->layers = arena_alloc(arena, n, sizeof like);
    for (size_t i = 0; arch->layers && i < n; i++)
        arch->layers[i] = like;
    return arch->layers != NULL;
}

static bool resolve_layer(const Arch *arch, LayerSpec *layer, Error *error) {
    if (layer->d_head == 0 && arch->d_model % layer->n_heads != 0)
        return error_invalid(error, "invalid_config", NULL,
                             "A width of %zu cannot be split among %zu heads. Choose a number of "
                             "heads that divides it.",
                             arch->d_model, layer->n_heads);
    if (layer->d_head == 0)
        layer->d_head = arch->d_model / layer->n_heads;
    if (layer->n_key_heads == 0)
        layer->n_key_heads = layer->n_heads;
    if (layer->scale == 0)
        layer->scale = 1 / sqrt((double)layer->d_head);
    if (layer->n_heads % layer->n_key_heads != 0)
        return error_invalid(error, "invalid_config", NULL, "%s cannot share %zu key heads evenly.",
                             counted(layer->n_heads, "query head").text, layer->n_key_heads);
    return true;
}

static bool check_positions(const Arch *arch, Error *error) {
    Buckets buckets = arch->positions.buckets;
    if (buckets.n_buckets &&
        (buckets.n_buckets < 4 || buckets.max_distance <= buckets.n_buckets / 2))
        return error_invalid(
            error, "invalid_config", NULL,
            "A relative bias needs at least 4 buckets and a longest distance above "
            "half their number, not %zu and %zu.",
            buckets.n_buckets, buckets.max_distance);
    const size_t *widths = arch->positions.grid.widths;
    if (arch->positions.kind == POSITIONS_AXIAL && widths[0] + widths[1] != arch->d_model)
        return error_invalid(error, "invalid_config", NULL,
                             "Axial positions are %zu and %zu wide, but must add up to the model's "
                             "width of %zu.",
                             widths[0], widths[1], arch->d_model);
    if (arch->positions.follow_pad_id &&
        (arch->ids.pad == NO_ID || (size_t)arch->ids.pad + 1 >= arch->positions.n_positions))
        return error_invalid(error, "invalid_config", NULL,
                             "Positions count from `pad_token_id`, which must be set and leave "
                             "room among the %s.",
                             counted(arch->positions.n_positions, "position").text);
    return true;
}

bool arch_resolve(Arch *arch, Error *error) {
    size_t n_ids = arch_vocab_size(arch, arch_last_stack(arch));
    bool has_start = arch->ids.start != NO_ID && (size_t)arch->ids.start < n_ids;
    if (arch->kind == ARCH_ENCODER_DECODER && !has_start)
        return error_invalid(error, "invalid_config", NULL,
                             "The decoder needs a start token, with an id from 0 to %zu.",
                             n_ids - 1);
    if (!has_start)
        arch->ids.start = NO_ID;
    if (arch->d_embed == 0 || arch->d_embed == arch->d_model) {
        arch->d_embed = arch->d_model;
        arch->projection = PROJECT_NOTHING;
    }
    for (size_t i = 0; i < arch->n_layers[0] + arch->n_layers[1]; i++)
        if (!resolve_layer(arch, &arch->layers[i], error))
            return false;
    return check_positions(arch, error) && adaptive_check(arch, error);
}

size_t arch_d_positions(const Arch *arch) {
    return arch->projection == PROJECT_SUM ? arch->d_embed : arch->d_model;
}

size_t arch_d_streams(const Arch *arch) {
    return (arch->residual ? arch->residual->n_streams : 1) * arch->d_model;
}

size_t arch_d_output(const Arch *arch) {
    return arch->projection == PROJECT_TOKENS ? arch->d_embed : arch_d_streams(arch);
}

bool arch_has_attention(const Arch *arch, AttentionKind kind) {
    for (size_t i = 0; i < arch->n_layers[0] + arch->n_layers[1]; i++)
        if (arch->layers[i].attention == kind)
            return true;
    return false;
}

size_t arch_max_tokens(const Arch *arch) {
    size_t n = arch->positions.n_positions;
    if (n == 0)
        return SIZE_MAX;
    return arch->positions.follow_pad_id ? n - (size_t)arch->ids.pad - 1 : n;
}
