/*
 * The keys and values of earlier requests' prompts, so that a prompt which begins as one of them
 * reads only the rest. In a causal model a token's keys and values depend on no later token, and
 * their bits on no neighbour, so what is found here is exactly what a pass would compute.
 *
 * Prompts are cut into blocks of PREFIX_BLOCK tokens. A block is known by its tokens and the block
 * before it, so prompts that begin alike share blocks. The cache lives on what the process's budget
 * has to spare, and the blocks used longest ago go first when it is full or a request needs room.
 *
 * Any thread may use it. Values are copied in and out, so no request ever holds on to a block.
 */
#pragma once

#include "core/model/cache.h"
#include "core/model/model.h"

enum { PREFIX_BLOCK = 16 };

typedef struct PrefixCache PrefixCache;

/* Holds at most `limit` bytes. `budget` may be NULL; else nothing may be using it yet. */
PrefixCache *prefix_cache_create(size_t limit, Budget *budget, Error *error);

/* Both accept NULL. */
void prefix_cache_free(PrefixCache *prefixes);
size_t prefix_cache_size(const PrefixCache *prefixes); /* in bytes */

/*
 * Fills a slot with as much of the prompt as is known, and returns for how many tokens. The last
 * one is never among them, since a pass must read it to give logits.
 */
size_t prefix_cache_read(PrefixCache *prefixes, Pool *pool, const Model *model, Ids prompt,
                         const Cache *cache, size_t slot);

/* A block has two parts for each layer, which a pass computes in this order. */
static inline size_t prefix_part(size_t layer, bool is_values) {
    return 2 * layer + is_values;
}

/*
 * Offers one part of the prompt's last tokens, (tokens, G * d), and keeps what there is room for.
 * A block can be read once it has all its parts, so a pass that fails leaves nothing to undo.
 */
void prefix_cache_write(PrefixCache *prefixes, const Model *model, Ids prompt, size_t part,
                        View rows);
