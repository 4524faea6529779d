#include "core/families/torch.h"
#include "core/train/defaults.h"
#include "tests/support/test.h"

/* Only the sizes of its lines may be looked at. */
static Corpus corpus_of(size_t n_bytes) {
    static Text line;
    line.size = n_bytes / 2;
    Lines lines = {.lines = &line, .n_lines = 1};
    return (Corpus){lines, lines};
}

static const struct {
    size_t n_bytes, steps;
    double minutes;
    size_t d_model;
} RUNS[] = {
    {100000, RECIPE_AUTO, 1, 64},
    {100000, RECIPE_AUTO, 6000, 64}, /* time alone is no reason to grow */
    {4000000, RECIPE_AUTO, 1, 64},   /* nor is text alone */
    {4000000, RECIPE_AUTO, -1, 96},  /* ten minutes */
    {4000000, RECIPE_AUTO, 60, 128},
    {4000000, 10000, -1, 128},
    {4000000, 10000, 1, 64}, /* the limit that comes first decides */
    {4000000, 100, 60, 64},
    {1000000000, 100000, -1, 512},
};

TEST_EACH(the_model_grows_with_the_text_and_the_time, COUNT_OF(RUNS)) {
    Recipe recipe = RECIPE_DEFAULT;
    recipe.steps = RUNS[row].steps;
    recipe.minutes = RUNS[row].minutes;
    Corpus corpus = corpus_of(RUNS[row].n_bytes);
    ck_assert_uint_eq(defaults_choose_scale(&recipe, &corpus)->d_model, RUNS[row].d_model);
}

/* For 29,000 short pairs, and a model of 4+4 layers and width 128. */
static Recipe completed(Recipe recipe) {
    TorchConfig config;
    fields_set_defaults(TORCH_FIELDS, &config);
    config.architecture = ARCH_ENCODER_DECODER;
    config.norm = NORM_BEFORE;
    config.vocab_size = 8000, config.d_model = 128, config.d_ff = 512, config.layers = 4;
    config.tie_embeddings = true;
    Arch arch;
    Arena arena = {.error = &(Error){0}};
    ck_assert(torch_resolve(&config, &arch, &arena, arena.error));
    Corpus corpus = corpus_of(4000000);
    Dataset dataset = {.n_examples = 29000, .n_source_tokens = 430000, .n_target_tokens = 450000};
    defaults_choose_steps(&recipe, defaults_choose_scale(&recipe, &corpus), &arch, &dataset);
    arena_free(&arena);
    return recipe;
}

TEST(an_hour_on_short_pairs_gets_the_published_kind_of_recipe) {
    Recipe recipe = RECIPE_DEFAULT;
    recipe.minutes = 60;
    recipe = completed(recipe);
    ck_assert_uint_eq(recipe.batch_tokens, 2048);
    ck_assert_double_eq(recipe.dropout, 0.2);
    ck_assert(recipe.warmup >= 500 && recipe.warmup <= 4000);
    ck_assert(recipe.learning_rate >= 1e-3 && recipe.learning_rate <= 5e-3);
}

TEST(what_is_given_stays) {
    Recipe recipe = RECIPE_DEFAULT;
    recipe.dropout = 0;
    recipe.checkpoint_every = 7;
    recipe = completed(recipe);
    ck_assert_double_eq(recipe.dropout, 0);
    ck_assert_uint_eq(recipe.validate_every, 7);
}

TEST(short_runs_share_their_settings) {
    Recipe one = RECIPE_DEFAULT, other = RECIPE_DEFAULT;
    one.steps = 1, other.steps = 2000;
    one = completed(one), other = completed(other);
    ck_assert_uint_eq(one.warmup, other.warmup);
    ck_assert_uint_eq(one.checkpoint_every, other.checkpoint_every);
    ck_assert_double_eq(one.dropout, other.dropout);
}

TEST_EACH(only_words_that_come_again_are_merged, 2) {
    Text lines[][3] = {{text_of("the cat"), text_of("the cat"), text_of("the cat sat")},
                       {text_of("qzkw"), text_of("2021-03-03"), text_of("pvvm x")}};
    Corpus corpus = {.target = {.lines = lines[row], .n_lines = 3}};
    Recipe recipe = RECIPE_DEFAULT;
    Run run;
    run_start(&run, NULL);
    const Scale *scale = defaults_choose_scale(&recipe, &corpus);
    ck_assert(defaults_choose_vocabulary(&run, &recipe, scale, &corpus));
    ck_assert_int_eq(recipe.min_count == 2, row == 0);
    run_finish(&run);
}
