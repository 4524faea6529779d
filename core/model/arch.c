#include "core/model/arch.h"

#include "core/base/size.h"
#include "core/base/text.h"

const char *const ARCH_KIND_NAMES[] = {"encoder", "decoder", "encoder-decoder", NULL};
const char *const ARCH_ATTENTION_NAMES[] = {"full", "local", "lsh", NULL};
const char *const ARCH_NORM_PLACE_NAMES[] = {"post", "pre", NULL};

#define POSITION_CHOICES "sinusoidal", "learned", "none", "axial", "xl"
const char *const ARCH_POSITION_CHOICES[] = {POSITION_CHOICES, NULL};
const char *const ARCH_POSITION_NAMES[] = {POSITION_CHOICES, "rotary", NULL};

#define ACTIVATION_CHOICES "relu", "gelu", "gelu_tanh"
const char *const ARCH_ACTIVATION_CHOICES[] = {ACTIVATION_CHOICES, NULL};
const char *const ARCH_ACTIVATION_NAMES[] = {"none", ACTIVATION_CHOICES, "silu", "tanh", NULL};

static bool check_heads(Arch *arch, Error *error) {
    if (arch->d_head == 0 && arch->d_model % arch->n_heads != 0)
        return error_invalid(error, "invalid_config", NULL,
                             "A width of %zu cannot be split among %zu heads. Choose a number of "
                             "heads that divides it.",
                             arch->d_model, arch->n_heads);
    if (arch->d_head == 0)
        arch->d_head = arch->d_model / arch->n_heads;
    if (arch->n_key_heads == 0)
        arch->n_key_heads = arch->n_heads;
    if (arch->n_heads % arch->n_key_heads != 0)
        return error_invalid(error, "invalid_config", NULL, "%s cannot share %zu key heads evenly.",
                             counted(arch->n_heads, "query head").text, arch->n_key_heads);
    return true;
}

static bool check_positions(const Arch *arch, Error *error) {
    Buckets buckets = arch->positions.buckets;
    if (arch->positions.kind == POSITIONS_ROTARY && arch->d_head % 2 != 0)
        return error_invalid(error, "invalid_config", NULL,
                             "Rotary positions turn pairs of columns, but a head is %zu wide.",
                             arch->d_head);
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
                             "Positions count from the pad id, which must be set and leave room "
                             "among the %s.",
                             counted(arch->positions.n_positions, "position").text);
    return true;
}

static bool check_chunks(const Arch *arch, Error *error) {
    const Chunking *local = &arch->attention.local, *lsh = &arch->attention.lsh;
    const Hashing *hashing = &arch->attention.hashing;
    size_t n_beside =
        size_max(size_max(local->n_before, local->n_after), size_max(lsh->n_before, lsh->n_after));
    if (n_beside > CHUNKS_MOST_BESIDE)
        return error_invalid(error, "invalid_config", NULL,
                             "A chunk may look at most %d chunks back or ahead, not %zu.",
                             CHUNKS_MOST_BESIDE, n_beside);
    if (hashing->n_rounds > CHUNKS_MOST_ROUNDS)
        return error_invalid(error, "invalid_config", NULL,
                             "Hashing may have at most %d rounds, not %zu. Use fewer.",
                             CHUNKS_MOST_ROUNDS, hashing->n_rounds);
    if (hashing_count(hashing->buckets) > HASHING_MOST_BUCKETS)
        return error_invalid(error, "invalid_config", NULL,
                             "Hashing may have at most %d buckets, as the product of their "
                             "factors. Use fewer.",
                             HASHING_MOST_BUCKETS);
    return true;
}

static bool check_segments(const Arch *arch, Error *error) {
    Segmenting segments = arch->positions.segments;
    return !segments.slides || segments.memory_length > 0 ||
           error_invalid(error, "invalid_config", NULL,
                         "With `same_length`, a memory of length 0 leaves a query no key to see. "
                         "Make it longer.");
}

Span arch_cluster(const Arch *arch, size_t cluster) {
    const size_t *firsts = arch->clusters.firsts;
    size_t end = cluster + 1 < arch->clusters.count ? firsts[cluster + 1] : arch->vocab_size;
    return (Span){firsts[cluster], end > firsts[cluster] ? end - firsts[cluster] : 0};
}

size_t arch_cluster_width(const Arch *arch, size_t cluster) {
    size_t width = arch->clusters.d_first;
    for (size_t i = 0; i < cluster; i++)
        width /= arch->clusters.divisor;
    return width;
}

static bool check_clusters(const Arch *arch, Error *error) {
    for (size_t i = 0; i < arch->clusters.count; i++) {
        if (arch_cluster(arch, i).count == 0)
            return error_invalid(error, "invalid_config", NULL,
                                 "Cluster %zu of the vocabulary is empty. Its cutoffs must be "
                                 "rising integers, above 0 and below %zu.",
                                 i, arch->vocab_size);
        if (arch_cluster_width(arch, i) == 0)
            return error_invalid(error, "invalid_config", NULL,
                                 "Dividing a width of %zu by %zu for each cluster leaves nothing "
                                 "for cluster %zu. Correct one of the two.",
                                 arch->clusters.d_first, arch->clusters.divisor, i);
    }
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
    return check_heads(arch, error) && check_positions(arch, error) &&
           check_segments(arch, error) && check_clusters(arch, error) && check_chunks(arch, error);
}

Chunking arch_chunking(const Arch *arch, AttentionKind kind) {
    if (kind == ATTENTION_FULL)
        return (Chunking){0};
    Chunking chunking = kind == ATTENTION_LSH ? arch->attention.lsh : arch->attention.local;
    chunking.skips_leading = arch->kind == ARCH_DECODER; /* as its positions do */
    return chunking;
}

bool arch_can_cache(const Arch *arch) {
    return arch->attention.kind != ATTENTION_LSH && chunks_are_mask(&arch->attention.local, true);
}

size_t arch_max_tokens(const Arch *arch) {
    size_t n = arch->positions.n_positions;
    if (n == 0)
        return SIZE_MAX;
    return arch->positions.follow_pad_id ? n - (size_t)arch->ids.pad - 1 : n;
}
