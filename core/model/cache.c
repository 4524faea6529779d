#include "core/model/cache.h"

#include "core/base/size.h"

static KeysValues *create_layers(Run *run, const Arch *arch, size_t n_rows) {
    size_t stack = arch_last_stack(arch), n_layers = arch->n_layers[stack];
    const LayerSpec *spec = arch_layer(arch, stack, 0);
    size_t d_keys = spec->n_key_heads * spec->d_head, n_values = size_mul(n_rows, d_keys);
    KeysValues *layers = ARENA_NEW(&run->kept, KeysValues, n_layers);
    float *data = arena_alloc(&run->kept, size_mul(2 * n_layers, n_values), sizeof *data);
    for (size_t i = 0; data && i < n_layers; i++) {
        layers[i].k = view_of(data + 2 * i * n_values, n_rows, d_keys);
        layers[i].v = view_of(data + (2 * i + 1) * n_values, n_rows, d_keys);
    }
    return layers;
}

Cache cache_create(Run *run, const Arch *arch, size_t n_slots, size_t capacity,
                   size_t n_source_tokens) {
    Cache cache = {.n_layers = arch->n_layers[arch_last_stack(arch)], .capacity = capacity};
    cache.self = create_layers(run, arch, size_mul(n_slots, capacity));
    if (n_source_tokens > 0)
        cache.cross = create_layers(run, arch, n_source_tokens);
    return cache;
}

Layout cache_keys(Run *run, const Cache *cache, const Layout *fresh) {
    Layout keys = {.sequences = ARENA_NEW(&run->scratch, Sequence, fresh->n_sequences)};
    for (size_t b = 0; keys.sequences && b < fresh->n_sequences; b++) {
        const Sequence *sequence = &fresh->sequences[b];
        layout_append(&keys, (Sequence){.first = cache->slots[b] * cache->capacity,
                                        .length = sequence->n_past + sequence->length,
                                        .row = sequence->row});
    }
    return keys;
}

static void copy_rows(Run *run, KeysValues from, size_t from_row, KeysValues to, size_t to_row,
                      size_t n_rows) {
    if (!run_ok(run))
        return;
    op_copy(run, view_rows(from.k, from_row, n_rows), view_rows(to.k, to_row, n_rows));
    op_copy(run, view_rows(from.v, from_row, n_rows), view_rows(to.v, to_row, n_rows));
}

KeysValues cache_append(Run *run, const Cache *cache, size_t layer, const Layout *layout,
                        KeysValues fresh) {
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Sequence *sequence = &layout->sequences[b];
        copy_rows(run, fresh, sequence->first, cache->self[layer],
                  cache->slots[b] * cache->capacity + sequence->n_past, sequence->length);
    }
    return cache->self[layer];
}

KeysValues cache_keep_source(Run *run, const Cache *cache, size_t layer, KeysValues fresh) {
    copy_rows(run, fresh, 0, cache->cross[layer], 0, fresh.k.n_rows);
    return cache->cross[layer];
}

void cache_fork(Run *run, const Cache *cache, size_t from_slot, size_t to_slot, size_t n_tokens) {
    for (size_t layer = 0; layer < cache->n_layers; layer++)
        copy_rows(run, cache->self[layer], from_slot * cache->capacity, cache->self[layer],
                  to_slot * cache->capacity, cache->n_memory + n_tokens);
}
