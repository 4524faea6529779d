/* Replies against PyTorch's and transformers', from the committed fixtures. */
#include <glob.h>

#include "core/kernels/kernels.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

static const char *const KERNELS[] = {"auto", "openblas", "plain"};

static glob_t start(int row, const char *pattern) {
    Error error = {0};
    EXPECT(kernels_select(KERNELS[row], &error), "%s", error.message);
    glob_t files;
    ck_assert_int_eq(glob(pattern, GLOB_BRACE, NULL, &files), 0);
    return files;
}

TEST_EACH(seeded_models_and_single_computations_match_pytorch, COUNT_OF(KERNELS)) {
    glob_t files = start(row, "tests/fixtures/cases/{attention,ops,forward,errors,inside}.json");
    for (size_t i = 0; i < files.gl_pathc; i++)
        client_run_cases(files.gl_pathv[i]);
    globfree(&files);
}

TEST_EACH(every_family_matches_transformers, COUNT_OF(KERNELS)) {
    glob_t files = start(row, FIXTURE_MODELS "*/cases.json");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char model[64] = "";
        const char *name = files.gl_pathv[i] + strlen(FIXTURE_MODELS);
        client_serve(memcpy(model, name, strcspn(name, "/")), NULL);
        client_run_cases(files.gl_pathv[i]);
    }
    globfree(&files);
}
