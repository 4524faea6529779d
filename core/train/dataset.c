#include "core/train/dataset.h"

#include <math.h>

#include "core/base/random.h"
#include "core/base/size.h"

/* A language model's tokenizer would put BOS first, which the decoder reads anyway. */
typedef enum { AS_SOURCE, AS_TARGET, AS_TEXT } Use;

static Ids encode_line(Run *run, const Tokenization *how, const Lines *lines, size_t i, Use use) {
    const Tokenizer *tokenizer = use == AS_SOURCE ? how->source : how->target;
    EncodeOptions options = {.add_special_tokens = use != AS_TEXT, .is_target = use == AS_TARGET};
    ArenaMark kept = arena_mark(&run->kept), scratch = arena_mark(&run->scratch);
    Encoding encoding;
    if (!tokenizer_encode(run, tokenizer, lines->lines[i], NULL, &options, &encoding)) {
        error_add_context(&run->error, "%s: line %zu", lines->path, i + 1);
        return (Ids){0};
    }
    size_t count = encoding.n_tokens;
    count += use != AS_SOURCE && (count == 0 || encoding.tokens[count - 1].id != how->eos);
    /* A Token is six times the size of its id, so only the ids are kept. */
    int32_t *ids = arena_alloc(&run->scratch, count, sizeof *ids);
    for (size_t t = 0; ids && t < count; t++)
        ids[t] = t < encoding.n_tokens ? encoding.tokens[t].id : how->eos;
    arena_release(&run->kept, kept);
    const int32_t *items = arena_copy(&run->kept, ids, count * sizeof *ids);
    arena_release(&run->scratch, scratch);
    return (Ids){items, items ? count : 0};
}

static void dataset_add(Dataset *dataset, Example example) {
    dataset->examples[dataset->n_examples++] = example;
    dataset->n_source_tokens += example.source.count;
    dataset->n_target_tokens += example.target.count;
}

static void skip(size_t *count, size_t *first_number, size_t i) {
    if ((*count)++ == 0)
        *first_number = i + 1;
}

static void encode_pairs(Run *run, const Corpus *corpus, const Tokenization *how,
                         Dataset *dataset) {
    dataset->examples = arena_alloc(&run->kept, corpus->target.n_lines, sizeof(Example));
    for (size_t i = 0; i < corpus->target.n_lines && run_continue(run); i++) {
        bool has_source = corpus->source.lines[i].size, has_target = corpus->target.lines[i].size;
        if (!has_source || !has_target) {
            if (has_source || has_target)
                skip(&dataset->n_half_blank, &dataset->first_half_blank, i);
            else
                dataset->n_blank++;
            continue;
        }
        Example example = {encode_line(run, how, &corpus->source, i, AS_SOURCE)};
        if (run_ok(run))
            example.target = encode_line(run, how, &corpus->target, i, AS_TARGET);
        if (example.source.count == 0) /* a normalizer may delete all of a line */
            skip(&dataset->n_half_blank, &dataset->first_half_blank, i);
        else if (size_max(example.source.count, example.target.count) > how->max_tokens)
            skip(&dataset->n_too_long, &dataset->first_too_long, i);
        else
            dataset_add(dataset, example);
    }
}

static void encode_text(Run *run, const Lines *text, const Tokenization *how, Dataset *dataset) {
    Ids *lines = ARENA_NEW(&run->kept, Ids, text->n_lines);
    size_t n_examples = 0;
    for (size_t i = 0; i < text->n_lines && run_continue(run); i++) {
        if (text->lines[i].size > 0)
            lines[i] = encode_line(run, how, text, i, AS_TEXT);
        else
            dataset->n_blank++;
        n_examples += size_div_up(lines[i].count, how->max_tokens);
    }
    dataset->examples = arena_alloc(&run->kept, n_examples, sizeof(Example));
    for (size_t i = 0; dataset->examples && i < text->n_lines; i++)
        for (Ids piece, rest = lines[i]; rest.count > 0; rest.count -= piece.count) {
            piece = (Ids){rest.items, size_min(rest.count, how->max_tokens)};
            dataset_add(dataset, (Example){.target = piece});
            rest.items += piece.count;
        }
}

/* Puts as many consecutive lines in each row as fit. Each still ends in EOS. */
static void join_lines(Run *run, Dataset *dataset, size_t row_tokens) {
    int32_t *ids = arena_alloc(&run->kept, dataset->n_target_tokens, sizeof *ids);
    size_t n_rows = 0;
    for (size_t i = 0; ids && i < dataset->n_examples; i++) {
        Ids line = dataset->examples[i].target;
        if (n_rows == 0 || dataset->examples[n_rows - 1].target.count + line.count > row_tokens)
            dataset->examples[n_rows++].target = (Ids){ids, 0};
        dataset->examples[n_rows - 1].target.count += line.count;
        ids = mempcpy(ids, line.items, line.count * sizeof *ids);
    }
    dataset->n_examples = n_rows;
}

bool dataset_encode(Run *run, const Corpus *corpus, const Tokenization *how, Dataset *dataset) {
    *dataset = (Dataset){0};
    if (corpus->source.n_lines > 0)
        encode_pairs(run, corpus, how, dataset);
    else
        encode_text(run, &corpus->target, how, dataset);
    if (run_ok(run) && dataset->n_examples == 0)
        return run_invalid(
            run, "empty_corpus", NULL,
            "%s and %s have no pair to use: %zu over %zu tokens, and %zu with a blank side. %s",
            corpus->source.path, corpus->target.path, dataset->n_too_long, how->max_tokens,
            dataset->n_half_blank, dataset->n_too_long ? "Raise --row-tokens." : "Mend the files.");
    if (how->joins_lines)
        join_lines(run, dataset, how->max_tokens);
    return run_ok(run);
}

/* The examples are picked evenly, since files are often sorted. The seed has no say in it. */
bool splits_hold_out(Run *run, Splits *splits, double share) {
    enum { SAMPLE_TOKENS = 5000 };
    Dataset *training = &splits->training;
    size_t n_all = training->n_examples;
    size_t n_held = size_min((size_t)ceil(share * (double)n_all), n_all - 1);
    size_t n_sampled = size_div_up(n_all * SAMPLE_TOKENS, training->n_target_tokens);
    size_t count = n_held ? n_held : size_min(n_sampled, n_all);
    splits->validation_kind = n_held ? VALIDATES_ON_HELD_OUT : VALIDATES_ON_TRAINING;
    if (!(splits->validation.examples = ARENA_NEW(&run->kept, Example, count)))
        return false;
    training->n_examples = training->n_source_tokens = training->n_target_tokens = 0;
    for (size_t i = 0; i < n_all; i++) {
        bool is_picked = (i + 1) * count / n_all > i * count / n_all;
        if (is_picked)
            dataset_add(&splits->validation, training->examples[i]);
        if (!is_picked || !n_held)
            dataset_add(training, training->examples[i]);
    }
    return true;
}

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
