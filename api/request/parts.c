#include "api/request/parts.h"

#include "core/model/pass.h"

/* More tokens at once would take more memory, and be no faster. */
enum { BATCH_TOKENS = 8192 };

Batch parts_next(Call *call, const Arch *arch, const Batch *all, size_t first) {
    const Limits *limits = &call->service->limits;
    size_t n_most = size_min(all->layout.n_sequences - first, limits->max_batch);
    size_t n_spare = size_min(limits->max_memory,
                              call->service->budget ? call->service->budget->limit : SIZE_MAX) /
                     4;
    size_t start = all->layout.sequences[first].first;
    Batch batch = {.layout = {ARENA_NEW(&call->run->scratch, Sequence, n_most)},
                   .ids = all->ids + start,
                   .type_ids = all->type_ids ? all->type_ids + start : NULL};
    for (size_t b = 0; batch.layout.sequences && b < n_most; b++) {
        size_t length = all->layout.sequences[first + b].length, n = batch.layout.n_tokens + length;
        if (b > 0 && (n > BATCH_TOKENS || pass_least_memory(arch, 0, n) > n_spare))
            break;
        layout_append(&batch.layout, (Sequence){batch.layout.n_tokens, length, b});
    }
    return batch;
}
