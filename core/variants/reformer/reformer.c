#include "core/variants/reformer/reformer.h"

#include "core/base/size.h"
#include "core/model/transformer.h"
#include "core/variants/reformer/chunked_attention.h"

/* LSH needs one vector as both query and key. As a key, each head of it is normalised. */
static View shared_keys(const Block *block, View q) {
    static const Norm unit = {.kind = NORM_RMS, .eps = 1e-6F};
    return op_norm_groups(block->run, &unit, q, block->spec->d_head);
}

/* (tokens, H * rounds), after any edits. */
static View find_buckets(const Block *block, const Reformer *reformer, View q) {
    Run *run = block->run;
    const KeptBuckets *kept = block->state;
    View own = kept ? view_rows(kept->buckets, block->layer * q.n_rows, q.n_rows) : (View){0};
    if (kept && kept->is_replay)
        return own;
    View buckets = op_hash(run, &reformer->hashing, &reformer->lsh, q, block->spec->n_heads,
                           &block->batch->layout, block->mask.is_padding);
    const Hook *hooks = block_hooks(block, POINT_BUCKETS);
    if (hook_edits(hooks)) {
        hook_edit(run, hooks, buckets, &block->batch->layout); /* buckets have no gradient */
        hashing_check(run, buckets, site_name(block_site(block, POINT_BUCKETS), false).text);
    }
    hook_read(run, hooks, buckets, &block->batch->layout);
    if (kept)
        op_copy(run, buckets, own);
    return buckets;
}

static View attend(const Block *block, View stream) {
    Run *run = block->run;
    const Reformer *reformer = (const Reformer *)block->variant;
    const AttentionWeights *weights = &block->weights->self;
    bool is_lsh = block->spec->attention == ATTENTION_LSH;
    View x = sublayer_input(block, &weights->norms, POINT_NORM, stream);
    View q = block_hook(block, POINT_Q, op_linear(run, &weights->q, x));
    View k = is_lsh ? shared_keys(block, q) : op_linear(run, &weights->k, x);
    k = block_hook(block, POINT_K, k);
    View v = block_hook(block, POINT_V, op_linear(run, &weights->v, x));

    Attention attention = block_self_attention(block, q, (KeysValues){k, v});
    bool *has_blind_query = &block->pass->has_blind_query;
    if (is_lsh)
        return op_chunked_attention(run, &attention, &reformer->lsh,
                                    find_buckets(block, reformer, q), has_blind_query);
    if (!chunks_are_mask(&reformer->local, block->mask.causal))
        return op_chunked_attention(run, &attention, &reformer->local, (View){0}, has_blind_query);
    attention.mask.sparsity = &reformer->local.as_mask;
    return op_attention(run, &attention, has_blind_query);
}

/* Any ring stays. */
static const Variant *with_span(const Variant *variant, size_t length, Arena *arena) {
    Reformer reformer = *(const Reformer *)variant;
    Chunking *kinds[] = {&reformer.local, &reformer.lsh};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        kinds[i]->length = kinds[i]->ring.least = length;
        kinds[i]->ring.multiple = kinds[i]->ring.multiple ? length : 0;
    }
    return arena_copy(arena, &reformer, sizeof reformer);
}

static bool check(const Reformer *reformer, Error *error) {
    const Chunking *local = &reformer->local, *lsh = &reformer->lsh;
    size_t n_beside =
        size_max(size_max(local->n_before, local->n_after), size_max(lsh->n_before, lsh->n_after));
    if (n_beside > CHUNKS_MOST_BESIDE)
        return error_invalid(error, "invalid_config", NULL,
                             "A chunk may look at most %d chunks back or ahead, not %zu.",
                             CHUNKS_MOST_BESIDE, n_beside);
    if (reformer->hashing.n_rounds > CHUNKS_MOST_ROUNDS)
        return error_invalid(error, "invalid_config", NULL,
                             "Hashing may have at most %d rounds, not %zu. Use fewer.",
                             CHUNKS_MOST_ROUNDS, reformer->hashing.n_rounds);
    if (hashing_count(reformer->hashing.buckets) > HASHING_MOST_BUCKETS)
        return error_invalid(error, "invalid_config", NULL,
                             "Hashing may have at most %d buckets, as the product of their "
                             "factors. Use fewer.",
                             HASHING_MOST_BUCKETS);
    return true;
}

bool reformer_install(Reformer reformer, Arch *arch, Arena *arena, Error *error) {
    /* A later token may move an earlier one to another chunk, or change what a ring shows it. */
    bool forbids_cache =
        arch_has_attention(arch, ATTENTION_LSH) || !chunks_are_mask(&reformer.local, true);
    reformer.variant =
        (Variant){.attend = attend, .with_span = with_span, .forbids_cache = forbids_cache};
    reformer.local.as_mask = CHUNKS_AS_MASK;
    /* Chunks count as positions do. */
    reformer.local.skips_leading = reformer.lsh.skips_leading = arch->kind == ARCH_DECODER;
    for (size_t i = 0; i < arch->n_layers[0] + arch->n_layers[1]; i++)
        arch->layers[i].n_hashes = reformer.hashing.n_rounds;
    return check(&reformer, error) &&
           (arch->variant = arena_copy(arena, &reformer, sizeof reformer));
}

const Reformer *reformer_of(const Arch *arch) {
    return arch->variant && arch->variant->attend == attend ? (const Reformer *)arch->variant
                                                            : NULL;
}
