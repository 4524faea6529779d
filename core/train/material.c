#include "core/train/material.h"

#include <math.h>
#include <xxhash.h>

#include "core/base/size.h"

/* A blank line counts only if its partner is not blank, since it then decides what is paired. */
static uint64_t hash_lines(const Lines *lines, const Lines *partner) {
    uint64_t hash = 0;
    for (size_t i = 0; i < lines->n_lines; i++)
        if (lines->lines[i].size > 0 || (partner->n_lines && partner->lines[i].size > 0))
            hash = XXH3_64bits_withSeed(lines->lines[i].data, lines->lines[i].size, hash);
    return hash;
}

static bool read_pair(Run *run, const char *const *paths, Corpus *corpus, uint64_t *hashes) {
    if (!paths[FILE_TARGET] || !corpus_read(run, paths[FILE_SOURCE], paths[FILE_TARGET], corpus))
        return run_ok(run);
    hashes[FILE_SOURCE] = hash_lines(&corpus->source, &corpus->target);
    hashes[FILE_TARGET] = hash_lines(&corpus->target, &corpus->source);
    return true;
}

bool material_read(Run *run, const char *const *paths, Material *material) {
    *material = (Material){0};
    return read_pair(run, paths, &material->corpus, material->hashes) &&
           read_pair(run, paths + FILE_VALIDATION_SOURCE, &material->validation_corpus,
                     material->hashes + FILE_VALIDATION_SOURCE);
}

/* Puts as many consecutive lines in each row as fit. Each still ends in EOS. */
static bool join_lines(Run *run, Dataset *dataset, size_t row_tokens) {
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
    return run_ok(run);
}

static bool encode(Run *run, const Corpus *corpus, const Vocabularies *vocabularies,
                   const Arch *arch, const Recipe *recipe, Dataset *dataset) {
    Coding coding = {vocabularies->source.tokenizer,
                     vocabularies_of_decoder(vocabularies)->tokenizer, arch->ids.eos,
                     recipe->row_tokens};
    if (!corpus_encode(run, corpus, &coding, dataset))
        return false;
    if (dataset->n_examples == 0)
        return run_invalid(
            run, "empty_corpus", NULL,
            "%s and %s have no pair to use: %zu over %zu tokens, and %zu with a blank side. %s",
            corpus->source.path, corpus->target.path, dataset->n_too_long, recipe->row_tokens,
            dataset->n_half_blank, dataset->n_too_long ? "Raise --row-tokens." : "Mend the files.");
    return !recipe->joins_lines || join_lines(run, dataset, recipe->row_tokens);
}

/* Picks `count` examples evenly, since files are often sorted. The seed has no say in it. */
static bool pick_validation(Run *run, Material *material, size_t count) {
    Dataset *training = &material->training;
    size_t n_all = training->n_examples;
    if (!(material->validation.examples = ARENA_NEW(&run->kept, Example, count)))
        return false;
    training->n_examples = training->n_source_tokens = training->n_target_tokens = 0;
    for (size_t i = 0; i < n_all; i++) {
        bool is_picked = (i + 1) * count / n_all > i * count / n_all;
        if (is_picked)
            dataset_add(&material->validation, training->examples[i]);
        if (!is_picked || material->validation_kind == VALIDATES_ON_TRAINING)
            dataset_add(training, training->examples[i]);
    }
    return true;
}

bool material_encode(Run *run, Material *material, const Vocabularies *vocabularies,
                     const Arch *arch, Recipe *recipe) {
    enum { SAMPLE_TOKENS = 5000 };
    if (!encode(run, &material->corpus, vocabularies, arch, recipe, &material->training))
        return false;
    if (material->validation_corpus.target.n_lines) {
        material->validation_kind = VALIDATES_ON_FILES;
        return encode(run, &material->validation_corpus, vocabularies, arch, recipe,
                      &material->validation);
    }
    defaults_choose_hold_out(recipe, &material->training);
    size_t n_all = material->training.n_examples;
    size_t n_held = size_min((size_t)ceil(recipe->hold_out * (double)n_all), n_all - 1);
    size_t n_sampled = size_div_up(n_all * SAMPLE_TOKENS, material->training.n_target_tokens);
    material->validation_kind = n_held ? VALIDATES_ON_HELD_OUT : VALIDATES_ON_TRAINING;
    return pick_validation(run, material, n_held ? n_held : size_min(n_sampled, n_all));
}
