#include "core/text/charsmap.h"

#include <endian.h>

#include "core/text/unicode.h"

/* A damaged trie can have cycles. Real rules are a few characters long. */
enum { MAX_RULE_SIZE = 64, MAX_REPLACEMENT_SIZE = 1024 };

static uint32_t read_u32(const char *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static bool are_replacements(Text text) {
    for (size_t at = 0, size; at < text.size; at += size + 1)
        if ((size = strnlen(text.data + at, text.size - at)) > MAX_REPLACEMENT_SIZE)
            return false;
    return utf8_is_valid(text);
}

const Charsmap *charsmap_read(Spec spec, Text bytes) {
    Charsmap *map = ARENA_NEW(spec.loader->arena, Charsmap, 1);
    if (!map || bytes.size == 0)
        return map;
    size_t n_units = bytes.size >= 4 ? read_u32(bytes.data) / 4 : 0;
    if (n_units == 0 || n_units >= bytes.size / 4 ||
        !are_replacements(text_slice(bytes, 4 + 4 * n_units, bytes.size))) {
        spec_reject(spec, "`precompiled_charsmap` is damaged");
        return NULL;
    }
    Text rest = text_slice(bytes, 4 + 4 * n_units, bytes.size);
    uint32_t *units = arena_alloc(spec.loader->arena, n_units, sizeof *units);
    *map = (Charsmap){
        units, n_units, {arena_copy(spec.loader->arena, rest.data, rest.size), rest.size}};
    for (size_t i = 0; units && i < n_units; i++)
        units[i] = read_u32(bytes.data + 4 + 4 * i);
    return map;
}

/* The layout of a unit is that of the Darts-clone library. */
#define IS_LEAF 0x80000000u
#define HAS_LEAF 0x100u

static size_t unit_offset(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & 0x200 ? 8 : 0);
}

size_t charsmap_find(const Charsmap *map, Text text, bool wants_longest, Text *replacement) {
    size_t found = 0, at = map->n_units ? unit_offset(map->units[0]) : 0;
    for (size_t size = 1; size <= text.size && size <= MAX_RULE_SIZE; size++) {
        uint8_t byte = (uint8_t)text.data[size - 1];
        at ^= byte;
        if (byte == 0 || at >= map->n_units || (map->units[at] & (IS_LEAF | 0xFF)) != byte)
            break;
        bool has_leaf = map->units[at] & HAS_LEAF;
        at ^= unit_offset(map->units[at]);
        if (!has_leaf || at >= map->n_units)
            continue;
        size_t offset = map->units[at] & ~IS_LEAF;
        /* Whatever the file holds, the text stays whole characters. */
        if (offset >= map->replacements.size ||
            utf8_is_continuation(map->replacements.data[offset]) ||
            (size < text.size && utf8_is_continuation(text.data[size])))
            continue;
        *replacement = text_of(map->replacements.data + offset);
        found = size;
        if (!wants_longest)
            break;
    }
    return found;
}
