/*
 * The post-processor: which special tokens go around a text or a pair, and with what type ids.
 * BERT's and RoBERTa's are read into the same templates as TemplateProcessing, so encoding knows
 * one kind.
 */
#pragma once

#include "core/text/section.h"

enum { MAX_SLOTS = 32 };

typedef struct {
    int32_t sequence; /* 0 or 1 for the tokens of that text; -1 for the one token `id` */
    int32_t id, type_id;
} Slot;

/* Has each of its texts exactly once. */
typedef struct {
    Slot slots[MAX_SLOTS];
    size_t n_slots;
} Template;

typedef struct {
    Template templates[2]; /* for one text, and for a pair */
    bool trims_offsets;    /* leaves a token's spaces out of its offsets */
    bool keeps_prefix_space;
} PostProcessor;

void post_processor_read(PostProcessor *post, Section document);

/* The usual templates, with no trimming of offsets. */
PostProcessor post_processor_bert(int32_t cls, int32_t sep);
PostProcessor post_processor_roberta(int32_t cls, int32_t sep);
PostProcessor post_processor_around(int32_t bos, int32_t eos); /* each text; either may be -1 */
PostProcessor post_processor_after_both(int32_t eos);

void post_processor_clear_types(PostProcessor *post);
