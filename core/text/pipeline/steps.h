/*
 * What happens to text before the model sees it. Every normalizer and pre-tokenizer of
 * tokenizer.json is a short list of steps, and a step either rewrites text or splits it. So a few
 * loops keep the alignment and the limits for all of them, and a Sequence is just a longer list.
 */
#pragma once

#include "core/text/pipeline/aligned.h"
#include "core/text/pipeline/pattern.h"
#include "core/text/pipeline/precompiled.h"

enum { MAX_STEPS = 32, MAX_MAPPED = 3 };

typedef struct EncodeStep EncodeStep;

/* `source` is not empty. Returns part of it, or what was written to the empty `builder`. */
typedef AlignedText Rewrite(const EncodeStep *step, AlignedText source, Builder *builder);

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

void steps_add(Section section, Steps *steps, EncodeStep step);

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

/* Runs steps that only rewrite. The result lasts until the builders' next use. */
AlignedText steps_normalize(Workspace *ws, const Steps *steps, AlignedText source,
                            Builder builders[2]);

typedef struct {
    Workspace *ws;
    const Steps *steps;
    void (*take_word)(void *context, AlignedText word);
    void *context;
    Builder builders[MAX_STEPS];
} Splitter;

/* Hands each word over as soon as it is found, so that no list of words is ever kept. */
void steps_split(Splitter *splitter, AlignedText source);

/* Settings that a pre-tokenizer shares with the decoder of the same name. */
#define BYTE_LEVEL_SETTINGS "add_prefix_space trim_offsets use_regex"
#define METASPACE_SETTINGS "replacement str_rep add_prefix_space prepend_scheme split"

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } PrependScheme;

PrependScheme metaspace_read_scheme(Section section);
