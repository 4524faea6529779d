#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>

/* Only a guard against hangs: no test depends on how long anything takes. */
enum { TIMEOUT_SECONDS = 300 };

static SRunner *runner;

/* Constructors run file by file, so a new file name means a new suite. */
static TCase *case_for(const char *file) {
    static const char *current_file;
    static TCase *current_case;
    static char names[256][64];
    static size_t n_names;
    if (current_file && strcmp(current_file, file) == 0)
        return current_case;
    if (n_names == COUNT_OF(names))
        abort();

    const char *base = strrchr(file, '/') + 1;
    char *name = names[n_names++];
    snprintf(name, sizeof *names, "%.*s", (int)(strlen(base) - strlen("_test.c")), base);
    Suite *suite = suite_create(name);
    current_file = file;
    current_case = tcase_create(name);
    tcase_set_timeout(current_case, TIMEOUT_SECONDS);
    suite_add_tcase(suite, current_case);
    if (!runner)
        runner = srunner_create(NULL);
    srunner_add_suite(runner, suite);
    return current_case;
}

void test_register(const TTest *test, size_t n_cases) {
    tcase_add_loop_test(case_for(test->file), test, 0, (int)n_cases);
}

int main(void) {
    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
