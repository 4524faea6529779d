#include "core/tasks/generate/prefix_cache.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "core/base/size.h"

/* All that a block's values depend on. It is compared as bytes, and has no padding. */
typedef struct {
    const Model *model;
    const struct PrefixBlock *before; /* NULL for a prompt's first */
    size_t frequencies[N_ROTARIES];   /* see rotary_frequencies_id */
    int32_t ids[PREFIX_BLOCK];
} BlockKey;

typedef struct PrefixBlock {
    BlockKey key; /* first, so that a block stands for its key in the tree */
    TAILQ_ENTRY(PrefixBlock) by_use;
    size_t n_parts; /* written so far */
    float values[]; /* (parts, PREFIX_BLOCK, G * d) */
} PrefixBlock;

struct PrefixCache {
    size_t limit;
    Budget *budget;
    atomic_size_t size;
    pthread_mutex_t lock; /* guards the blocks. Who holds it must not call budget_take. */
    void *tree;           /* of tsearch */
    /* Newest first, and each after the one before it: so the last is never in a prompt's middle. */
    TAILQ_HEAD(BlockList, PrefixBlock) by_use;
};

static size_t count_parts(const Model *model) {
    return prefix_part(model->arch.n_layers[0], false);
}

static size_t key_width(const Model *model) {
    const LayerSpec *spec = arch_layer(&model->arch, 0, 0);
    return spec->n_key_heads * spec->d_head;
}

static size_t block_size(const Model *model) {
    return sizeof(PrefixBlock) +
           count_parts(model) * PREFIX_BLOCK * key_width(model) * sizeof(float);
}

static View part_of(const PrefixBlock *block, size_t part) {
    size_t width = key_width(block->key.model);
    return view_of((float *)block->values + part * PREFIX_BLOCK * width, PREFIX_BLOCK, width);
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, sizeof(BlockKey));
}

/* Of the block that begins at token `first` of the prompt. */
static BlockKey key_of(const Model *model, Ids prompt, size_t first, const PrefixBlock *before) {
    BlockKey key = {model, before};
    for (size_t i = 0; i < N_ROTARIES; i++)
        key.frequencies[i] =
            rotary_frequencies_id(&model->arch.positions.rotaries[i], prompt.count);
    memcpy(key.ids, prompt.items + first, sizeof key.ids);
    return key;
}

static void list_as_new(PrefixCache *prefixes, PrefixBlock *block) {
    PrefixBlock *before = (PrefixBlock *)block->key.before;
    if (before)
        TAILQ_INSERT_AFTER(&prefixes->by_use, before, block, by_use);
    else
        TAILQ_INSERT_HEAD(&prefixes->by_use, block, by_use);
}

/* The block, which now counts as used, or NULL. */
static PrefixBlock *find(PrefixCache *prefixes, const BlockKey *key) {
    PrefixBlock **found = tfind(key, &prefixes->tree, compare_keys);
    if (!found)
        return NULL;
    TAILQ_REMOVE(&prefixes->by_use, *found, by_use);
    list_as_new(prefixes, *found);
    return *found;
}

static void return_room(PrefixCache *prefixes, size_t n_bytes) {
    prefixes->size -= n_bytes;
    budget_return(prefixes->budget, n_bytes);
}

/* Drops the block that was used longest ago, unless it is `needed`. Returns whether it did. */
static bool evict(PrefixCache *prefixes, const PrefixBlock *needed) {
    PrefixBlock *oldest = TAILQ_LAST(&prefixes->by_use, BlockList);
    if (!oldest || oldest == needed)
        return false;
    TAILQ_REMOVE(&prefixes->by_use, oldest, by_use);
    tdelete(oldest, &prefixes->tree, compare_keys);
    return_room(prefixes, block_size(oldest->key.model));
    free(oldest);
    return true;
}

/* A block with no parts yet, or NULL if there is no room. */
static PrefixBlock *add(PrefixCache *prefixes, const BlockKey *key) {
    size_t size = block_size(key->model);
    if (size > prefixes->limit)
        return NULL;
    while (prefixes->size + size > prefixes->limit || !budget_take_spare(prefixes->budget, size))
        if (!evict(prefixes, key->before))
            return NULL;
    prefixes->size += size;
    PrefixBlock *block = malloc(size);
    if (block)
        *block = (PrefixBlock){.key = *key};
    if (!block || !tsearch(block, &prefixes->tree, compare_keys)) {
        return_room(prefixes, size);
        free(block);
        return NULL;
    }
    list_as_new(prefixes, block);
    return block;
}

/* Under the lock, so that no new block can take the room before the request does. */
static bool give_way(void *context, size_t n_bytes) {
    PrefixCache *prefixes = context;
    pthread_mutex_lock(&prefixes->lock);
    bool is_taken;
    while (!(is_taken = budget_take_spare(prefixes->budget, n_bytes)) && evict(prefixes, NULL))
        continue;
    pthread_mutex_unlock(&prefixes->lock);
    return is_taken;
}

PrefixCache *prefix_cache_create(size_t limit, Budget *budget, Error *error) {
    PrefixCache *prefixes = malloc(sizeof *prefixes);
    if (!prefixes) {
        error_no_memory(error);
        return NULL;
    }
    *prefixes = (PrefixCache){limit, budget, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&prefixes->by_use);
    if (budget)
        budget->cache = (BudgetCache){give_way, prefixes};
    return prefixes;
}

void prefix_cache_free(PrefixCache *prefixes) {
    if (!prefixes)
        return;
    while (evict(prefixes, NULL))
        continue;
    if (prefixes->budget)
        prefixes->budget->cache = (BudgetCache){0};
    free(prefixes);
}

size_t prefix_cache_size(const PrefixCache *prefixes) {
    return prefixes ? prefixes->size : 0;
}

typedef struct {
    const PrefixBlock *last;
    size_t n_blocks, n_tokens; /* the last block may have one token more than is wanted */
    const Cache *cache;
    size_t slot;
} Hit;

static void restore_layer(void *context, size_t layer, size_t worker) {
    (void)worker;
    const Hit *hit = context;
    const PrefixBlock *block = hit->last;
    for (size_t i = hit->n_blocks; i-- > 0; block = block->key.before) {
        KeysValues known = {part_of(block, prefix_part(layer, false)),
                            part_of(block, prefix_part(layer, true))};
        cache_restore(hit->cache, layer, hit->slot, hit->n_tokens, i * PREFIX_BLOCK, known);
    }
}

size_t prefix_cache_read(PrefixCache *prefixes, Pool *pool, const Model *model, Ids prompt,
                         const Cache *cache, size_t slot) {
    Hit hit = {.cache = cache, .slot = slot};
    pthread_mutex_lock(&prefixes->lock);
    for (; hit.n_blocks < prompt.count / PREFIX_BLOCK; hit.n_blocks++) {
        BlockKey key = key_of(model, prompt, hit.n_blocks * PREFIX_BLOCK, hit.last);
        const PrefixBlock *block = find(prefixes, &key);
        if (!block || block->n_parts < count_parts(model))
            break;
        hit.last = block;
    }
    hit.n_tokens = size_min(hit.n_blocks * PREFIX_BLOCK, prompt.count - 1);
    pool_for(pool, hit.last ? cache->n_layers : 0, restore_layer, &hit);
    pthread_mutex_unlock(&prefixes->lock);
    return hit.n_tokens;
}

/* A later token's overflow can reach the earlier ones of its pass, as 0 * inf in attention. */
static bool write_part(PrefixBlock *block, View rows) {
    View part = part_of(block, block->n_parts);
    for (size_t i = 0; i < PREFIX_BLOCK; i++)
        memcpy(view_row(part, i), view_row(rows, i), part.n_cols * sizeof(float));
    return kernels.all_finite(part.data, PREFIX_BLOCK * part.n_cols);
}

void prefix_cache_write(PrefixCache *prefixes, const Model *model, Ids prompt, size_t part,
                        View rows) {
    size_t n_past = prompt.count - rows.n_rows;
    PrefixBlock *block = NULL;
    pthread_mutex_lock(&prefixes->lock);
    for (size_t first = 0; first + PREFIX_BLOCK <= prompt.count; first += PREFIX_BLOCK) {
        BlockKey key = key_of(model, prompt, first, block);
        bool is_offered = first >= n_past;
        if (!(block = find(prefixes, &key)) && is_offered && part == 0)
            block = add(prefixes, &key);
        if (!block)
            break;
        /* Requests that compute the same block at once get the same bits, so any may go on. */
        if (is_offered && block->n_parts == part &&
            write_part(block, view_rows(rows, first - n_past, PREFIX_BLOCK)))
            block->n_parts++;
    }
    pthread_mutex_unlock(&prefixes->lock);
}
