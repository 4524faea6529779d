/* The reference's pre-tokenizers, as steps. */
#include "core/text/steps.h"

static const char GPT2_WORDS[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static void add_split(Spec spec, Steps *steps, Pattern pattern, SplitBehavior behavior) {
    steps_add(spec, steps, (EncodeStep){.pattern = pattern, .split.behavior = behavior});
}

static SplitBehavior read_behavior(Spec spec) {
    static const char *const names[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    return (SplitBehavior)spec_choice(spec, "behavior", names, SPLIT_ISOLATED);
}

static void read_whitespace_split(Spec spec, void *steps) {
    add_split(spec, steps, (Pattern){.is_member = char_is_space}, SPLIT_REMOVED);
}

static void read_whitespace(Spec spec, void *steps) {
    read_whitespace_split(spec, steps);
    add_split(spec, steps, (Pattern){.is_member = char_is_word}, SPLIT_CONTIGUOUS);
}

static void read_punctuation(Spec spec, void *steps) {
    add_split(spec, steps, (Pattern){.is_member = char_is_punctuation}, read_behavior(spec));
}

static void read_bert(Spec spec, void *steps) {
    read_whitespace_split(spec, steps);
    read_punctuation(spec, steps);
}

static void read_digits(Spec spec, void *steps) {
    add_split(spec, steps, (Pattern){.is_member = char_is_number},
              spec_flag(spec, "individual_digits", false) ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS);
}

static void read_delimiter(Spec spec, void *steps) {
    add_split(spec, steps, (Pattern){.literal = spec_char(spec, "delimiter")}, SPLIT_REMOVED);
}

static void read_split(Spec spec, void *steps) {
    EncodeStep step = {.pattern = pattern_read(spec),
                       .split = {read_behavior(spec), spec_flag(spec, "invert", false)}};
    steps_add(spec, steps, step);
}

static void read_byte_level(Spec spec, void *steps) {
    spec.loader->spelling->is_byte_level = true;
    if (spec_flag(spec, "add_prefix_space", true))
        steps_add(
            spec, steps,
            (EncodeStep){rewrite_prepend, .text = text_of(" "), .prepend.unless_present = true});
    if (spec_flag(spec, "use_regex", true))
        add_split(spec, steps, (Pattern){regex_compile(spec, text_of(GPT2_WORDS))}, SPLIT_ISOLATED);
    steps_add(spec, steps, (EncodeStep){rewrite_bytes});
}

PrependScheme metaspace_read_scheme(Spec spec) {
    static const char *const names[] = {"always", "first", "never", NULL};
    PrependScheme scheme =
        (PrependScheme)spec_choice(spec, "prepend_scheme", names, PREPEND_ALWAYS);
    return spec_flag(spec, "add_prefix_space", true) ? scheme : PREPEND_NEVER;
}

static void read_metaspace(Spec spec, void *steps) {
    Text marker = spec.loader->spelling->space_marker = spec_char(spec, "replacement");
    PrependScheme scheme = metaspace_read_scheme(spec);
    steps_add(spec, steps, (EncodeStep){rewrite_replace, {.literal = text_of(" ")}, marker});
    if (scheme != PREPEND_NEVER)
        steps_add(spec, steps,
                  (EncodeStep){rewrite_prepend, .text = marker,
                               .prepend = {.unless_present = true,
                                           .only_at_start = scheme == PREPEND_FIRST}});
    if (spec_flag(spec, "split", true))
        add_split(spec, steps, (Pattern){.literal = marker}, SPLIT_WITH_NEXT);
}

static const PartKind KINDS[] = {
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

const Stage PRE_TOKENIZER_STAGE = {"pre_tokenizer", "pretokenizers", KINDS, COUNT_OF(KINDS)};
