#include "core/train/history.h"
#include "tests/support/test.h"

static StepRecord *add(Run *run, History *history, float loss, float validation_loss) {
    StepRecord *record = history_extend(run, history, 1);
    EXPECT(record, "%s", run->error.message);
    *record = (StepRecord){0.5F, 100, 1e-3F, loss, 2, validation_loss, 20, 0.25F};
    return record;
}

TEST(the_log_has_a_row_for_each_step) {
    Run run;
    run_start(&run, NULL);
    History history = {0};
    add(&run, &history, 4, NAN);
    ck_assert_uint_eq(history_best_step(&history), 0);
    add(&run, &history, 3, 3.5F);
    add(&run, &history, 1, 3.5F);
    ck_assert_uint_eq(history_best_step(&history), 2);
    ck_assert_double_eq(history_mean_loss(&history, 3, 2), 2);
    ck_assert_double_eq(history_mean_loss(&history, 2, 20), 3.5);
    ck_assert_str_eq(strchr(history_to_csv(&run, &history).data, '\n') + 1,
                     "1,0.5,100,0.001,4,2,,,\n"
                     "2,0.5,100,0.001,3,2,3.5,20,0.25\n"
                     "3,0.5,100,0.001,1,2,3.5,20,0.25\n");
    run_finish(&run);
}

static const struct {
    size_t n_steps;
    float first, last;
} SHAPES[] = {{1, 5, 5}, {2, 0, 0}, {330, 9, 1}, {331, 1, 3e38F}, {100000, 9, 1e-30F}};

TEST_EACH(any_run_makes_a_whole_picture, COUNT_OF(SHAPES)) {
    Run run;
    run_start(&run, NULL);
    History history = {0};
    for (size_t i = 0; i < SHAPES[row].n_steps; i++) {
        float loss = i < SHAPES[row].n_steps / 2 ? SHAPES[row].first : SHAPES[row].last;
        add(&run, &history, loss, loss);
    }
    EXPECT(history.records && history.records[0].epoch == 0.5F, "growing lost the first record");
    const char *svg = curves_draw(&run, &history).data;
    ck_assert(text_ends_with(svg, "</svg>\n"));
    ck_assert(!strstr(svg, "nan") && !strstr(svg, "inf"));
    run_finish(&run);
}
