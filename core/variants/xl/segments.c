#include "core/variants/xl/segments.h"

#include "core/base/size.h"

/* How far into its segment a token stands, `offset` tokens after the row's first. */
static size_t phase_of(Segmenting rule, const Origin *origin, size_t offset) {
    return rule.length ? (origin->position + offset) % rule.length : offset;
}

/* The key so many positions before `own`, stepping over the padding; at the furthest, the first. */
static size_t step_back(const Origin *origin, size_t own, size_t n_steps) {
    size_t n_tokens = own - origin->first_token;
    if (n_steps <= n_tokens)
        return own - n_steps;
    if (origin->memory.count == 0)
        return origin->first_token;
    return origin->memory.first + origin->memory.count -
           size_min(n_steps - n_tokens, origin->memory.count);
}

Span segments_around(const Segments *segments, const Sequence *keys, size_t own) {
    const Origin *origin = &segments->origins[keys->row];
    if (own < origin->first_token)
        return (Span){0, origin->first_token};
    size_t length = segments->rule.length;
    size_t phase = phase_of(segments->rule, origin, own - origin->first_token);
    size_t first = step_back(origin, own, phase);
    return (Span){first,
                  (length ? size_min(own + length - phase, keys->length) : keys->length) - first};
}

static Span visible(const Sparsity *sparsity, const Sequence *keys, size_t own, size_t n_behind) {
    const Segments *segments = (const Segments *)sparsity;
    const Origin *origin = &segments->origins[keys->row];
    if (own < origin->first_token)
        return (Span){0, 0};
    Segmenting rule = segments->rule;
    size_t n_seen = rule.slides
                        ? rule.memory_length - 1
                        : rule.memory_length + phase_of(rule, origin, own - origin->first_token);
    size_t first = step_back(origin, own, size_min(n_seen, n_behind));
    Span segment = segments_around(segments, keys, own);
    return (Span){first, segment.first + segment.count - first};
}

static size_t group_end(const Sparsity *sparsity, const Sequence *keys, size_t own) {
    Span segment = segments_around((const Segments *)sparsity, keys, own);
    return segment.first + segment.count;
}

Segments segments_create(Segmenting rule, const Origin *origins) {
    return (Segments){{visible, group_end}, rule, origins};
}

size_t segments_memory_needed(Segmenting rule, size_t position) {
    return rule.memory_length + (rule.length && !rule.slides ? position % rule.length : 0);
}
