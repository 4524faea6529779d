/*
 * What happens to text before the model sees it. Every normalizer and pre-tokenizer of the
 * reference is a short list of steps, and a step either rewrites text or splits it.
 */
#pragma once

#include "core/text/aligned.h"
#include "core/text/charsmap.h"
#include "core/text/pattern.h"

enum { MAX_STEPS = 32, MAX_MAPPED = 3 };

typedef struct EncodeStep EncodeStep;

/* `source` is not empty. Returns part of it, or what was written to the empty `draft`. */
typedef Aligned Rewrite(const EncodeStep *step, Aligned source, Draft *draft);

/* Writes what a character becomes, and returns how many characters that is. */
typedef size_t CharMap(int32_t c, int32_t mapped[MAX_MAPPED]);

/* What a split does with the matches. */
typedef enum {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_WITH_PREVIOUS,
    SPLIT_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} SplitBehavior;

struct EncodeStep {
    Rewrite *rewrite; /* NULL for a split */
    Pattern pattern;
    Text text;
    union {
        CharMap *map;
        const Charsmap *charsmap;
        struct {
            bool is_compatible, composes;
        } form;
        struct {
            bool left, right;
        } strip;
        struct {
            bool unless_present, only_at_start;
        } prepend;
        struct {
            SplitBehavior behavior;
            bool is_inverted;
        } split;
    };
};

typedef struct {
    EncodeStep items[MAX_STEPS];
    size_t count;
} Steps;

void steps_add(Spec spec, Steps *steps, EncodeStep step);

Rewrite rewrite_chars;   /* by `map` */
Rewrite rewrite_replace; /* `pattern` by `text` */
Rewrite rewrite_prepend; /* `text` */
Rewrite rewrite_strip;
Rewrite rewrite_bytes;       /* into GPT-2's alphabet */
Rewrite rewrite_normal_form; /* NFC and its kin */
Rewrite rewrite_graphemes;   /* by `charsmap` */

CharMap map_to_lowercase;

/* Both read into a Steps. */
extern const Stage NORMALIZER_STAGE, PRE_TOKENIZER_STAGE;

/* Runs steps that only rewrite. The result lasts until the drafts' next use. */
Aligned steps_normalize(Work *work, const Steps *steps, Aligned source, Draft drafts[2]);

typedef struct {
    Work *work;
    const Steps *steps;
    void (*take_word)(void *context, Aligned word);
    void *context;
    Draft drafts[MAX_STEPS];
} Splitter;

/* Hands each word over as soon as it is found, so that no list of words is ever kept. */
void steps_split(Splitter *splitter, Aligned source);

/* Settings that a pre-tokenizer shares with the decoder of the same name. */
#define BYTE_LEVEL_SETTINGS "add_prefix_space trim_offsets use_regex"
#define METASPACE_SETTINGS "replacement str_rep add_prefix_space prepend_scheme split"

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } PrependScheme;

PrependScheme metaspace_read_scheme(Spec spec);
