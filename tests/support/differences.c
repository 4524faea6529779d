#include "tests/support/differences.h"

#include "core/base/random.h"
#include "core/ops/op.h"
#include "tests/support/test.h"

/* Float32 rounding and the third derivative each put some 1e-4 into a difference of this width. */
#define STEP 0x1p-8F
#define TOLERANCE 2e-3

typedef struct {
    Run run;
    const DerivativeCase *test;
    Operand operands[MAX_OPERANDS];
    View gradients[MAX_OPERANDS];
    View direction; /* the scalar that is differentiated is the result's product with this */
} Check;

static View random_view(Run *run, Random *random, size_t n_rows, size_t n_cols) {
    float *values = ARENA_NEW(&run->kept, float, n_rows *n_cols);
    random_fill_uniform(random, values, n_rows * n_cols, 1);
    for (size_t i = 0; i < n_rows * n_cols; i++)
        values[i] += copysignf(0.05F, values[i]); /* clear of ReLU's corner */
    return view_of(values, n_rows, n_cols);
}

static void repack(Operand *operand) {
    if (operand->matrix.data)
        matrix_pack(NULL, &operand->matrix, operand->view.data, operand->view.n_cols, 1);
}

static void make_operands(Check *check, Random *random) {
    Arena *kept = &check->run.kept;
    for (size_t i = 0; i < MAX_OPERANDS && check->test->operands[i].n_rows; i++) {
        size_t n_rows = check->test->operands[i].n_rows, n_cols = check->test->operands[i].n_cols;
        Operand *operand = &check->operands[i];
        operand->view = random_view(&check->run, random, n_rows, n_cols);
        check->gradients[i] = view_of(ARENA_NEW(kept, float, n_rows *n_cols), n_rows, n_cols);
        if (check->test->operands[i].kind == AS_MATRIX) {
            operand->matrix = (Matrix){n_rows, n_cols, DTYPE_F32};
            operand->matrix.data = arena_alloc(kept, matrix_size(&operand->matrix), 1);
            repack(operand);
        }
    }
}

static void differentiate(Check *check, Random *random) {
    Run *run = &check->run;
    Learned learned[MAX_OPERANDS];
    size_t n_learned = 0;
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        const Operand *operand = &check->operands[i];
        if (check->test->operands[i].kind != AS_ACTIVATION)
            learned[n_learned++] =
                (Learned){operand->matrix.data ? operand->matrix.data : operand->view.data,
                          check->gradients[i].data};
    }
    tape_sort(learned, n_learned);
    Tape tape;
    tape_start(run, &tape, learned, n_learned);
    Operand watched[MAX_OPERANDS];
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        watched[i] = check->operands[i];
        if (watched[i].view.data && check->test->operands[i].kind == AS_ACTIVATION)
            watched[i].view = tape_watch(run, watched[i].view);
    }
    View y = check->test->compute(run, watched, check->test->variant);
    check->direction = random_view(run, random, y.n_rows, y.n_cols);
    tape_add(run, y, check->direction);
    tape_backward(run, (TapeMark){0});
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        op_copy(run, tape_gradient(run, watched[i].view), check->gradients[i]);
    tape_finish(run);
    EXPECT(run_ok(run), "%s: %s", check->test->name, run->error.message);
}

static double evaluate_with(Check *check, Operand *operand, size_t index, float value) {
    float original = operand->view.data[index];
    operand->view.data[index] = value;
    repack(operand);
    ArenaMark mark = arena_mark(&check->run.scratch);
    View y = check->test->compute(&check->run, check->operands, check->test->variant);
    double sum = 0;
    for (size_t i = 0; i < y.n_rows; i++)
        for (size_t j = 0; j < y.n_cols; j++)
            sum += (double)view_row(y, i)[j] * view_row(check->direction, i)[j];
    arena_release(&check->run.scratch, mark);
    operand->view.data[index] = original;
    repack(operand);
    return sum;
}

void expect_derivative(const DerivativeCase *test) {
    Check check = {.test = test};
    run_start(&check.run, NULL);
    Random random;
    random_seed(&random, 1);
    make_operands(&check, &random);
    differentiate(&check, &random);
    double largest = 0;
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        Operand *operand = &check.operands[i];
        for (size_t j = 0; j < operand->view.n_rows * operand->view.n_cols; j++) {
            float high = operand->view.data[j] + STEP, low = operand->view.data[j] - STEP;
            double rise =
                evaluate_with(&check, operand, j, high) - evaluate_with(&check, operand, j, low);
            double expected = rise / ((double)high - low), found = check.gradients[i].data[j];
            EXPECT(fabs(found - expected) <= TOLERANCE * fmax(1, fabs(expected)),
                   "%s on %s: value %zu of operand %zu has a gradient of %g, not %g", test->name,
                   kernels.name, j, i, found, expected);
            largest = fmax(largest, fabs(expected));
        }
    }
    EXPECT(largest > 100 * TOLERANCE, "%s: the gradients are too small to tell", test->name);
    run_finish(&check.run);
}
