#include "core/text/pipeline/precompiled.h"

#include <endian.h>
#include <utf8proc.h>

#include "core/text/pipeline/steps.h"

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

const Charsmap *charsmap_read(Section section, Text bytes) {
    Charsmap *map = ARENA_NEW(section.loader->arena, Charsmap, 1);
    if (!map || bytes.size == 0)
        return map;
    size_t n_units = bytes.size >= 4 ? read_u32(bytes.data) / 4 : 0;
    if (n_units == 0 || n_units >= bytes.size / 4 ||
        !are_replacements(text_slice(bytes, 4 + 4 * n_units, bytes.size))) {
        section_reject(section, "`precompiled_charsmap` is damaged");
        return NULL;
    }
    Text rest = text_slice(bytes, 4 + 4 * n_units, bytes.size);
    uint32_t *units = arena_alloc(section.loader->arena, n_units, sizeof *units);
    rest.data = arena_copy(section.loader->arena, rest.data, rest.size);
    *map = (Charsmap){.units = units, .n_units = n_units, .replacements = rest};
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

enum { LONGEST_WHOLE_GRAPHEME = 5 };

typedef struct {
    Builder *builder;
    AlignedText source;
    size_t at;
    CharEdit last; /* held back, since it also uses up what is deleted after it; c < 0 at first */
} Writer;

static void put(Writer *writer, CharEdit edit) {
    if (writer->last.c >= 0)
        builder_put_edit(writer->builder, writer->last, writer->source, &writer->at);
    writer->last = edit;
}

static void replace(Writer *writer, Text old, Text new) {
    size_t in_old = 0;
    for (size_t in_new = 0; in_new < new.size;) {
        put(writer, (CharEdit){utf8_next(new.data, &in_new), in_old < old.size});
        if (in_old < old.size)
            in_old += utf8_size(old.data[in_old]);
    }
    for (; in_old < old.size; in_old += utf8_size(old.data[in_old]))
        writer->last.n_used++;
}

static size_t grapheme_end(Workspace *ws, Text text, size_t at) {
    int32_t state = 0, before = utf8_next(text.data, &at);
    for (size_t next = at; next < text.size && workspace_continue(ws); at = next) {
        int32_t c = utf8_next(text.data, &next);
        bool are_ascii = (before | c) < 0x80 && before != '\r';
        if (are_ascii || utf8proc_grapheme_break_stateful(before, c, &state))
            break;
        before = c;
    }
    return at;
}

/*
 * The Precompiled normalizer. It is not SentencePiece's use of the same rules: a short grapheme
 * is replaced whole by the rule for its shortest start, and any other character by character.
 */
AlignedText rewrite_graphemes(const EncodeStep *step, AlignedText source, Builder *builder) {
    Writer writer = {builder, source, .last.c = -1};
    for (size_t at = 0, end; at < source.text.size && workspace_continue(builder->ws); at = end) {
        end = grapheme_end(builder->ws, source.text, at);
        Text old = text_slice(source.text, at, end), new;
        if (old.size <= LONGEST_WHOLE_GRAPHEME && charsmap_find(step->charsmap, old, false, &new)) {
            replace(&writer, old, new);
            continue;
        }
        for (; at < end && workspace_continue(builder->ws); at += old.size) {
            new = old = (Text){source.text.data + at, utf8_size(source.text.data[at])};
            charsmap_find(step->charsmap, old, false, &new);
            replace(&writer, old, new);
        }
    }
    put(&writer, (CharEdit){0});
    return builder_result(builder);
}
