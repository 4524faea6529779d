/* Transformer-XL: relative positions, a memory that starts as zeros, adaptive embeddings. */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"n_token", KEY_SIZE, IN_ARCH(vocab_size)},
    {"d_model", KEY_SIZE, IN_ARCH(d_model)},
    {"d_inner", KEY_SIZE, IN_ARCH(d_ff)},
    {"n_head", KEY_SIZE, IN_ARCH(n_heads)},
    {"d_head", KEY_SIZE, IN_ARCH(d_head)},
    {"n_layer", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"layer_norm_epsilon", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"tgt_len", KEY_SIZE, IN_ARCH(positions.segments.length)},
    {"mem_len", KEY_COUNT, IN_ARCH(positions.segments.memory_length)},
    {"same_length", KEY_BOOL, IN_ARCH(positions.segments.slides)},
    {"untie_r", KEY_BOOL, IN_ARCH(positions.has_biases_by_layer)},
    {"d_embed", KEY_SIZE, IN_ARCH(clusters.d_first)},
    {"div_val", KEY_SIZE, IN_ARCH(clusters.divisor)},
    {"attn_type", KEY_FIXED, .only = "0"},
    {"sample_softmax", KEY_FIXED, .only = "-1"},
    {0},
};

/* Any one member of a tied group may be the stored one. */
static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "word_emb.emb_layers.#.weight"},
    {ROLE_EMBEDDING, "crit.out_layers.#.weight", ONLY_IF_TIED},
    {ROLE_CLUSTER_UP, "word_emb.emb_projs.#"},
    {ROLE_CLUSTER_UP, "crit.out_projs.#", ONLY_IF_SHARED},
    {ROLE_Q, "layers.#.dec_attn.qkv_net.*", STORED_THIRD},
    {ROLE_K, "layers.#.dec_attn.qkv_net.*", STORED_THIRD},
    {ROLE_V, "layers.#.dec_attn.qkv_net.*", STORED_THIRD},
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

static bool read_more(const json_t *config, Arch *arch, Error *error) {
    const json_t *clamp = json_object_get(config, "clamp_len");
    const json_t *is_pre = json_object_get(config, "pre_lnorm");
    if (clamp && (!json_is_integer(clamp) || json_integer_value(clamp) > INT32_MAX))
        return family_refuse("clamp_len", clamp, "an integer of 32 bits", error);
    if (is_pre && !json_is_boolean(is_pre))
        return family_refuse("pre_lnorm", is_pre, "true or false", error);
    if (clamp)
        arch->positions.max_distance =
            json_integer_value(clamp) > 0 ? (size_t)json_integer_value(clamp) : 0;
    arch->norm.place = json_is_true(is_pre) ? NORM_BEFORE : NORM_AFTER;

    const json_t *ties = json_object_get(config, "tie_projs");
    bool shares_later = !json_is_false(json_object_get(config, "proj_share_all_but_first"));
    for (size_t i = 0; i < MOST_CLUSTERS; i++)
        arch->clusters.shares_projection[i] =
            ties ? json_is_true(json_array_get(ties, i)) : i > 0 && shares_later;
    return read_cutoffs(json_object_get(config, "cutoffs"), arch, error);
}

const Family FAMILY_TRANSFO_XL = {
    .model_type = "transfo-xl",
    .prefixes = {"transformer."},
    .defaults =
        {
            .kind = ARCH_DECODER,
            .vocab_size = 267735,
            .clusters = {4, {0, 20000, 40000, 200000}, .d_first = 1024, .divisor = 4},
            .d_model = 1024,
            .d_ff = 4096,
            .n_heads = 16,
            .d_head = 64,
            .n_layers = {18},
            .activation = ACTIVATION_RELU,
            .has_ffn_bias = true,
            .scales_scores = true,
            .scales_embeddings = true,
            .norm = {NORM_LAYER, NORM_AFTER, 1e-5},
            .positions = {POSITIONS_RELATIVE, .sinusoid = {10000, .in_halves = true},
                          .segments = {.memory_length = 1600, .slides = true}, .max_distance = 1000,
                          .starts_with_zeros = true, .has_biases_by_layer = true},
            .head = {.is_tied = true},
            .ids = {.start = NO_ID, .eos = 0, .pad = NO_ID},
        },
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_more,
};
