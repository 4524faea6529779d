#include "core/tasks/circuits/direction.h"

#include <math.h>

#include "core/base/size.h"

Direction direction_of_score(Run *run, const Model *model, const Aim *aims, size_t n_rows) {
    const Linear *head = &model->head.out;
    View vectors = op_result(run, n_rows, head->weight.n_in);
    View other = op_result(run, 1, head->weight.n_in);
    double *constants = ARENA_NEW(&run->scratch, double, n_rows);
    float scale =
        model->arch.head.scales_input ? (float)(1 / sqrt((double)model->arch.d_model)) : 1;
    for (size_t b = 0; b < n_rows && run_continue(run); b++) {
        float *u = view_row(vectors, b);
        bool has_versus = aims[b].versus != NO_ID;
        matrix_row(&head->weight, (size_t)aims[b].id, u);
        if (has_versus)
            matrix_row(&head->weight, (size_t)aims[b].versus, other.data);
        kernels.blend((Blend){scale, has_versus ? -scale : 0}, u, has_versus ? other.data : u, u,
                      vectors.n_cols);
        if (head->bias)
            constants[b] = head->bias[aims[b].id] - (has_versus ? head->bias[aims[b].versus] : 0);
    }
    return (Direction){vectors, constants};
}

static void add_bias(Run *run, Direction direction, const float *bias) {
    View u = direction.vectors;
    for (size_t b = 0; bias && b < u.n_rows && run_ok(run); b++)
        direction.constants[b] += kernels.dot(view_row(u, b), bias, u.n_cols);
}

/* u W, from a few of W's rows at a time, since an int8 matrix cannot be transposed. */
Direction direction_before_linear(Run *run, Direction after, const Linear *linear) {
    enum { ROWS_AT_ONCE = 64 };
    const Matrix *weight = &linear->weight;
    add_bias(run, after, linear->bias);
    View before = op_result(run, after.vectors.n_rows, weight->n_in);
    op_clear(run, before);
    for (size_t first = 0; first < weight->n_out && run_ok(run); first += ROWS_AT_ONCE) {
        int32_t outputs[ROWS_AT_ONCE];
        for (size_t i = 0; i < ROWS_AT_ONCE; i++)
            outputs[i] = (int32_t)i;
        size_t count = size_min(ROWS_AT_ONCE, weight->n_out - first);
        ArenaMark mark = arena_mark(&run->scratch);
        View rows = op_embed(run, weight, outputs, count, first);
        if (run_ok(run))
            kernel_add_product(view_cols(after.vectors, first, count), rows, before);
        arena_release(&run->scratch, mark);
    }
    return (Direction){before, after.constants};
}

/* A LayerNorm takes the mean from its input, which is the same as taking it from the direction. */
Direction direction_before_norm(Run *run, Direction after, const Norm *norm, View input) {
    if (norm->kind == NORM_NONE)
        return after;
    add_bias(run, after, norm->bias);
    size_t n = input.n_cols;
    double centring = norm->kind == NORM_LAYER ? 1 / (double)n : 0;
    View before = op_result(run, input.n_rows, n);
    op_copy(run, after.vectors, before);
    for (size_t b = 0; b < input.n_rows && run_ok(run); b++) {
        const float *x = view_row(input, b);
        double mean = kernels.sum(x, n) * centring, squares = 0;
        for (size_t j = 0; j < n; j++)
            squares += (x[j] - mean) * (x[j] - mean);
        double factor = 1 / sqrt(squares / (double)n + norm->eps);
        float *u = view_row(before, b);
        if (norm->weight)
            kernels.multiply(u, norm->weight, u, n);
        kernels.blend((Blend){(float)factor, 0, (float)(-factor * kernels.sum(u, n) * centring)}, u,
                      u, u, n);
    }
    return (Direction){before, after.constants};
}

void direction_pass_edits(Run *run, Direction direction, View unedited, View edited) {
    for (size_t b = 0; unedited.data && b < edited.n_rows && run_ok(run); b++)
        for (size_t j = 0; j < edited.n_cols; j++)
            direction.constants[b] += view_row(direction.vectors, b)[j] *
                                      ((double)view_row(edited, b)[j] - view_row(unedited, b)[j]);
}
