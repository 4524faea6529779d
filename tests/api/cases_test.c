/* Replies against PyTorch's and transformers', from the committed fixtures. */
#include "core/kernels/kernels.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

static const char *const KERNELS[] = {"auto", "openblas", "plain"};

TEST_EACH(seeded_models_and_single_computations_match_pytorch, COUNT_OF(KERNELS)) {
    ck_assert(kernels_select(KERNELS[row], &(Error){0}));
    client_run_cases("tests/fixtures/cases/attention.json");
    client_run_cases("tests/fixtures/cases/ops.json");
    client_run_cases("tests/fixtures/cases/forward.json");
    client_run_cases("tests/fixtures/cases/errors.json");
    client_run_cases("tests/fixtures/cases/inside.json");
}

TEST_EACH(every_family_matches_transformers, COUNT_OF(KERNELS)) {
    ck_assert(kernels_select(KERNELS[row], &(Error){0}));
    client_run_cases_of_models(FIXTURE_MODELS "*/cases.json");
}
