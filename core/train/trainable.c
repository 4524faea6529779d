#include "core/train/trainable.h"

#include <math.h>
#include <string.h>

#include "core/base/random.h"

/* Counts the slices, and lists them too once they have room. */
static bool add_slice(void *context, const Param *param) {
    Trainable *trainable = context;
    if (param->twin && param->twin->data == param->matrix->data)
        return true;
    Slice slice = {*param, trainable->n_values, param->n_rows * param->n_cols};
    if (trainable->slices)
        trainable->slices[trainable->n_slices] = slice;
    trainable->n_slices++;
    trainable->n_values += slice.count;
    return true;
}

bool trainable_create(Run *run, Model *model, Trainable *trainable) {
    Trainable sizes = {0};
    params_visit(model, add_slice, &sizes);
    *trainable = (Trainable){model};
    trainable->slices = ARENA_NEW(&run->kept, Slice, sizes.n_slices);
    trainable->learned = ARENA_NEW(&run->kept, Learned, sizes.n_slices);
    trainable->values = ARENA_NEW(&run->kept, float, sizes.n_values);
    trainable->gradients = ARENA_NEW(&run->kept, float, sizes.n_values);
    if (!run_ok(run))
        return false;
    params_visit(model, add_slice, trainable);
    for (size_t i = 0; i < trainable->n_slices; i++) {
        const Slice *slice = &trainable->slices[i];
        const Param *param = &slice->param;
        float *values = trainable->values + slice->first;
        for (size_t row = 0; param->matrix && row < param->n_rows; row++)
            matrix_row(param->matrix, row, values + row * param->n_cols);
        if (!param->matrix)
            memcpy(values, *param->vector, slice->count * sizeof *values);
        trainable->learned[i] = (Learned){param->matrix ? param->matrix->data : *param->vector,
                                          trainable->gradients + slice->first};
    }
    tape_sort(trainable->learned, trainable->n_slices);
    return true;
}

bool trainable_publish(Run *run, const Trainable *trainable, const float *values) {
    bool is_finite = true;
    for (size_t i = 0; i < trainable->n_slices; i++) {
        const Slice *slice = &trainable->slices[i];
        const Param *param = &slice->param;
        const float *own = values + slice->first;
        if (param->matrix) {
            is_finite &= matrix_pack(run->options.pool, param->matrix, own, param->n_cols, 1);
        } else {
            memcpy(*param->vector, own, slice->count * sizeof *own);
            is_finite &= kernels.all_finite(own, slice->count);
        }
    }
    return is_finite;
}

/*
 * PyTorch draws a table from N(0, 1). Scaled by sqrt(D), that drowns the positions, and tied to the
 * head it makes logits of size sqrt(D). With a deviation of 1 / sqrt(D) both are of size 1.
 */
static float table_deviation(const Arch *arch) {
    bool is_small = arch->scales_embeddings || arch->head.is_tied;
    return is_small ? 1 / sqrtf((float)arch->d_model) : 1;
}

/* Glorot's. What adds to the stream starts smaller, so that depth does not drown the input. */
static float matrix_bound(const Arch *arch, const Param *param) {
    double variance = 2 / (double)(param->n_rows + param->n_cols);
    if (param->role == ROLE_OUT || param->role == ROLE_CROSS_OUT || param->role == ROLE_DOWN)
        variance /= (double)arch->n_layers[param->stack];
    else if (param->role != ROLE_HEAD)
        variance /= 2;
    return (float)sqrt(3 * variance);
}

void trainable_initialize(Run *run, Trainable *trainable, uint32_t seed) {
    const Arch *arch = &trainable->model->arch;
    Random random;
    random_seed(&random, seed);
    for (size_t i = 0; i < trainable->n_slices; i++) {
        const Slice *slice = &trainable->slices[i];
        const Param *param = &slice->param;
        float *values = trainable->values + slice->first;
        if (!param->matrix) {
            view_fill(view_of(values, 1, slice->count), param->init == INIT_ONES);
        } else if (param->init == INIT_NORMAL) {
            random_fill_normal(&random, values, slice->count);
            kernels.scale(values, table_deviation(arch), values, slice->count);
        } else {
            random_fill_uniform(&random, values, slice->count, matrix_bound(arch, param));
        }
    }
    trainable_publish(run, trainable, trainable->values);
}
