/* Transformer-XL: relative positions, a memory that starts as zeros, adaptive embeddings. */
#include "core/families/family.h"
#include "core/variants/xl/xl.h"

static const KeyRow KEYS[] = {
    {"n_token", KEY_SIZE, IN_ARCH(vocab_size)},
    {"d_model", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"d_inner", KEY_SIZE, IN_LAYER(d_ff)},
    {"n_head", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"d_head", KEY_SIZE, IN_LAYER(d_head)},
    {"n_layer", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"layer_norm_epsilon", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"d_embed", KEY_SIZE, IN_ARCH(clusters.d_first)},
    {"div_val", KEY_SIZE, IN_ARCH(clusters.divisor)},
    {"attn_type", KEY_FIXED, .only = "0"},
    {"sample_softmax", KEY_FIXED, .only = "-1"},
    {0},
};

static const KeyRow SEGMENT_KEYS[] = {
    {"tgt_len", KEY_SIZE, offsetof(Xl, segments.length)},
    {"mem_len", KEY_COUNT, offsetof(Xl, segments.memory_length)},
    {"same_length", KEY_BOOL, offsetof(Xl, segments.slides)},
    {0},
};

/* Any one member of a tied group may be the stored one. */
static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "word_emb.emb_layers.#.weight"},
    {ROLE_EMBEDDING, "crit.out_layers.#.weight", ONLY_IF_TIED},
    {ROLE_CLUSTER_UP, "word_emb.emb_projs.#"},
    {ROLE_CLUSTER_UP, "crit.out_projs.#", ONLY_IF_SHARED},
    {ROLE_Q, "layers.#.dec_attn.qkv_net.*", STORED_FUSED},
    {ROLE_K, "layers.#.dec_attn.qkv_net.*", STORED_FUSED},
    {ROLE_V, "layers.#.dec_attn.qkv_net.*", STORED_FUSED},
    {ROLE_OUT, "layers.#.dec_attn.o_net.*"},
    {ROLE_ATTENTION_NORM, "layers.#.dec_attn.layer_norm.*"},
    {ROLE_DISTANCE, "layers.#.dec_attn.r_net.*"},
    {ROLE_CONTENT_BIAS, "layers.#.dec_attn.r_w_bias", STORED_BY_HEAD},
    {ROLE_CONTENT_BIAS, "r_w_bias", STORED_BY_HEAD | ONLY_IF_SHARED},
    {ROLE_CONTENT_BIAS, "layers.0.dec_attn.r_w_bias", STORED_BY_HEAD | ONLY_IF_SHARED},
    {ROLE_DISTANCE_BIAS, "layers.#.dec_attn.r_r_bias", STORED_BY_HEAD},
    {ROLE_DISTANCE_BIAS, "r_r_bias", STORED_BY_HEAD | ONLY_IF_SHARED},
    {ROLE_DISTANCE_BIAS, "layers.0.dec_attn.r_r_bias", STORED_BY_HEAD | ONLY_IF_SHARED},
    {ROLE_UP, "layers.#.pos_ff.CoreNet.0.*"},
    {ROLE_DOWN, "layers.#.pos_ff.CoreNet.3.*"},
    {ROLE_FFN_NORM, "layers.#.pos_ff.layer_norm.*"},
    {ROLE_CLUSTER_DOWN, "crit.out_projs.#", STORED_TRANSPOSED},
    {ROLE_CLUSTER_DOWN, "word_emb.emb_projs.#", STORED_TRANSPOSED | ONLY_IF_SHARED},
    {ROLE_CLUSTER_DOWN, "word_emb.emb_projs.0", STORED_TRANSPOSED | ONLY_IF_SHARED},
    {ROLE_CLUSTER_GATES, "crit.cluster_*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD, "score.*"}},
     .may_lack_bias = true,
     .pick = PICK_LAST},
    {HEAD_VOCABULARY, "LMHeadModel", {{ROLE_HEAD, "crit.out_layers.#.*"}}},
    {0},
};

static bool read_cutoffs(const json_t *cutoffs, Arch *arch, Error *error) {
    if (!cutoffs)
        return true;
    size_t n_cutoffs = json_array_size(cutoffs);
    if (!json_is_array(cutoffs) || n_cutoffs >= MOST_CLUSTERS)
        return family_refuse("cutoffs", cutoffs, "a list of at most 7 ids", error);
    arch->clusters.count = n_cutoffs + 1;
    for (size_t i = 0; i < n_cutoffs; i++) /* arch_resolve checks that they rise */
        arch->clusters.firsts[i + 1] = (size_t)json_integer_value(json_array_get(cutoffs, i));
    return true;
}

static bool read_segments(Draft *draft) {
    Xl xl = {.segments = {.memory_length = 1600, .slides = true},
             .max_distance = 1000,
             .starts_with_zeros = true};
    const json_t *clamp = json_object_get(draft->config, "clamp_len");
    if (clamp && (!json_is_integer(clamp) || json_integer_value(clamp) > INT32_MAX))
        return family_refuse("clamp_len", clamp, "an integer of 32 bits", draft->error);
    if (clamp)
        xl.max_distance = json_integer_value(clamp) > 0 ? (size_t)json_integer_value(clamp) : 0;
    return family_read_keys(draft->config, SEGMENT_KEYS, &xl, draft->error) &&
           xl_install(xl, &draft->arch, draft->arena, draft->error);
}

static bool read_more(Draft *draft) {
    const json_t *config = draft->config;
    Arch *arch = &draft->arch;
    bool is_pre = false, has_biases_by_layer = true;
    if (!family_read(draft, "pre_lnorm", KEY_BOOL, &is_pre) ||
        !family_read(draft, "untie_r", KEY_BOOL, &has_biases_by_layer))
        return false;
    draft->layer.attention_norms = draft->layer.ffn_norms = is_pre ? NORM_ON_INPUT : NORM_ON_SUM;
    arch->positions.is_shared = !has_biases_by_layer;

    const json_t *ties = json_object_get(config, "tie_projs");
    bool shares_later = !json_is_false(json_object_get(config, "proj_share_all_but_first"));
    for (size_t i = 0; i < MOST_CLUSTERS; i++)
        arch->clusters.shares_projection[i] =
            ties ? json_is_true(json_array_get(ties, i)) : i > 0 && shares_later;
    return read_cutoffs(json_object_get(config, "cutoffs"), arch, draft->error) &&
           read_segments(draft);
}

const Family FAMILY_TRANSFO_XL = {
    .model_type = "transfo-xl",
    .prefixes = {"transformer."},
    .arch =
        {
            .kind = ARCH_DECODER,
            .vocab_size = 267735,
            .clusters = {4, {0, 20000, 40000, 200000}, .d_first = 1024, .divisor = 4},
            .d_model = 1024,
            .n_layers = {18},
            .scales_embeddings = true,
            .norm = {NORM_LAYER, .eps = 1e-5},
            .positions = {POSITIONS_RELATIVE, .sinusoid = {10000, .in_halves = true}},
            .head = {.is_tied = true},
            .ids = {.start = NO_ID, .eos = 0, .pad = NO_ID},
        },
    .layer = {.d_ff = 4096,
              .n_heads = 16,
              .d_head = 64,
              .activation = ACTIVATION_RELU,
              .has_ffn_bias = true,
              POST_NORM},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_more,
};
