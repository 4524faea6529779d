#include "core/families/torch.h"

#include <math.h>

#include "core/base/size.h"
#include "core/variants/reformer/reformer.h"
#include "core/variants/xl/xl.h"

const char *const TORCH_PRESET_NAMES[] = {"tiny", "base", "big", NULL};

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
    {ROLE_GRID_ROWS, "positions.rows.weight", ONLY_FIRST_STACK},
    {ROLE_GRID_COLUMNS, "positions.columns.weight", ONLY_FIRST_STACK},
    {ROLE_Q, "@.layers.#.self_attn.qk_proj.*", ONLY_IF_HASHED},
    {ROLE_V, "@.layers.#.self_attn.v_proj.*", ONLY_IF_HASHED},
    {ROLE_Q, "@.layers.#.self_attn.in_proj_*", STORED_FUSED | ONLY_IF_UNHASHED},
    {ROLE_K, "@.layers.#.self_attn.in_proj_*", STORED_FUSED},
    {ROLE_V, "@.layers.#.self_attn.in_proj_*", STORED_FUSED | ONLY_IF_UNHASHED},
    {ROLE_OUT, "@.layers.#.self_attn.out_proj.*"},
    {ROLE_ATTENTION_NORM, "@.layers.#.norm1.*"},
    {ROLE_DISTANCE, "@.layers.#.self_attn.distance_proj.*"},
    {ROLE_CONTENT_BIAS, "@.layers.#.self_attn.content_bias"},
    {ROLE_DISTANCE_BIAS, "@.layers.#.self_attn.distance_bias"},
    {ROLE_CROSS_Q, "@.layers.#.multihead_attn.in_proj_*", STORED_FUSED},
    {ROLE_CROSS_K, "@.layers.#.multihead_attn.in_proj_*", STORED_FUSED},
    {ROLE_CROSS_V, "@.layers.#.multihead_attn.in_proj_*", STORED_FUSED},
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

#define DEFAULT_TO(field, value) ((field) = (field) < 0 ? (value) : (field))

/* These come first, since a reversible model has defaults that the presets would contradict. */
static void default_reformer_parts(TorchConfig *c) {
    if (c->reversible == true) {
        DEFAULT_TO(c->norm, NORM_BEFORE);
        DEFAULT_TO(c->tie_embeddings, false);
    }
    if (c->positions == POSITIONS_AXIAL)
        DEFAULT_TO(c->max_positions, 16384);
    if (c->attention == ATTENTION_LSH)
        DEFAULT_TO(c->hashes, 1);
    if (c->attention != ATTENTION_FULL) {
        DEFAULT_TO(c->chunk_length, 64);
        DEFAULT_TO(c->chunks_before, 1);
        DEFAULT_TO(c->chunks_after, 0);
    }
}

static void apply_preset(TorchConfig *c) {
    default_reformer_parts(c);
    DEFAULT_TO(c->norm, NORM_AFTER);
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
    if (c->positions == POSITIONS_RELATIVE) {
        DEFAULT_TO(c->segment_length, 128);
        DEFAULT_TO(c->memory_length, c->segment_length);
    }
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
    if (c->max_positions >= 0 && c->positions != POSITIONS_LEARNED &&
        c->positions != POSITIONS_AXIAL)
        return error_invalid(error, "invalid_config", "config.max_positions",
                             "`config.max_positions` is the size of a learned table. Remove it, or "
                             "set \"positions\": \"learned\" or \"axial\".");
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

/* Above this many buckets, hashing by two factors costs far less than hashing by one. */
enum { MOST_WHOLE_BUCKETS = 128 };

static bool check_mechanisms(const TorchConfig *c, Error *error) {
    static const char chunked[] = "describes chunks, and attention is full. Remove it, or set "
                                  "\"attention\": \"local\" or \"lsh\"";
    static const char hashed[] = "describes hashing. Remove it, or set \"attention\": \"lsh\"";
    static const char segmented[] =
        "is for Transformer-XL. Remove it, or set \"positions\": \"xl\"";
    bool is_full = c->attention == ATTENTION_FULL, is_lsh = c->attention == ATTENTION_LSH;
    bool is_reversible = c->reversible == true, is_xl = c->positions == POSITIONS_RELATIVE;
    const struct {
        bool is_wrong;
        const char *param, *fault;
    } rules[] = {
        {is_full && c->chunk_length >= 0, "config.chunk_length", chunked},
        {is_full && c->chunks_before >= 0, "config.chunks_before", chunked},
        {is_full && c->chunks_after >= 0, "config.chunks_after", chunked},
        {!is_lsh && c->buckets >= 0, "config.buckets", hashed},
        {!is_lsh && c->hashes >= 0, "config.hashes", hashed},
        {c->buckets > 0 && c->buckets % 2 != 0, "config.buckets",
         "is odd, but each direction makes a bucket and its opposite. Use an even number"},
        {is_reversible && c->architecture == ARCH_ENCODER_DECODER, "config.reversible",
         "has two sublayers, and none for cross-attention. Remove it, or set \"architecture\": "
         "\"encoder\" or \"decoder\" (in training, use --text)"},
        {is_reversible && c->norm == NORM_AFTER, "config.norm",
         "is \"post\", but a norm after the sum cannot be undone in a `reversible` model. Use "
         "\"pre\""},
        {is_reversible && c->tie_embeddings, "config.tie_embeddings",
         "is true, but a `reversible` model's head is twice as wide as its embeddings. Remove it"},
        {c->positions == POSITIONS_AXIAL && c->d_model < 2, "config.d_model",
         "is 1, but axial positions split it between rows and columns. Use at least 2"},
        {!is_xl && c->segment_length >= 0, "config.segment_length", segmented},
        {!is_xl && c->memory_length >= 0, "config.memory_length", segmented},
        {is_xl && c->architecture == ARCH_ENCODER_DECODER, "config.positions",
         "is \"xl\", which has one stack. Set \"architecture\": \"decoder\" or \"encoder\" (in "
         "training, use --text)"},
        {is_xl && !is_full, "config.attention",
         "cuts a row into chunks, and `xl` positions cut it into segments. Remove one of the two"},
        {is_xl && is_reversible, "config.reversible",
         "has two streams, and the memory of `xl` positions holds one. Remove one of the two"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].is_wrong)
            return error_invalid(error, "invalid_config", rules[i].param, "`%s` %s.",
                                 rules[i].param, rules[i].fault);
    return true;
}

static size_t or_zero(int64_t size) {
    return size < 0 ? 0 : (size_t)size;
}

static Grid square_grid(size_t n_positions, size_t d_model) {
    size_t n_columns = (size_t)ceil(sqrt((double)n_positions));
    return (Grid){.lengths = {size_div_up(n_positions, n_columns), n_columns},
                  .widths = {d_model / 2, d_model - d_model / 2}};
}

static bool install_variant(const TorchConfig *c, Arch *arch, Arena *arena, Error *error) {
    if (c->positions == POSITIONS_RELATIVE) {
        Segmenting segments = {(size_t)c->segment_length, (size_t)c->memory_length};
        return xl_install((Xl){.segments = segments}, arch, arena, error);
    }
    if (c->attention == ATTENTION_FULL)
        return true;
    Chunking chunking = {.length = (size_t)c->chunk_length,
                         .n_before = (size_t)c->chunks_before,
                         .n_after = (size_t)c->chunks_after};
    size_t n = or_zero(c->buckets);
    Hashing hashing = {.n_rounds = or_zero(c->hashes),
                       .buckets = n > MOST_WHOLE_BUCKETS ? hashing_split(n) : (BucketCount){{n}},
                       .most_whole = MOST_WHOLE_BUCKETS,
                       .seed = (uint32_t)c->seed};
    Reformer reformer = {.local = chunking, .lsh = chunking, .hashing = hashing};
    return reformer_install(reformer, arch, arena, error);
}

bool torch_resolve(TorchConfig *config, Arch *arch, Arena *arena, Error *error) {
    apply_preset(config);
    *arch = (Arch){
        .kind = (ArchKind)config->architecture,
        .vocab_size = (size_t)config->vocab_size,
        .target_vocab_size = or_zero(config->target_vocab_size),
        .d_model = (size_t)config->d_model,
        .scales_embeddings = config->scale_embeddings,
        .n_layers = {(size_t)config->layers, or_zero(config->decoder_layers)},
        .residual = config->reversible == true ? &RESIDUAL_REVERSIBLE : NULL,
        .norm = {NORM_LAYER, .eps = config->norm_eps, .is_final = config->final_norm},
        .positions = {(PositionKind)config->positions,
                      .n_positions = or_zero(config->max_positions), .is_shared = true,
                      .sinusoid = {10000, .in_halves = config->positions == POSITIONS_RELATIVE}},
        .head = {HEAD_VOCABULARY, .n_outputs = (size_t)n_output_ids(config),
                 .has_bias = !config->tie_embeddings, .is_tied = config->tie_embeddings},
        .ids = {(int32_t)config->bos_id, (int32_t)config->eos_id, (int32_t)config->pad_id},
        .ignores_pad_labels = true,
    };
    if (config->positions == POSITIONS_AXIAL)
        arch->positions.grid = square_grid(arch->positions.n_positions, arch->d_model);
    LayerSpec layer = {
        .n_heads = (size_t)config->heads,
        .attention = (AttentionKind)config->attention,
        .has_qkv_bias = true,
        .has_out_bias = true,
        .d_ff = (size_t)config->d_ff,
        .activation = ARCH_CHOSEN_ACTIVATIONS[config->activation],
        .has_ffn_bias = true,
    };
    layer.attention_norms = layer.ffn_norms =
        config->norm == NORM_BEFORE ? NORM_ON_INPUT : NORM_ON_SUM;
    return check(config, error) && check_mechanisms(config, error) &&
           arch_create_layers(arch, layer, arena) && install_variant(config, arch, arena, error) &&
           arch_resolve(arch, error);
}

bool torch_build(Run *run, Arena *arena, Model *model, uint32_t seed, const StoredTensor *tensors,
                 size_t n_tensors) {
    WeightSource source = {tensors, n_tensors, .tables = {TORCH_TENSORS}};
    return weights_seed(run, arena, model, seed, &source);
}
