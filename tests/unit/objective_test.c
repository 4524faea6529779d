/* Whole models' gradients, and twenty steps of training, against tests/fixtures/training. */
#include <stdlib.h>

#include "core/families/torch.h"
#include "core/io/file.h"
#include "core/io/safetensors.h"
#include "core/train/adam.h"
#include "core/train/objective.h"
#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

static const char *const CASES[] = {"paper", "two-vocabularies", "language-model", "xl", "xl-pre",
                                    "local", "reformer"};

typedef struct {
    Run run;
    json_t *recorded;
    Model model, as_gradients; /* the second has PyTorch's gradients for weights */
    Trainable trainable, expected;
} Fixture;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

/* Builds the model from the tensors whose names have the prefix "gradient.", or from the others. */
static void build(Fixture *fixture, TensorList all, bool from_gradients, Model *model,
                  Trainable *trainable) {
    Run *run = &fixture->run;
    StoredTensor *tensors = ARENA_NEW(&run->kept, StoredTensor, all.count);
    size_t count = 0, prefix = strlen("gradient.");
    for (size_t i = 0; i < all.count; i++)
        if ((strncmp(all.items[i].name, "gradient.", prefix) == 0) == from_gradients) {
            tensors[count] = all.items[i];
            tensors[count++].name += from_gradients ? prefix : 0;
        }
    EXPECT(2 * count == all.count, "not every parameter has a gradient");
    qsort(tensors, count, sizeof *tensors, compare_names);
    TorchConfig config;
    EXPECT(fields_read(run, PATH_KEY(NULL, "config"), json_object_get(fixture->recorded, "config"),
                       TORCH_FIELDS, &config) &&
               torch_resolve(&config, &model->arch, &run->kept, &run->error) &&
               torch_build(run, &run->kept, model, 0, tensors, count) &&
               trainable_create(run, model, trainable),
           "%s", run->error.message);
}

static void fixture_open(Fixture *fixture, const char *name, Pool *pool) {
    *fixture = (Fixture){0};
    Run *run = &fixture->run;
    run_start(run, &(RunOptions){.pool = pool});
    const char *stem = arena_printf(&run->kept, "tests/fixtures/training/%s", name);
    fixture->recorded = file_read_json(arena_printf(&run->kept, "%s.json", stem), &run->error);
    MappedFile file;
    TensorList all;
    EXPECT(file_map(arena_printf(&run->kept, "%s.safetensors", stem), &file, &run->error) &&
               safetensors_parse((Text){file.data, file.size}, name, &run->kept, &all),
           "%s", run->error.message);
    build(fixture, all, false, &fixture->model, &fixture->trainable);
    build(fixture, all, true, &fixture->as_gradients, &fixture->expected);
    file_unmap(&file);
}

static void fixture_close(Fixture *fixture) {
    EXPECT(run_ok(&fixture->run), "%s", fixture->run.error.message);
    json_decref(fixture->recorded);
    run_finish(&fixture->run);
}

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static const json_t *step_of(const Fixture *fixture, size_t step) {
    return json_array_get(json_object_get(fixture->recorded, "steps"), step);
}

static Ids read_ids(Arena *arena, const json_t *list) {
    int32_t *ids = ARENA_NEW(arena, int32_t, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
    return (Ids){ids, json_array_size(list)};
}

static Objective objective_of(Fixture *fixture, size_t step) {
    Arena *arena = &fixture->run.kept;
    const json_t *pairs = json_object_get(step_of(fixture, step), "examples");
    Example *examples = ARENA_NEW(arena, Example, json_array_size(pairs));
    for (size_t i = 0; i < json_array_size(pairs); i++)
        examples[i] = (Example){read_ids(arena, json_array_get(json_array_get(pairs, i), 0)),
                                read_ids(arena, json_array_get(json_array_get(pairs, i), 1))};
    return (Objective){examples, json_array_size(pairs),
                       number(fixture->recorded, "label_smoothing")};
}

TEST_EACH(gradients_are_pytorchs, COUNT_OF(CASES) * N_TABLES) {
    table_select(row % N_TABLES);
    Fixture fixture;
    fixture_open(&fixture, CASES[row / N_TABLES], NULL);
    Objective objective = objective_of(&fixture, 0);
    Score scored = objective_score(&fixture.run, &fixture.model, &objective);
    Score taped = objective_differentiate(&fixture.run, &fixture.trainable, &objective);
    EXPECT_NEAR(scored.loss, number(step_of(&fixture, 0), "loss"), 1e-5);
    EXPECT_NEAR(taped.loss, scored.loss, 0);
    for (size_t i = 0; i < fixture.trainable.n_values; i++)
        EXPECT_NEAR(fixture.trainable.gradients[i], fixture.expected.values[i], 1e-6);
    fixture_close(&fixture);
}

TEST_EACH(twenty_steps_give_pytorchs_losses, COUNT_OF(CASES) * N_TABLES) {
    table_select(row % N_TABLES);
    Fixture fixture;
    fixture_open(&fixture, CASES[row / N_TABLES], NULL);
    Run *run = &fixture.run;
    Adam adam = {0.9, 0.98, 1e-9, number(fixture.recorded, "weight_decay"),
                 number(fixture.recorded, "clip_norm")};
    adam.means = ARENA_NEW(&run->kept, float, fixture.trainable.n_values);
    adam.squares = ARENA_NEW(&run->kept, float, fixture.trainable.n_values);
    for (size_t step = 0; step < 20; step++) {
        const json_t *recorded = step_of(&fixture, step);
        Objective objective = objective_of(&fixture, step);
        Score score = objective_differentiate(run, &fixture.trainable, &objective);
        EXPECT_NEAR(score.loss, number(recorded, "loss"), 1e-4);
        double norm = adam_step(run, &adam, &fixture.trainable, number(recorded, "rate"));
        EXPECT_NEAR(norm, number(recorded, "norm"), 1e-4);
    }
    fixture_close(&fixture);
}

TEST(a_gradient_that_overflows_moves_nothing) {
    Fixture fixture;
    fixture_open(&fixture, CASES[0], NULL);
    Trainable *trainable = &fixture.trainable;
    size_t n = trainable->n_values;
    float *before = arena_copy(&fixture.run.kept, trainable->values, n * sizeof *before);
    trainable->gradients[n / 2] = INFINITY;
    Adam adam = {0.9, 0.98, 1e-9};
    EXPECT(!isfinite(adam_step(&fixture.run, &adam, trainable, 1)), "went unnoticed");
    EXPECT(same_bits(before, trainable->values, n) && adam.n_steps == 0, "took a step");
    EXPECT_NEAR(trainable->gradients[n / 2], 0, 0);
    fixture_close(&fixture);
}

/* Along the gradient, the loss must rise by its squared length: so the same values were dropped. */
TEST(dropout_follows_its_seed_both_ways) {
    Fixture fixture;
    fixture_open(&fixture, CASES[1], NULL);
    Run *run = &fixture.run;
    Trainable *trainable = &fixture.trainable;
    Objective objective = objective_of(&fixture, 1);
    objective.dropout = 0.25;
    double loss = objective_differentiate(run, trainable, &objective).loss, ends[2];
    size_t n = trainable->n_values;
    objective.seed++;
    EXPECT(fabs(objective_score(run, &fixture.model, &objective).loss - loss) > 1e-3, "no change");
    objective.seed--;
    float *moved = ARENA_NEW(&run->kept, float, n);
    for (size_t side = 0; side < 2; side++) {
        kernels.blend((Blend){1, side ? 5e-3F : -5e-3F}, trainable->values, trainable->gradients,
                      moved, n);
        trainable_publish(run, trainable, moved);
        ends[side] = objective_score(run, &fixture.model, &objective).loss;
    }
    double slope = kernels.dot(trainable->gradients, trainable->gradients, n);
    EXPECT_NEAR((ends[1] - ends[0]) / 1e-2, slope, 1e-3 * slope);
    fixture_close(&fixture);
}
