#include "core/text/models/vocab.h"

#include <sys/random.h>
#include <xxhash.h>

#include "core/base/size.h"

static Text item_text(const Vocab *vocab, uint32_t link) {
    const VocabItem *item = &vocab->items[link - 1];
    return (Text){vocab->bytes + item->offset, item->size};
}

/* The slot that holds the text, or the empty one where it belongs. */
static uint32_t *slot_of(const Vocab *vocab, Text text) {
    for (size_t i = XXH3_64bits_withSeed(text.data, text.size, vocab->seed);; i++) {
        uint32_t *slot = &vocab->by_hash[i & vocab->hash_mask];
        if (!*slot || text_equals(item_text(vocab, *slot), text))
            return slot;
    }
}

void vocab_build(Vocab *vocab, Section section, const Entry *entries, size_t n_entries) {
    *vocab = (Vocab){.n_items = n_entries, .hash_mask = 1};
    if (getrandom(&vocab->seed, sizeof vocab->seed, GRND_NONBLOCK) < 0)
        vocab->seed = (uintptr_t)vocab;
    size_t size = 0;
    for (size_t i = 0; i < n_entries; i++) {
        size += entries[i].text.size;
        vocab->n_ids = size_max(vocab->n_ids, (size_t)entries[i].id + 1);
    }
    while (vocab->hash_mask < 2 * n_entries)
        vocab->hash_mask = 2 * vocab->hash_mask + 1;
    if (vocab->n_ids > MAX_TOKEN_ID + 1 || size > UINT32_MAX)
        section_refuse(section, "a vocabulary of more than %d tokens or 4 GiB", MAX_TOKEN_ID + 1);

    Arena *arena = section.loader->arena;
    vocab->bytes = arena_alloc(arena, size, 1);
    vocab->items = arena_alloc(arena, n_entries, sizeof *vocab->items);
    vocab->by_hash = ARENA_NEW(arena, uint32_t, vocab->hash_mask + 1);
    vocab->by_id = ARENA_NEW(arena, uint32_t, vocab->n_ids);
    for (uint32_t i = 0, offset = 0; vocab->by_id && i < n_entries; i++) {
        Text text = entries[i].text;
        memcpy(vocab->bytes + offset, text.data, text.size);
        vocab->items[i] = (VocabItem){offset, (uint32_t)text.size, entries[i].id};
        offset += (uint32_t)text.size;
        *slot_of(vocab, text) = vocab->by_id[entries[i].id] = i + 1;
    }
}

Entry *vocab_read(Vocab *vocab, Section section) {
    json_t *object = section_need(section, "vocab", JSON_OBJECT), *id;
    Entry *entries = ARENA_NEW(&section.loader->run->scratch, Entry, json_object_size(object));
    if (!entries)
        return NULL;
    const char *key;
    size_t n_entries = 0, key_size;
    json_object_keylen_foreach (object, key, key_size, id)
        entries[n_entries++] = (Entry){{key, key_size}, section_to_id(section, id, key)};
    vocab_build(vocab, section, entries, n_entries);
    return section_ok(section) ? entries : NULL;
}

int32_t vocab_find(const Vocab *vocab, Text text) {
    uint32_t link = *slot_of(vocab, text);
    return link ? vocab->items[link - 1].id : -1;
}

Text vocab_text(const Vocab *vocab, int32_t id) {
    uint32_t link = id >= 0 && (size_t)id < vocab->n_ids ? vocab->by_id[id] : 0;
    return link ? item_text(vocab, link) : (Text){0};
}

int32_t vocab_read_id(const Vocab *vocab, Section section, const char *key, bool is_required) {
    if (!is_required && !section_get(section, key))
        return -1;
    Text token = json_text(section_need(section, key, JSON_STRING));
    int32_t id = section_ok(section) ? vocab_find(vocab, token) : -1;
    if (id < 0 && is_required)
        section_reject(section, "`%s` is \"%.60s\", which is not in the vocabulary", key,
                       token.data);
    return id;
}
