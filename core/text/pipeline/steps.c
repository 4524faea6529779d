#include "core/text/pipeline/steps.h"

#include <assert.h>

void steps_add(Section section, Steps *steps, EncodeStep step) {
    if (steps->count < MAX_STEPS)
        steps->items[steps->count++] = step;
    else
        section_refuse(section, "a Sequence of more than %d steps", MAX_STEPS);
}

AlignedText rewrite_chars(const EncodeStep *step, AlignedText source, Builder *builder) {
    size_t n_done = 0; /* characters that stay as they are are copied in stretches */
    for (size_t at = 0; at < source.text.size && workspace_continue(builder->ws);) {
        size_t start = at;
        int32_t c = utf8_next(source.text.data, &at), mapped[MAX_MAPPED];
        size_t n_mapped = step->map(c, mapped);
        if (n_mapped == 1 && mapped[0] == c)
            continue;
        builder_copy(builder, aligned_slice(source, n_done, start));
        for (size_t i = 0; i < n_mapped; i++)
            builder_put_char(builder, mapped[i], source.spans[start]);
        n_done = at;
    }
    if (n_done == 0)
        return source;
    builder_copy(builder, aligned_slice(source, n_done, source.text.size));
    return builder_result(builder);
}

AlignedText rewrite_replace(const EncodeStep *step, AlignedText source, Builder *builder) {
    for (Scan scan = {builder->ws, &step->pattern, source.text}; scan_next(&scan);)
        if (scan.is_match)
            builder_put_text(builder, step->text, aligned_span_before(source, scan.range.end));
        else
            builder_copy(builder, aligned_slice(source, scan.range.start, scan.range.end));
    return builder_result(builder);
}

AlignedText rewrite_prepend(const EncodeStep *step, AlignedText source, Builder *builder) {
    if ((step->prepend.unless_present && text_has_prefix(source.text, step->text)) ||
        (step->prepend.only_at_start && source.spans->start > 0))
        return source;
    builder_put_text(builder, step->text, *source.spans);
    builder_copy(builder, source);
    return builder_result(builder);
}

AlignedText rewrite_strip(const EncodeStep *step, AlignedText source, Builder *builder) {
    (void)builder;
    size_t start = step->strip.left ? spaces_after(source.text, 0) : 0, end = source.text.size;
    return aligned_slice(source, start,
                         step->strip.right ? spaces_before(source.text, end, start) : end);
}

AlignedText rewrite_bytes(const EncodeStep *step, AlignedText source, Builder *builder) {
    (void)step;
    for (size_t i = 0; i < source.text.size && workspace_continue(builder->ws); i++)
        builder_put_char(builder, byte_to_char((uint8_t)source.text.data[i]), source.spans[i]);
    return builder_result(builder);
}

static AlignedText rewrite(Workspace *ws, const EncodeStep *step, AlignedText source,
                           Builder *builder) {
    builder_restart(builder, ws, source.text.size);
    if (run_ok(ws->run))
        source = step->rewrite(step, source, builder);
    if (!run_ok(ws->run))
        source.text.size = 0;
    return source;
}

AlignedText steps_normalize(Workspace *ws, const Steps *steps, AlignedText source,
                            Builder builders[2]) {
    size_t turn = 0;
    for (size_t i = 0; i < steps->count && source.text.size > 0; i++) {
        assert(steps->items[i].rewrite); /* a normalizer never splits */
        source = rewrite(ws, &steps->items[i], source, &builders[turn]);
        turn ^= builders[turn].size > 0;
    }
    return source;
}

/* Whether two neighbouring stretches are one piece, by whether each is a match. */
static const bool JOINS[][2][2] = {
    [SPLIT_WITH_PREVIOUS] = {[false][true] = true},
    [SPLIT_WITH_NEXT] = {[true][false] = true},
    [SPLIT_CONTIGUOUS] = {[false][false] = true, [true][true] = true},
};

static void run_from(Splitter *splitter, size_t index, AlignedText source);

static void split(Splitter *splitter, size_t index, AlignedText source) {
    const EncodeStep *step = &splitter->steps->items[index];
    SplitBehavior behavior = step->split.behavior;
    Range piece = {0};
    bool was_match = false;
    for (Scan scan = {splitter->ws, &step->pattern, source.text}; scan_next(&scan);) {
        bool is_match = scan.is_match != step->split.is_inverted;
        if (!JOINS[behavior][was_match][is_match]) {
            run_from(splitter, index + 1, aligned_slice(source, piece.start, piece.end));
            piece.start = is_match && behavior == SPLIT_REMOVED ? scan.range.end : scan.range.start;
        }
        piece.end = scan.range.end;
        was_match = is_match;
    }
    run_from(splitter, index + 1, aligned_slice(source, piece.start, piece.end));
}

static void run_from(Splitter *splitter, size_t index, AlignedText source) {
    for (; source.text.size > 0 && run_ok(splitter->ws->run); index++) {
        if (index == splitter->steps->count) {
            splitter->take_word(splitter->context, source);
            return;
        }
        const EncodeStep *step = &splitter->steps->items[index];
        if (!step->rewrite) {
            split(splitter, index, source);
            return;
        }
        source = rewrite(splitter->ws, step, source, &splitter->builders[index]);
    }
}

void steps_split(Splitter *splitter, AlignedText source) {
    run_from(splitter, 0, source);
}
