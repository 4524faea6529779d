#include "core/text/steps.h"

void steps_add(Spec spec, Steps *steps, EncodeStep step) {
    if (steps->count < MAX_STEPS)
        steps->items[steps->count++] = step;
    else
        spec_refuse(spec, "a Sequence of more than %d steps", MAX_STEPS);
}

Aligned rewrite_chars(const EncodeStep *step, Aligned source, Draft *draft) {
    size_t n_done = 0; /* characters that stay as they are are copied in stretches */
    for (size_t at = 0; at < source.text.size && work_continue(draft->work);) {
        size_t start = at;
        int32_t c = utf8_next(source.text.data, &at), mapped[MAX_MAPPED];
        size_t n_mapped = step->map(c, mapped);
        if (n_mapped == 1 && mapped[0] == c)
            continue;
        draft_copy(draft, aligned_slice(source, n_done, start));
        for (size_t i = 0; i < n_mapped; i++)
            draft_put_char(draft, mapped[i], source.spans[start]);
        n_done = at;
    }
    if (n_done == 0)
        return source;
    draft_copy(draft, aligned_slice(source, n_done, source.text.size));
    return draft_result(draft);
}

Aligned rewrite_replace(const EncodeStep *step, Aligned source, Draft *draft) {
    for (Scan scan = {draft->work, &step->pattern, source.text}; scan_next(&scan);)
        if (scan.is_match)
            draft_put_text(draft, step->text, aligned_span_before(source, scan.range.end));
        else
            draft_copy(draft, aligned_slice(source, scan.range.start, scan.range.end));
    return draft_result(draft);
}

Aligned rewrite_prepend(const EncodeStep *step, Aligned source, Draft *draft) {
    if ((step->prepend.unless_present && text_has_prefix(source.text, step->text)) ||
        (step->prepend.only_at_start && source.spans->start > 0))
        return source;
    draft_put_text(draft, step->text, *source.spans);
    draft_copy(draft, source);
    return draft_result(draft);
}

Aligned rewrite_strip(const EncodeStep *step, Aligned source, Draft *draft) {
    (void)draft;
    size_t start = step->strip.left ? spaces_after(source.text, 0) : 0, end = source.text.size;
    return aligned_slice(source, start,
                         step->strip.right ? spaces_before(source.text, end, start) : end);
}

Aligned rewrite_bytes(const EncodeStep *step, Aligned source, Draft *draft) {
    (void)step;
    for (size_t i = 0; i < source.text.size && work_continue(draft->work); i++)
        draft_put_char(draft, byte_to_char((uint8_t)source.text.data[i]), source.spans[i]);
    return draft_result(draft);
}

static Aligned rewrite(Work *work, const EncodeStep *step, Aligned source, Draft *draft) {
    draft_restart(draft, work, source.text.size);
    if (run_ok(work->run))
        source = step->rewrite(step, source, draft);
    if (!run_ok(work->run))
        source.text.size = 0;
    return source;
}

Aligned steps_normalize(Work *work, const Steps *steps, Aligned source, Draft drafts[2]) {
    size_t turn = 0;
    for (size_t i = 0; i < steps->count && source.text.size > 0; i++) {
        source = rewrite(work, &steps->items[i], source, &drafts[turn]);
        turn ^= drafts[turn].size > 0;
    }
    return source;
}

/* Whether two neighbouring stretches are one piece, by whether each is a match. */
static const bool JOINS[][2][2] = {
    [SPLIT_WITH_PREVIOUS] = {[false][true] = true},
    [SPLIT_WITH_NEXT] = {[true][false] = true},
    [SPLIT_CONTIGUOUS] = {[false][false] = true, [true][true] = true},
};

static void run_from(Splitter *splitter, size_t index, Aligned source);

static void split(Splitter *splitter, size_t index, Aligned source) {
    const EncodeStep *step = &splitter->steps->items[index];
    SplitBehavior behavior = step->split.behavior;
    Range piece = {0};
    bool was_match = false;
    for (Scan scan = {splitter->work, &step->pattern, source.text}; scan_next(&scan);) {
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

static void run_from(Splitter *splitter, size_t index, Aligned source) {
    for (; source.text.size > 0 && run_ok(splitter->work->run); index++) {
        if (index == splitter->steps->count) {
            splitter->take_word(splitter->context, source);
            return;
        }
        const EncodeStep *step = &splitter->steps->items[index];
        if (!step->rewrite) {
            split(splitter, index, source);
            return;
        }
        source = rewrite(splitter->work, step, source, &splitter->drafts[index]);
    }
}

void steps_split(Splitter *splitter, Aligned source) {
    run_from(splitter, 0, source);
}
