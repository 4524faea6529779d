/* Training that computes a reversible model's layers again. Its gradients: objective_test.c. */
#include "core/families/torch.h"
#include "core/model/pass.h"
#include "core/train/objective.h"
#include "tests/support/test.h"

/* More than the feed-forward takes at once. */
enum { LENGTH = FFN_ROWS + 100 };

typedef struct {
    Run owner;
    Model model;
    Trainable trainable;
    int32_t ids[LENGTH];
    Example example;
    Objective objective;
} Fixture;

static void fixture_open(Fixture *fixture, const char *attention, bool is_reversible, int layers) {
    *fixture = (Fixture){.example = {.target = {fixture->ids, LENGTH}},
                         .objective = {&fixture->example, 1, .dropout = 0.2, .seed = 3}};
    for (int i = 0; i < LENGTH; i++)
        fixture->ids[i] = i * i / 3 % 10;
    Run *run = &fixture->owner;
    run_start(run, NULL);
    json_t *json = json_pack("{s:s,s:s,s:i,s:b,s:i,s:i,s:s}", "architecture", "decoder",
                             "attention", attention, "chunk_length", 8, "reversible", is_reversible,
                             "layers", layers, "d_model", 32, "activation", "gelu");
    TorchConfig config;
    EXPECT(fields_read(run, PATH_KEY(NULL, "config"), json, TORCH_FIELDS, &config) &&
               torch_resolve(&config, &fixture->model.arch, &run->kept, &run->error) &&
               torch_build(run, &run->kept, &fixture->model, 0, NULL, 0) &&
               trainable_create(run, &fixture->model, &fixture->trainable),
           "%s", run->error.message);
    json_decref(json);
}

/* The parameters and their gradients are not the step's own, and so are outside its budget. */
static bool step_fits(bool is_reversible, int layers, size_t max_memory) {
    Fixture fixture;
    fixture_open(&fixture, "lsh", is_reversible, layers);
    Run run;
    run_start(&run, &(RunOptions){.max_memory = max_memory});
    objective_differentiate(&run, &fixture.trainable, &fixture.objective);
    ErrorKind outcome = run.error.kind;
    EXPECT(outcome == ERROR_NONE || outcome == ERROR_LIMIT, "%s", run.error.message);
    run_finish(&run);
    run_finish(&fixture.owner);
    return outcome == ERROR_NONE;
}

/* Only the buckets are kept for each layer: 13 KB here, where one activation has 200. */
TEST(memory_does_not_grow_with_depth) {
    size_t budget = MIB;
    while (!step_fits(true, 1, budget))
        budget += MIB;
    EXPECT(step_fits(true, 16, budget + MIB), "16 layers need more than one's %zu bytes", budget);
    EXPECT(!step_fits(false, 16, 3 * budget), "the budget cannot tell the two apart");
}

/*
 * Along the gradient the loss must rise by its squared length, so each sublayer dropped the same
 * values both times. Attention is local, since a step could move a token to another bucket.
 */
TEST(dropout_is_replayed) {
    Fixture fixture;
    fixture_open(&fixture, "local", true, 3);
    Run *run = &fixture.owner;
    Trainable *trainable = &fixture.trainable;
    objective_differentiate(run, trainable, &fixture.objective);
    size_t n = trainable->n_values;
    float *moved = ARENA_NEW(&run->kept, float, n);
    double ends[2];
    for (size_t side = 0; side < 2; side++) {
        kernels.blend((Blend){1, side ? 5e-3F : -5e-3F}, trainable->values, trainable->gradients,
                      moved, n);
        trainable_publish(run, trainable, moved);
        ends[side] = objective_score(run, &fixture.model, &fixture.objective).loss;
    }
    double slope = kernels.dot(trainable->gradients, trainable->gradients, n);
    EXPECT_NEAR((ends[1] - ends[0]) / 1e-2, slope, 2e-4 * slope);
    run_finish(run);
}
