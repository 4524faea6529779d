#include "core/model/cache.h"

#include <string.h>

#include "core/base/size.h"

static KeysValues create_rows(Arena *arena, size_t n_rows, size_t d_keys) {
    float *k = arena_alloc(arena, size_mul(n_rows, d_keys), sizeof *k);
    float *v = arena_alloc(arena, size_mul(n_rows, d_keys), sizeof *v);
    return (KeysValues){view_of(k, n_rows, d_keys), view_of(v, n_rows, d_keys)};
}

static size_t capacity_of(const LayerSpec *spec, size_t most_keys) {
    return spec->window ? size_min(most_keys, spec->window + CACHE_STRIDE - 1) : most_keys;
}

Cache cache_create(Run *run, const Arch *arch, size_t n_slots, size_t most_keys,
                   size_t n_source_tokens) {
    size_t stack = arch_last_stack(arch), n_rows = 0;
    Cache cache = {.n_layers = arch->n_layers[stack], .most_keys = most_keys};
    cache.layers = ARENA_NEW(&run->kept, CacheLayer, cache.n_layers);
    for (size_t i = 0; cache.layers && i < cache.n_layers; i++) {
        cache.layers[i].capacity = capacity_of(arch_layer(arch, stack, i), most_keys);
        n_rows = size_add(n_rows, size_mul(n_slots, cache.layers[i].capacity));
    }
    /* In one piece, so that a refusal tells the whole size. */
    const LayerSpec *spec = arch_layer(arch, stack, 0);
    KeysValues all =
        create_rows(&run->kept, size_add(n_rows, size_mul(cache.n_layers, n_source_tokens)),
                    spec->n_key_heads * spec->d_head);
    for (size_t i = 0, at = 0; run_ok(run) && i < cache.n_layers; i++) {
        CacheLayer *layer = &cache.layers[i];
        size_t n = n_slots * layer->capacity;
        layer->self = (KeysValues){view_rows(all.k, at, n), view_rows(all.v, at, n)};
        layer->cross = (KeysValues){view_rows(all.k, at + n, n_source_tokens),
                                    view_rows(all.v, at + n, n_source_tokens)};
        at += n + n_source_tokens;
    }
    return cache;
}

/* How many of a sequence's first `n` keys no longer fit its slot. */
static size_t count_dropped(const CacheLayer *layer, size_t n) {
    return n > layer->capacity ? size_round_up(n - layer->capacity, CACHE_STRIDE) : 0;
}

static void copy_rows(Run *run, KeysValues from, size_t from_row, KeysValues to, size_t to_row,
                      size_t n_rows) {
    op_copy(run, view_rows(from.k, from_row, n_rows), view_rows(to.k, to_row, n_rows));
    op_copy(run, view_rows(from.v, from_row, n_rows), view_rows(to.v, to_row, n_rows));
}

static void move_up(View rows, size_t first, size_t by, size_t n_rows) {
    memmove(view_row(rows, first), view_row(rows, first + by),
            n_rows * rows.n_cols * sizeof(float));
}

/* Adds one sequence's fresh keys to the slot that begins at row `slot`. */
static void store(Run *run, const CacheLayer *layer, size_t slot, const Sequence *sequence,
                  KeysValues fresh) {
    size_t n_past = sequence->n_past;
    size_t n_gone = count_dropped(layer, n_past + sequence->length); /* in all, once this is done */
    size_t n_leaving = n_gone - count_dropped(layer, n_past);        /* of those, now */
    size_t n_staying = n_past - size_min(n_gone, n_past);            /* of the stored keys */
    size_t n_skipped = n_gone + n_staying - n_past; /* fresh keys that are already too old */
    if (n_leaving > 0 && n_staying > 0) {
        move_up(layer->self.k, slot, n_leaving, n_staying);
        move_up(layer->self.v, slot, n_leaving, n_staying);
    }
    copy_rows(run, fresh, sequence->first + n_skipped, layer->self, slot + n_staying,
              sequence->length - n_skipped);
}

/* A pass of many tokens may need more keys at once than a slot holds. Returns how many, or 0. */
static size_t count_spilled(const CacheLayer *layer, const Layout *layout) {
    size_t n_rows = 0;
    bool spills = false;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        Sequence sequence = layout->sequences[b];
        spills |=
            sequence.length > 1 && count_dropped(layer, sequence.n_past + sequence.length) > 0;
        n_rows += sequence.n_past - count_dropped(layer, sequence.n_past) + sequence.length;
    }
    return spills ? n_rows : 0;
}

KeysValues cache_append(Run *run, const Cache *cache, size_t layer, const Layout *layout,
                        KeysValues fresh, Layout *keys) {
    const CacheLayer *own = &cache->layers[layer];
    size_t n_spilled = count_spilled(own, layout);
    KeysValues all =
        n_spilled ? create_rows(&run->scratch, n_spilled, own->self.k.n_cols) : own->self;
    *keys = (Layout){.sequences = ARENA_NEW(&run->scratch, Sequence, layout->n_sequences)};
    for (size_t b = 0, at = 0; b < layout->n_sequences && run_ok(run); b++) {
        const Sequence *sequence = &layout->sequences[b];
        size_t slot = cache->slots[b] * own->capacity, n = sequence->n_past + sequence->length;
        size_t first = slot - count_dropped(own, n); /* the row of key 0, which may wrap round */
        if (n_spilled) {
            size_t n_held = sequence->n_past - count_dropped(own, sequence->n_past);
            copy_rows(run, own->self, slot, all, at, n_held);
            copy_rows(run, fresh, sequence->first, all, at + n_held, sequence->length);
            first = at + n_held - sequence->n_past;
            at += n_held + sequence->length;
        }
        store(run, own, slot, sequence, fresh);
        layout_append(keys, (Sequence){.first = first, .length = n, .row = sequence->row});
    }
    return all;
}

KeysValues cache_keep_source(Run *run, const Cache *cache, size_t layer, KeysValues fresh) {
    copy_rows(run, fresh, 0, cache->layers[layer].cross, 0, fresh.k.n_rows);
    return cache->layers[layer].cross;
}

void cache_restore(const Cache *cache, size_t layer, size_t slot, size_t n_tokens, size_t first,
                   KeysValues known) {
    const CacheLayer *own = &cache->layers[layer];
    size_t n_gone = count_dropped(own, n_tokens), end = size_min(first + known.k.n_rows, n_tokens);
    size_t size = known.k.n_cols * sizeof(float);
    for (size_t i = size_max(first, n_gone); i < end; i++) {
        size_t row = slot * own->capacity + i - n_gone;
        memcpy(view_row(own->self.k, row), view_row(known.k, i - first), size);
        memcpy(view_row(own->self.v, row), view_row(known.v, i - first), size);
    }
}

void cache_fork(Run *run, const Cache *cache, size_t from_slot, size_t to_slot, size_t n_tokens) {
    size_t n = cache->n_memory + n_tokens;
    for (size_t i = 0; i < cache->n_layers; i++) {
        const CacheLayer *layer = &cache->layers[i];
        copy_rows(run, layer->self, from_slot * layer->capacity, layer->self,
                  to_slot * layer->capacity, n - count_dropped(layer, n));
    }
}
