/* A pass over a range of layers. Its numbers are checked against PyTorch's in tests/api. */
#include "core/base/size.h"
#include "core/families/torch.h"
#include "core/model/transformer.h"
#include "tests/support/test.h"

typedef struct {
    Run run;
    Model model;
    Batch batch;
} Fixture;

static Pass open_pass(Fixture *fixture, const char *settings) {
    static int32_t ids[] = {1, 2, 3, 4, 5};
    Run *run = &fixture->run;
    run_start(run, NULL);
    json_t *json = json_loads(settings, 0, NULL);
    TorchConfig config;
    Model *model = &fixture->model;
    *model = (Model){0};
    EXPECT(fields_read(run, NULL, json, TORCH_FIELDS, &config) &&
               torch_resolve(&config, &model->arch, &run->kept, &run->error) &&
               torch_build(run, &run->kept, model, 0, NULL, 0),
           "%s", run->error.message);
    json_decref(json);
    fixture->batch = (Batch){layout_pack(run, 2, (size_t[]){2, 3}, 0), ids};
    return (Pass){.model = model, .batches = {&fixture->batch, &fixture->batch}};
}

static const char *const MODELS[] = {
    "{\"layers\":4,\"norm\":\"pre\"}",
    "{\"layers\":4,\"architecture\":\"encoder-decoder\"}",
    "{\"layers\":4,\"reversible\":true,\"attention\":\"lsh\",\"chunk_length\":2}",
    "{\"layers\":4,\"positions\":\"xl\",\"segment_length\":2}",
};

TEST_EACH(a_pass_in_two_parts_equals_the_whole, COUNT_OF(MODELS)) {
    Fixture fixture;
    Pass whole = open_pass(&fixture, MODELS[row]), lower = whole, upper = whole;
    size_t stack = arch_last_stack(&fixture.model.arch);
    whole.last = upper.last = site_of_output(&fixture.model.arch, stack);
    View expected = transformer_forward(&fixture.run, &whole);

    lower.last = (Site){stack, 1, POINT_RESID_POST};
    upper.stream = transformer_forward(&fixture.run, &lower);
    ck_assert_ptr_null(lower.outputs[stack].data);
    upper.outputs[0] = lower.outputs[0];
    upper.first = (Site){.stack = stack, .layer = 2};
    View found = transformer_forward(&fixture.run, &upper);
    ck_assert_uint_eq(found.n_cols, expected.n_cols);
    ck_assert_mem_eq(found.data, expected.data, found.n_rows * found.n_cols * sizeof(float));
    run_finish(&fixture.run);
}

static size_t n_reads;

static void count_read(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)hook, (void)run, (void)x, (void)layout;
    n_reads++;
}

TEST_EACH(a_pass_stops_after_its_last_hook, COUNT_OF(MODELS)) {
    Fixture fixture;
    Pass pass = open_pass(&fixture, MODELS[row]);
    Hooks hooks = {0};
    Hook hook = {.read = count_read};
    hooks_add(&fixture.run, &hooks, &fixture.model.arch, (Site){0, 1, POINT_FFN_OUT}, &hook);
    pass.hooks = &hooks;
    /* Running a layer with no weights would crash. */
    memset(&fixture.model.stacks[0].layers[2], 0, 2 * sizeof(Layer));
    fixture.model.stacks[1].layers = NULL;
    n_reads = 0;
    transformer_forward(&fixture.run, &pass);
    ck_assert(run_ok(&fixture.run));
    ck_assert_uint_eq(n_reads, 1);
    ck_assert_ptr_null(pass.outputs[0].data);
    run_finish(&fixture.run);
}

/* Without the window, a million keys and values of width 8 take 64 MiB in each layer. */
TEST_EACH(a_windowed_layers_cache_does_not_grow_with_the_text, 2) {
    bool has_window = row == 0;
    Fixture fixture;
    open_pass(&fixture, "{\"layers\":1,\"architecture\":\"decoder\"}");
    arch_layer(&fixture.model.arch, 0, 0)->window = has_window ? 512 : 0;
    Run run;
    run_start(&run, &(RunOptions){.max_memory = MIB});
    cache_create(&run, &fixture.model.arch, 1, 1 << 20, 0);
    ck_assert(run_ok(&run) == has_window);
    run_finish(&run);
    run_finish(&fixture.run);
}
