#include "core/train/batches.h"

#include "core/base/random.h"
#include "core/base/size.h"

/* Fisher and Yates, inside out. */
static void shuffle(const Dataset *dataset, uint32_t seed, size_t epoch, Example *examples) {
    Random random;
    random_seed(&random, seed);
    /* Not seed + epoch, which would give neighbouring seeds the same epochs. */
    random_seed(&random, random_bits(&random) + (uint32_t)epoch);
    for (size_t i = 0; i < dataset->n_examples; i++) {
        uint64_t bits = random_bits(&random);
        size_t j = (bits << 32 | random_bits(&random)) % (i + 1);
        if (j < i)
            examples[i] = examples[j];
        examples[j] = dataset->examples[i];
    }
}

/* Fills each batch before it begins the next, and returns their number. `batches` may be NULL. */
static size_t cut(const Example *examples, size_t n_examples, size_t limit, Span *batches) {
    size_t n_batches = 0;
    for (size_t first = 0, end; first < n_examples; first = end, n_batches++) {
        size_t n_source = examples[first].source.count, n_target = examples[first].target.count;
        for (end = first + 1; end < n_examples; end++) {
            n_source += examples[end].source.count;
            n_target += examples[end].target.count;
            if (size_max(n_source, n_target) > limit)
                break;
        }
        if (batches)
            batches[n_batches] = (Span){first, end - first};
    }
    return n_batches;
}

Epoch batches_plan(Arena *arena, const Dataset *dataset, size_t n_tokens, uint32_t seed,
                   size_t epoch) {
    size_t n_examples = dataset->n_examples;
    Example *examples = arena_alloc(arena, n_examples, sizeof *examples);
    if (!examples)
        return (Epoch){0};
    shuffle(dataset, seed, epoch, examples);
    size_t n_batches = cut(examples, n_examples, n_tokens, NULL);
    Span *batches = arena_alloc(arena, n_batches, sizeof *batches);
    if (!batches)
        return (Epoch){0};
    /* Leftovers would make a noisy last step, so take the lowest limit that adds no batch. */
    size_t limit = n_tokens;
    for (size_t low = 0; low < limit;) {
        size_t middle = low + (limit - low) / 2;
        if (cut(examples, n_examples, middle, NULL) > n_batches)
            low = middle + 1;
        else
            limit = middle;
    }
    return (Epoch){examples, batches, cut(examples, n_examples, limit, batches)};
}
