/* ModernBERT: an encoder built as today's decoders are, with a window in two layers of three. */
#include "core/families/family.h"
#include "core/io/json_value.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"hidden_activation", KEY_ACTIVATION, IN_LAYER(activation)},
    {"classifier_activation", KEY_ACTIVATION, IN_ARCH(head.transform)},
    {"norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"attention_bias", KEY_BOOL, IN_LAYER(has_qkv_bias)},
    {"attention_bias", KEY_BOOL, IN_LAYER(has_out_bias)},
    {"mlp_bias", KEY_BOOL, IN_LAYER(has_ffn_bias)},
    {"norm_bias", KEY_NOT, IN_ARCH(norm.lacks_bias)},
    {"classifier_bias", KEY_NOT, IN_ARCH(head.transform_lacks_bias)},
    {"local_attention", KEY_SIZE, IN_WINDOWS(length)},
    {"global_attn_every_n_layers", KEY_SIZE, IN_WINDOWS(period)},
    {"global_rope_theta", KEY_NUMBER, IN_ROTARY(GLOBAL, theta)},
    {"local_rope_theta", KEY_NUMBER, IN_ROTARY(LOCAL, theta), .is_nullable = true},
    {"sliding_window", KEY_FIXED, .only = "null"},
    {"partial_rotary_factor", KEY_FIXED, .only = "1.0"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embeddings.tok_embeddings.weight"},
    {ROLE_EMBEDDING, "decoder.weight", ONLY_IF_TIED},
    {ROLE_EMBEDDING_NORM, "embeddings.norm.*"},
    {ROLE_ATTENTION_NORM, "layers.#.attn_norm.*"},
    {ROLE_Q, "layers.#.attn.Wqkv.*", STORED_FUSED},
    {ROLE_K, "layers.#.attn.Wqkv.*", STORED_FUSED},
    {ROLE_V, "layers.#.attn.Wqkv.*", STORED_FUSED},
    {ROLE_OUT, "layers.#.attn.Wo.*"},
    {ROLE_FFN_NORM, "layers.#.mlp_norm.*"},
    {ROLE_GATE, "layers.#.mlp.Wi.*", STORED_FUSED},
    {ROLE_UP, "layers.#.mlp.Wi.*", STORED_FUSED},
    {ROLE_DOWN, "layers.#.mlp.Wo.*"},
    {ROLE_FINAL_NORM, "final_norm.*"},
    {0},
};

/* Every head begins alike. */
#define HEAD_ENDING_IN(name)                                                                     \
    {{ROLE_HEAD_TRANSFORM, "head.dense.*"}, {ROLE_HEAD_NORM, "head.norm.*"}, {ROLE_HEAD, name}}, \
        .transform_follows_model = true, .has_norm = true

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE, "ForSequenceClassification", HEAD_ENDING_IN("classifier.*")},
    {HEAD_TOKEN, "ForTokenClassification", HEAD_ENDING_IN("classifier.*")},
    {HEAD_SPAN, "ForQuestionAnswering", HEAD_ENDING_IN("classifier.*")},
    {HEAD_VOCABULARY, "ForMaskedLM", HEAD_ENDING_IN("decoder.*"), .may_lack_bias = true},
    {0},
};

static bool read_more(Draft *draft) {
    const json_t *pooling = json_value_member(draft->config, "classifier_pooling");
    const char *name = pooling ? json_string_value(pooling) : "cls";
    if (!name || (strcmp(name, "cls") != 0 && strcmp(name, "mean") != 0))
        return family_refuse("classifier_pooling", pooling, "cls and mean", draft->error);
    draft->arch.head.pick = strcmp(name, "mean") == 0 ? PICK_MEAN : PICK_FIRST;
    draft->windows.length = draft->windows.length / 2 + 1; /* half on each side */
    Rotary *rotaries = draft->arch.positions.rotaries;
    if (rotaries[ROTARY_LOCAL].theta == 0)
        rotaries[ROTARY_LOCAL].theta = rotaries[ROTARY_GLOBAL].theta;
    return family_read_two_rotaries(draft, true);
}

/* The embeddings' norm serves the first layer's attention. */
static bool vary_layers(Draft *draft) {
    draft->arch.layers[0].attention_norms = 0;
    return family_read_windows(draft);
}

const Family FAMILY_MODERNBERT = {
    .model_type = "modernbert",
    .prefixes = {"model."},
    .arch =
        {.kind = ARCH_ENCODER,
         .vocab_size = 50368,
         .d_model = 768,
         .n_layers = {22},
         .norm = {NORM_LAYER, .eps = 1e-5, .on_embeddings = true, .is_final = true,
                  .lacks_bias = true},
         .positions = {POSITIONS_ROTARY, .n_positions = 8192,
                       .rotaries = {[ROTARY_GLOBAL].theta = 160000, [ROTARY_LOCAL].theta = 1e4}},
         .head = {.transform = ACTIVATION_GELU, .transform_lacks_bias = true, .is_tied = true},
         .ids = {.start = NO_ID, .eos = 50282, .pad = 50283}},
    .layer = {PRE_NORM, .n_heads = 12, .rotary = ROTARY_GLOBAL, .d_ff = 1152,
              .activation = ACTIVATION_GELU, .is_gated = true},
    .windows = {.length = 128, .period = 3},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_more,
    .vary_layers = vary_layers,
};
