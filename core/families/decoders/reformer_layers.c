#include "core/families/decoders/reformer_layers.h"

#include <math.h>

#include "core/base/size.h"
#include "core/io/json_value.h"
#include "core/variants/reformer/reformer.h"

static const KeyRow CHUNK_KEYS[] = {
    {"local_attn_chunk_length", KEY_SIZE, offsetof(Reformer, local.length)},
    {"local_num_chunks_before", KEY_COUNT, offsetof(Reformer, local.n_before)},
    {"local_num_chunks_after", KEY_COUNT, offsetof(Reformer, local.n_after)},
    {"lsh_attn_chunk_length", KEY_SIZE, offsetof(Reformer, lsh.length)},
    {"lsh_num_chunks_before", KEY_COUNT, offsetof(Reformer, lsh.n_before)},
    {"lsh_num_chunks_after", KEY_COUNT, offsetof(Reformer, lsh.n_after)},
    {"num_hashes", KEY_SIZE, offsetof(Reformer, hashing.n_rounds)},
    {0},
};

/* Unless `attn_layers` lists the kinds, local and LSH layers take turns. */
static bool read_kinds(Draft *draft) {
    const json_t *kinds = json_value_member(draft->config, "attn_layers");
    bool is_valid = !kinds || json_array_size(kinds) > 0;
    for (size_t i = 0; is_valid && i < draft->arch.n_layers[0]; i++) {
        const char *usual = i % 2 ? "lsh" : "local";
        const char *kind = kinds ? json_string_value(json_array_get(kinds, i)) : usual;
        bool is_local = kind && strcmp(kind, "local") == 0;
        is_valid = is_local || (kind && strcmp(kind, "lsh") == 0);
        draft->arch.layers[i].attention = is_local ? ATTENTION_LOCAL : ATTENTION_LSH;
    }
    return is_valid ||
           family_refuse("attn_layers", kinds, "a list of \"local\" and \"lsh\"", draft->error);
}

/* A number, or a list of `least` to `most`, each a positive multiple of `step`. */
static bool read_sizes(const json_t *value, size_t least, size_t most, json_int_t step,
                       size_t *sizes) {
    size_t n = json_is_array(value) ? json_array_size(value) : 1;
    bool ok = n >= least && n <= most;
    for (size_t i = 0; ok && i < n; i++) {
        json_int_t size =
            json_integer_value(json_is_array(value) ? json_array_get(value, i) : value);
        ok = size > 0 && size <= ARCH_LARGEST_SIZE && size % step == 0;
        sizes[i] = (size_t)size;
    }
    return ok;
}

static bool read_pair(const json_t *config, const char *key, size_t pair[2], Error *error) {
    const json_t *value = json_value_member(config, key);
    return !value || read_sizes(value, 2, 2, 1, pair) ||
           family_refuse(key, value, "a list of two sizes", error);
}

static bool read_positions(Draft *draft) {
    const json_t *config = draft->config;
    Arch *arch = &draft->arch;
    Error *error = draft->error;
    bool is_axial = true;
    if (!family_read(draft, "axial_pos_embds", KEY_BOOL, &is_axial))
        return false;
    arch->positions.kind = is_axial ? POSITIONS_AXIAL : POSITIONS_LEARNED;
    if (!is_axial)
        return true;
    Grid *grid = &arch->positions.grid;
    if (!read_pair(config, "axial_pos_shape", grid->lengths, error) ||
        !read_pair(config, "axial_pos_embds_dim", grid->widths, error))
        return false;
    arch->positions.n_positions =
        size_min(arch->positions.n_positions, grid->lengths[0] * grid->lengths[1]);
    return true;
}

/* Without a seed transformers draws new directions each pass. Here it is 0, to be repeatable. */
static bool read_hashing(const json_t *config, size_t n_positions, Reformer *reformer,
                         Error *error) {
    Hashing *hashing = &reformer->hashing;
    const json_t *buckets = json_value_member(config, "num_buckets"),
                 *seed = json_value_member(config, "hash_seed");
    if (buckets && !read_sizes(buckets, 1, HASHING_MOST_FACTORS, 2, hashing->buckets.factors))
        return family_refuse("num_buckets", buckets, "an even number, or up to four of them",
                             error);
    if (seed && !json_is_integer(seed))
        return family_refuse("hash_seed", seed, "integers", error);
    hashing->seed = (uint32_t)json_integer_value(seed);
    size_t length = reformer->lsh.length, n_chunks = n_positions / length;
    hashing->most_whole = 2 * size_max((size_t)sqrt((double)n_chunks), length);
    return true;
}

static size_t least_common_multiple(size_t a, size_t b) {
    size_t multiple = a;
    while (multiple % b != 0)
        multiple += a;
    return multiple;
}

/* transformers pads the input once, for the chunks of every kind of layer that the model has. */
static void form_rings(const Arch *arch, Chunking *local, Chunking *lsh) {
    size_t a = arch_has_attention(arch, ATTENTION_LOCAL) ? local->length : lsh->length;
    size_t b = arch_has_attention(arch, ATTENTION_LSH) ? lsh->length : a;
    local->ring.least = size_min(a, b);
    local->ring.multiple = least_common_multiple(a, b);
    lsh->ring = local->ring;
}

bool reformer_read_layers(Draft *draft) {
    Reformer reformer = {.local = {.length = 64, .n_before = 1},
                         .lsh = {.length = 64, .n_before = 1},
                         .hashing = {.n_rounds = 1}};
    Arch *arch = &draft->arch;
    if (!family_read_keys(draft->config, CHUNK_KEYS, &reformer, draft->error) ||
        !read_kinds(draft) ||
        !read_hashing(draft->config, arch->positions.n_positions, &reformer, draft->error) ||
        !read_positions(draft))
        return false;
    form_rings(arch, &reformer.local, &reformer.lsh);
    return reformer_install(reformer, arch, draft->arena, draft->error);
}
