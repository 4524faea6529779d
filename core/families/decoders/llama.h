/* What Llama's descendants have in common with it, as parts of their tables. */
#pragma once

#include "core/families/family.h"

#define LLAMA_ARCH .kind = ARCH_DECODER, .norm.kind = NORM_RMS, .norm.is_final = true

#define LLAMA_POSITIONS(length, base)                        \
    .positions = {POSITIONS_ROTARY, .n_positions = (length), \
                  .rotaries[ROTARY_GLOBAL].theta = (base)}

#define LLAMA_LAYER .rotary = ROTARY_GLOBAL, .activation = ACTIVATION_SILU, .is_gated = true

/* clang-format off */
#define LLAMA_KEYS                                                                            \
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},                                              \
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},                                          \
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},                                     \
    {"num_key_value_heads", KEY_SIZE, IN_LAYER(n_key_heads), .is_nullable = true},            \
    {"head_dim", KEY_SIZE, IN_LAYER(d_head)},                                                 \
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},                                    \
    {"rms_norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},                                          \
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},                    \
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},                                             \
    {"rope_theta", KEY_NUMBER, IN_ROTARY(GLOBAL, theta)},                                     \
    {"original_max_position_embeddings", KEY_SIZE, IN_ROTARY(GLOBAL, original_length)},       \
    {"rope_interleaved", KEY_FIXED, .only = "false"},                                         \
    {"is_causal", KEY_FIXED, .only = "true"}

/* For those that turn whole heads, which is all but Phi-3. */
#define WHOLE_ROTARY_KEY {"partial_rotary_factor", KEY_FIXED, .only = "1.0"}

#define ATTENTION_BIAS_KEYS                                 \
    {"attention_bias", KEY_BOOL, IN_LAYER(has_qkv_bias)},   \
    {"attention_bias", KEY_BOOL, IN_LAYER(has_out_bias)}

/* All but the layers' own norms, whose names mean other things in some families. */
#define LLAMA_PROJECTIONS                                  \
    {ROLE_EMBEDDING, "embed_tokens.weight"},               \
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},      \
    {ROLE_Q, "layers.#.self_attn.q_proj.*"},               \
    {ROLE_K, "layers.#.self_attn.k_proj.*"},               \
    {ROLE_V, "layers.#.self_attn.v_proj.*"},               \
    {ROLE_Q_NORM, "layers.#.self_attn.q_norm.*"},          \
    {ROLE_K_NORM, "layers.#.self_attn.k_norm.*"},          \
    {ROLE_OUT, "layers.#.self_attn.o_proj.*"},             \
    {ROLE_GATE, "layers.#.mlp.gate_proj.*"},               \
    {ROLE_UP, "layers.#.mlp.up_proj.*"},                   \
    {ROLE_DOWN, "layers.#.mlp.down_proj.*"},               \
    {ROLE_FINAL_NORM, "norm.*"}
/* clang-format on */

/* Those, and a norm before each sublayer. */
extern const TensorRow LLAMA_TENSORS[];
