/*
 * The pre-tokenizers of tokenizer.json, which split text into the words that no token may span.
 * Each is read into splits by a pattern; ByteLevel and Metaspace also rewrite what they split.
 */
#include "core/text/pipeline/steps.h"

static const char GPT2_WORDS[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static void add_split(Section section, Steps *steps, Pattern pattern, SplitBehavior behavior) {
    steps_add(section, steps, (EncodeStep){.pattern = pattern, .split.behavior = behavior});
}

static SplitBehavior read_behavior(Section section) {
    static const char *const names[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    return (SplitBehavior)section_choice(section, "behavior", names, SPLIT_ISOLATED);
}

static void read_whitespace_split(Section section, void *steps) {
    add_split(section, steps, (Pattern){.is_member = char_is_space}, SPLIT_REMOVED);
}

static void read_whitespace(Section section, void *steps) {
    read_whitespace_split(section, steps);
    add_split(section, steps, (Pattern){.is_member = char_is_word}, SPLIT_CONTIGUOUS);
}

static void read_punctuation(Section section, void *steps) {
    add_split(section, steps, (Pattern){.is_member = char_is_punctuation}, read_behavior(section));
}

static void read_bert(Section section, void *steps) {
    read_whitespace_split(section, steps);
    read_punctuation(section, steps);
}

static void read_digits(Section section, void *steps) {
    add_split(section, steps, (Pattern){.is_member = char_is_number},
              section_flag(section, "individual_digits", false) ? SPLIT_ISOLATED
                                                                : SPLIT_CONTIGUOUS);
}

static void read_delimiter(Section section, void *steps) {
    add_split(section, steps, (Pattern){.literal = section_char(section, "delimiter")},
              SPLIT_REMOVED);
}

static void read_split(Section section, void *steps) {
    EncodeStep step = {.pattern = pattern_read(section),
                       .split = {read_behavior(section), section_flag(section, "invert", false)}};
    steps_add(section, steps, step);
}

static void read_byte_level(Section section, void *steps) {
    section.loader->spelling->is_byte_level = true;
    if (section_flag(section, "add_prefix_space", true))
        steps_add(
            section, steps,
            (EncodeStep){rewrite_prepend, .text = text_of(" "), .prepend.unless_present = true});
    if (section_flag(section, "use_regex", true))
        add_split(section, steps, (Pattern){.regex = regex_compile(section, text_of(GPT2_WORDS))},
                  SPLIT_ISOLATED);
    steps_add(section, steps, (EncodeStep){rewrite_bytes});
}

PrependScheme metaspace_read_scheme(Section section) {
    static const char *const names[] = {"always", "first", "never", NULL};
    PrependScheme scheme =
        (PrependScheme)section_choice(section, "prepend_scheme", names, PREPEND_ALWAYS);
    return section_flag(section, "add_prefix_space", true) ? scheme : PREPEND_NEVER;
}

static void read_metaspace(Section section, void *steps) {
    Text marker = section.loader->spelling->space_marker = section_char(section, "replacement");
    PrependScheme scheme = metaspace_read_scheme(section);
    steps_add(section, steps,
              (EncodeStep){rewrite_replace, .pattern.literal = text_of(" "), .text = marker});
    if (scheme != PREPEND_NEVER)
        steps_add(section, steps,
                  (EncodeStep){rewrite_prepend, .text = marker,
                               .prepend = {.unless_present = true,
                                           .only_at_start = scheme == PREPEND_FIRST}});
    if (section_flag(section, "split", true))
        add_split(section, steps, (Pattern){.literal = marker}, SPLIT_WITH_NEXT);
}

static const ComponentType TYPES[] = {
    {"BertPreTokenizer", "", read_bert},
    {"ByteLevel", BYTE_LEVEL_SETTINGS, read_byte_level},
    {"CharDelimiterSplit", "delimiter", read_delimiter},
    {"Digits", "individual_digits", read_digits},
    {"Metaspace", METASPACE_SETTINGS, read_metaspace},
    {"Punctuation", "behavior", read_punctuation},
    {"Split", "pattern behavior invert", read_split},
    {"Whitespace", "", read_whitespace},
    {"WhitespaceSplit", "", read_whitespace_split},
};

const Stage PRE_TOKENIZER_STAGE = {"pre_tokenizer", "pretokenizers", TYPES, COUNT_OF(TYPES)};
