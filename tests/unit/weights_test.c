#include "core/families/torch.h"
#include "tests/support/test.h"

enum { VOCAB = 3, WIDTH = 2 };

static const float TABLE[VOCAB * WIDTH] = {1, 2, 3, 4, 5, 6};
static const float OTHER[VOCAB * WIDTH] = {1, 2, 3, 4, 5, 7};

/* Builds a model with a tied head, given the first stack's table and these values for the head. */
static Error build_tied(ArchKind kind, const float *head_values) {
    TorchConfig config;
    fields_set_defaults(TORCH_FIELDS, &config);
    config.architecture = (int)kind;
    config.vocab_size = VOCAB;
    config.d_model = WIDTH;
    config.tie_embeddings = true;
    const StoredTensor tensors[] = {
        {"embedding.weight", .is_float = true, .shape = SHAPE(VOCAB, WIDTH), .data = TABLE},
        {"head.weight", .is_float = true, .shape = SHAPE(VOCAB, WIDTH), .data = head_values},
    };
    Run run;
    run_start(&run, NULL);
    Model model = {0};
    ck_assert(torch_resolve(&config, &model.arch, &run.kept, &run.error));
    if (torch_build(&run, &run.kept, &model, 0, tensors, COUNT_OF(tensors)))
        ck_assert_ptr_eq(model.head.out.weight.data, model.stacks[0].embedding.data);
    run_finish(&run);
    return run.error;
}

static const ArchKind KINDS[] = {ARCH_ENCODER, ARCH_DECODER, ARCH_ENCODER_DECODER};

TEST_EACH(a_tied_head_may_repeat_its_table, COUNT_OF(KINDS)) {
    Error error = build_tied(KINDS[row], TABLE);
    EXPECT(error.kind == ERROR_NONE, "%s", error.message);
}

TEST_EACH(a_tied_head_may_not_differ_from_its_table, COUNT_OF(KINDS)) {
    Error error = build_tied(KINDS[row], OTHER);
    EXPECT_CONTAINS(error.message, "differs from the embedding table");
}

static Model seeded(uint32_t seed, int64_t width) {
    TorchConfig config;
    fields_set_defaults(TORCH_FIELDS, &config);
    config.d_model = width;
    Run run;
    run_start(&run, NULL);
    Model model = {0};
    ck_assert(torch_resolve(&config, &model.arch, &run.kept, &run.error));
    ck_assert(torch_build(&run, &run.kept, &model, seed, NULL, 0));
    run_finish(&run);
    return model;
}

TEST(the_hash_of_a_seeded_model_is_of_its_values) {
    Model first = seeded(1, 4), again = seeded(1, 4), wider = seeded(1, 6), other = seeded(2, 4);
    ck_assert_str_eq(first.weights_hash, again.weights_hash);
    ck_assert_str_ne(first.weights_hash, wider.weights_hash);
    ck_assert_str_ne(first.weights_hash, other.weights_hash);
}
