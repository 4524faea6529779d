#include "core/train/defaults.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "core/base/size.h"

#define DEFAULT_MINUTES 10
/* Operations a second in training, on two AVX2 cores. Being off by half does little harm. */
#define NOMINAL_SPEED 80e9
/* A step costs a multiplication and an addition for each weight and token, three times over. */
#define OPERATIONS_PER_WEIGHT 6
/* All shorter runs get the settings of this one, so each is the start of any longer one. */
#define FEWEST_PLANNED_STEPS 2000

static const Scale SCALES[] = {
    {64, 2, 2000, 512},
    {96, 3, 4000, 1024, 500000, 3000},
    {128, 4, 8000, 2048, 2000000, 5000},
    {256, 4, 16000, 4096, 30000000, 20000},
    {512, 6, 32000, 8192, 300000000, 50000},
};

static void choose(size_t *setting, size_t value) {
    if (*setting == RECIPE_AUTO)
        *setting = value;
}

static void choose_real(double *setting, double value) {
    if (*setting == RECIPE_AUTO_REAL)
        *setting = value;
}

/* To two digits, within bounds: a setting should be easy to read and to type. */
static double tidy(double value, double least, double most) {
    value = fmin(fmax(value, least), most);
    double exponent = floor(log10(value)) - 1, unit = pow(10, fabs(exponent));
    return exponent < 0 ? round(value * unit) / unit : round(value / unit) * unit;
}

static size_t count_bytes(const Corpus *corpus) {
    size_t n_bytes = 0;
    for (size_t i = 0; i < corpus->target.n_lines; i++)
        n_bytes += corpus->target.lines[i].size +
                   (corpus->source.n_lines ? corpus->source.lines[i].size : 0);
    return n_bytes;
}

static double expect_steps(const Recipe *recipe, double n_weights, size_t batch_tokens) {
    double cost = OPERATIONS_PER_WEIGHT * n_weights * (double)batch_tokens;
    double in_time = recipe->minutes < 0 ? INFINITY : recipe->minutes * 60 * NOMINAL_SPEED / cost;
    return fmin(in_time, (double)recipe->steps);
}

/* An encoder's layer has 12 D^2 weights, and a decoder's with cross-attention 16 D^2. */
static double count_weights(const Scale *scale, const Corpus *corpus) {
    size_t per_layer = (corpus->source.n_lines ? 28 : 12) * scale->d_model;
    return (double)((scale->n_layers * per_layer + scale->vocab_size) * scale->d_model);
}

const Scale *defaults_choose_scale(Recipe *recipe, const Corpus *corpus) {
    if (recipe->steps == RECIPE_AUTO)
        choose_real(&recipe->minutes, DEFAULT_MINUTES);
    size_t n_bytes = count_bytes(corpus);
    const Scale *scale = &SCALES[COUNT_OF(SCALES) - 1];
    while (n_bytes < scale->least_bytes ||
           expect_steps(recipe, count_weights(scale, corpus), scale->batch_tokens) <
               (double)scale->least_steps)
        scale--;
    return scale;
}

typedef struct {
    uint64_t hash;
    size_t size;
} Word;

static int compare_words(const void *a, const void *b) {
    uint64_t one = ((const Word *)a)->hash, other = ((const Word *)b)->hash;
    return (one > other) - (one < other);
}

static size_t list_words(const Lines *lines, Word *words, size_t capacity) {
    size_t n_words = 0;
    for (size_t i = 0; i < lines->n_lines; i++) {
        const char *at = lines->lines[i].data, *end = at + lines->lines[i].size;
        while (at < end && n_words < capacity) {
            const char *space = memchr(at, ' ', (size_t)(end - at));
            size_t size = (size_t)((space ? space : end) - at);
            words[n_words++] = (Word){XXH3_64bits(at, size), size};
            at += size + (space != NULL);
        }
    }
    return n_words;
}

/*
 * Whether most of the text is in words that come again. Codes, numbers and random strings are not,
 * and merges would cut them at arbitrary places, hiding the rule that is to be learned.
 */
static bool has_words(Run *run, const Lines *lines) {
    enum { MOST_WORDS = 1 << 18, FEWEST_REPEATS = 3 };
    ArenaMark mark = arena_mark(&run->scratch);
    Word *words = arena_alloc(&run->scratch, MOST_WORDS, sizeof *words);
    if (!words)
        return false;
    size_t n_words = list_words(lines, words, MOST_WORDS), n_common = 0, n_rare = 0;
    qsort(words, n_words, sizeof *words, compare_words);
    for (size_t first = 0, end = 0; first < n_words; first = end) {
        while (end < n_words && words[end].hash == words[first].hash)
            end++;
        *(end - first < FEWEST_REPEATS ? &n_rare : &n_common) += (end - first) * words[first].size;
    }
    arena_release(&run->scratch, mark);
    return n_common >= n_rare;
}

bool defaults_choose_vocabulary(Run *run, Recipe *recipe, const Scale *scale,
                                const Corpus *corpus) {
    enum { BYTES_PER_ENTRY = 400 };
    bool merges = recipe->vocab_size != RECIPE_AUTO || has_words(run, &corpus->target);
    choose(&recipe->min_count, merges ? 2 : GIB);
    double n_entries = (double)count_bytes(corpus) / BYTES_PER_ENTRY;
    /* Without merges there are only characters, and each should have its token. */
    choose(&recipe->vocab_size, merges ? (size_t)tidy(n_entries, 1500, (double)scale->vocab_size)
                                       : SCALES[COUNT_OF(SCALES) - 1].vocab_size);
    return run_ok(run);
}

bool defaults_choose_rows(Run *run, Recipe *recipe, const Arch *arch) {
    size_t most = arch_max_tokens(arch);
    choose(&recipe->row_tokens, size_min(256, most));
    return recipe->row_tokens <= most ||
           run_invalid(run, "invalid_config", NULL,
                       "--row-tokens is %zu, but the model has %zu positions. Lower it, or raise "
                       "`max_positions` in --config.",
                       recipe->row_tokens, most);
}

void defaults_choose_hold_out(Recipe *recipe, const Dataset *dataset) {
    /* A share of a very small corpus would be missed in training, and too noisy to choose by. */
    enum { SMALLEST_CORPUS = 5000, ENOUGH_TO_VALIDATE = 10000 };
    double n_tokens = (double)dataset->n_target_tokens;
    choose_real(&recipe->hold_out,
                n_tokens < SMALLEST_CORPUS ? 0 : tidy(ENOUGH_TO_VALIDATE / n_tokens, 1e-6, 0.03));
}

/* The more often a model sees its data the more it needs, unless it is too narrow to bear it. */
static double choose_dropout(const Arch *arch, double n_epochs) {
    if (arch->d_model < 128)
        return n_epochs < 20 ? 0.05 : 0.1;
    return n_epochs < 20 ? 0.1 : n_epochs < 80 ? 0.2 : 0.3;
}

void defaults_choose_steps(Recipe *recipe, const Scale *scale, const Arch *arch,
                           const Dataset *dataset) {
    choose(&recipe->batch_tokens, scale->batch_tokens);
    size_t n_tokens = size_max(dataset->n_source_tokens, dataset->n_target_tokens);
    size_t per_step = size_max(recipe->batch_tokens, n_tokens / dataset->n_examples);
    double n_steps =
        fmax(expect_steps(recipe, (double)params_count(arch), per_step), FEWEST_PLANNED_STEPS);
    choose_real(&recipe->dropout,
                choose_dropout(arch, n_steps * (double)per_step / (double)n_tokens));

    /* Normalising after each sublayer leaves large gradients at the start (Xiong et al., 2020). */
    double caution = arch_norm_place(arch) == NORM_AFTER ? 2 : 1;
    double rate = 0.04 / sqrt((double)arch->d_model) / caution;
    choose_real(&recipe->learning_rate, tidy(rate, 1e-5, 0.01));
    /* A narrow model needs little warming, and on a slow machine its run may be short. */
    double enough = (double)arch->d_model * (double)arch->d_model / 16 * caution;
    choose(&recipe->warmup, (size_t)tidy(fmin(n_steps / 10, enough), 100, 4000));

    /* Five of them then span the last tenth of the run. */
    choose(&recipe->checkpoint_every, (size_t)tidy(n_steps / 40, 1, 2000));
    choose(&recipe->validate_every, recipe->checkpoint_every);
}
