/* The integral behind integrated gradients, on logits whose shares are known in closed form. */
#include "core/tasks/attribution/path.h"
#include "tests/support/test.h"

/*
 * The logit is the sum of a term for each of two tokens, so a token's share is its term's change.
 * A term is height * s^power / (s^power + middle^power), which rises around s = middle.
 */
typedef struct {
    double height, middle, power;
} Term;

static double rise(Term term, double scale) {
    return 1 / (1 + pow(term.middle / scale, term.power));
}

static void evaluate(void *context, PathPoint *points, size_t n_points) {
    const Term *terms = context;
    for (PathPoint *point = points; point < points + n_points; point++) {
        point->logit = 3;
        for (size_t t = 0; t < 2; t++) {
            double risen = rise(terms[t], point->scale);
            point->logit += (float)(terms[t].height * risen);
            point->slopes[t] = terms[t].height * terms[t].power * risen * (1 - risen);
        }
    }
}

static PathOutcome integrate(const Term terms[2], size_t max_steps, float shares[2]) {
    Run run;
    run_start(&run, NULL);
    GradientPath path = {0, 2, max_steps, 1e-3, evaluate, (void *)terms};
    PathOutcome outcome = path_integrate(&run, &path, shares);
    ck_assert(run_ok(&run));
    run_finish(&run);
    return outcome;
}

static const Term SETTLING[][2] = {
    {{5, 2, 1}, {-1, 0.5, 2}},     /* gentle */
    {{5, 0.3, 500}, {2, 0.5, 1}},  /* a leap within a hundredth of the path */
    {{5, 1e-30, 1}, {2, 1e-9, 2}}, /* all but at the baseline */
    {{4, 0.3, 12}, {-4, 0.3, 12}}, /* the logit never moves, so its change shows no error */
};

TEST_EACH(shares_are_found_wherever_the_logit_moves, COUNT_OF(SETTLING)) {
    const Term *terms = SETTLING[row];
    float shares[2];
    PathOutcome outcome = integrate(terms, 512, shares);
    ck_assert_int_eq(outcome.end, PATH_SETTLED);
    double size = fabs(terms[0].height) + fabs(terms[1].height);
    for (size_t t = 0; t < 2; t++)
        EXPECT_NEAR(shares[t], terms[t].height * rise(terms[t], 1), 2e-3 * size);
    double change = (double)outcome.logit - outcome.baseline_logit;
    EXPECT_NEAR(outcome.gap, shares[0] + shares[1] - change, 1e-6);
    EXPECT_NEAR(outcome.gap, 0, 1e-3 * fmax(fabs(change), PATH_LEAST_CHANGE));
}

static const Term JUMPING[][2] = {
    {{5, 0.3, 1e12}, {2, 0.5, 1}}, {{5, 1e-60, 1}, {2, 0.5, 1}}, /* below all that float32 holds */
};

TEST_EACH(a_jump_is_reported_without_using_up_the_steps, COUNT_OF(JUMPING)) {
    float shares[2];
    PathOutcome outcome = integrate(JUMPING[row], 512, shares);
    ck_assert_int_eq(outcome.end, PATH_JUMPS);
    ck_assert_uint_lt(outcome.n_steps, 128);
    EXPECT_NEAR(outcome.gap, -5, 0.1);
}

TEST_EACH(the_budget_of_steps_is_kept, 9) {
    float shares[2];
    size_t budget = PATH_LEAST_STEPS + (size_t)row;
    PathOutcome outcome = integrate(SETTLING[1], budget, shares);
    ck_assert_int_eq(outcome.end, PATH_OUT_OF_STEPS);
    ck_assert(outcome.n_steps <= budget && outcome.n_steps + PATH_SPLIT_STEPS > budget);
}
