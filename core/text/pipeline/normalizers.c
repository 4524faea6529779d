/*
 * The normalizers of tokenizer.json, each read into steps that rewrite text. Most map one character
 * at a time. Their odd ranges are those of `tokenizers`, which took them from BERT and
 * SentencePiece.
 */
#include <utf8proc.h>

#include "core/json/base64.h"
#include "core/text/pipeline/steps.h"

typedef struct {
    int32_t first, last;
} CharRange;

static bool is_within(int32_t c, const CharRange *sorted, size_t n_ranges) {
    for (size_t i = 0; i < n_ranges && c >= sorted[i].first; i++)
        if (c <= sorted[i].last)
            return true;
    return false;
}

size_t map_to_lowercase(int32_t c, int32_t mapped[MAX_MAPPED]) {
    mapped[0] = utf8proc_tolower(c);
    mapped[1] = 0x307;
    return c == 0x130 ? 2 : 1; /* the Turkish capital İ keeps its dot */
}

static size_t map_without_controls(int32_t c, int32_t mapped[MAX_MAPPED]) {
    mapped[0] = char_is_space(c) ? ' ' : c;
    if ((c >= ' ' && c <= '~') || c == '\t' || c == '\n' || c == '\r')
        return 1;
    utf8proc_category_t category = utf8proc_category(c);
    return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
           category != UTF8PROC_CATEGORY_CO && c != 0xFFFD;
}

static size_t map_chinese_apart(int32_t c, int32_t mapped[MAX_MAPPED]) {
    static const CharRange chinese[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    bool is_chinese = is_within(c, chinese, COUNT_OF(chinese));
    mapped[0] = mapped[2] = ' ';
    mapped[is_chinese ? 1 : 0] = c;
    return is_chinese ? 3 : 1;
}

static size_t map_without_accents(int32_t c, int32_t mapped[MAX_MAPPED]) {
    mapped[0] = c;
    return c < 0x80 || utf8proc_category(c) != UTF8PROC_CATEGORY_MN;
}

static size_t map_without_marks(int32_t c, int32_t mapped[MAX_MAPPED]) {
    mapped[0] = c;
    return !char_is_mark(c);
}

static size_t map_as_nmt(int32_t c, int32_t mapped[MAX_MAPPED]) {
    static const CharRange dropped[] = {{0x01, 0x08}, {0x0B, 0x0B}, {0x0E, 0x1F},
                                        {0x7F, 0x7F}, {0x8F, 0x8F}, {0x9F, 0x9F}};
    static const CharRange spaces[] = {{0x09, 0x0D},     {0x1680, 0x1680}, {0x200B, 0x200F},
                                       {0x2028, 0x2029}, {0x2581, 0x2581}, {0xFEFF, 0xFEFF},
                                       {0xFFFD, 0xFFFD}};
    mapped[0] = is_within(c, spaces, COUNT_OF(spaces)) ? ' ' : c;
    return !is_within(c, dropped, COUNT_OF(dropped));
}

static void add_map(Section section, Steps *steps, CharMap *map) {
    steps_add(section, steps, (EncodeStep){rewrite_chars, .map = map});
}

static void read_bert(Section section, void *steps) {
    bool lowers = section_flag(section, "lowercase", true);
    if (section_flag(section, "clean_text", true))
        add_map(section, steps, map_without_controls);
    if (section_flag(section, "handle_chinese_chars", true))
        add_map(section, steps, map_chinese_apart);
    if (section_flag(section, "strip_accents", lowers)) {
        steps_add(section, steps, (EncodeStep){rewrite_normal_form});
        add_map(section, steps, map_without_accents);
    }
    if (lowers)
        add_map(section, steps, map_to_lowercase);
}

static void read_lowercase(Section section, void *steps) {
    add_map(section, steps, map_to_lowercase);
}

static void read_strip_accents(Section section, void *steps) {
    add_map(section, steps, map_without_marks);
}

static void read_nmt(Section section, void *steps) {
    add_map(section, steps, map_as_nmt);
}

static void read_normal_form(Section section, void *steps) {
    const char *name = json_text(section_get(section, "type")).data;
    EncodeStep step = {rewrite_normal_form,
                       .form = {.is_compatible = strchr(name, 'K'), .composes = strchr(name, 'C')}};
    steps_add(section, steps, step);
}

static void read_strip(Section section, void *steps) {
    EncodeStep step = {rewrite_strip, .strip = {section_flag(section, "strip_left", true),
                                                section_flag(section, "strip_right", true)}};
    steps_add(section, steps, step);
}

static void read_replace(Section section, void *steps) {
    EncodeStep step = {rewrite_replace, .pattern = pattern_read(section),
                       .text = section_text(section, "content", NULL)};
    steps_add(section, steps, step);
}

static void read_prepend(Section section, void *steps) {
    steps_add(section, steps,
              (EncodeStep){rewrite_prepend, .text = section_text(section, "prepend", NULL)});
}

static void read_byte_level(Section section, void *steps) {
    section.loader->spelling->is_byte_level = true;
    steps_add(section, steps, (EncodeStep){rewrite_bytes});
}

/* In the loader's scratch. Empty if the member is absent. */
static Text read_base64(Section section, const char *key) {
    Text text = section_get(section, key) ? json_text(section_need(section, key, JSON_STRING))
                                          : text_of("");
    uint8_t *bytes = arena_alloc(&section.loader->run->scratch, text.size, 1);
    size_t size;
    if (bytes && base64_decode(text, bytes, &size))
        return (Text){(const char *)bytes, size};
    section_reject(section, "`%s` is not base64", key);
    return text_of("");
}

static void read_precompiled(Section section, void *steps) {
    const Charsmap *map = charsmap_read(section, read_base64(section, "precompiled_charsmap"));
    steps_add(section, steps, (EncodeStep){rewrite_graphemes, .charsmap = map});
}

static const ComponentType TYPES[] = {
    {"BertNormalizer", "clean_text handle_chinese_chars strip_accents lowercase", read_bert},
    {"ByteLevel", "", read_byte_level},
    {"Lowercase", "", read_lowercase},
    {"NFC", "", read_normal_form},
    {"NFD", "", read_normal_form},
    {"NFKC", "", read_normal_form},
    {"NFKD", "", read_normal_form},
    {"Nmt", "", read_nmt},
    {"Precompiled", "precompiled_charsmap", read_precompiled},
    {"Prepend", "prepend", read_prepend},
    {"Replace", "pattern content", read_replace},
    {"Strip", "strip_left strip_right", read_strip},
    {"StripAccents", "", read_strip_accents},
};

const Stage NORMALIZER_STAGE = {"normalizer", "normalizers", TYPES, COUNT_OF(TYPES)};
