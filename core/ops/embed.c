#include "core/ops/embed.h"

#include "core/ops/tape.h"

/* A row of a packed table is strided and seldom in the cache. */
enum { COST_PER_VALUE = 60 };

typedef struct {
    const Matrix *table;
    const int32_t *ids;
    size_t offset;
    View y;
} Job;

static void embed_row(void *context, size_t i) {
    const Job *job = context;
    matrix_row(job->table, (size_t)job->ids[i] + job->offset, view_row(job->y, i));
}

/* On one thread, since an id may repeat. */
static void embed_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    float *gradient = tape_learned(run, job->table->data);
    for (size_t i = 0; gradient && i < dy.n_rows; i++) {
        float *row = gradient + ((size_t)job->ids[i] + job->offset) * dy.n_cols;
        kernel_add(view_row(dy, i), row, row, dy.n_cols);
    }
}

View op_embed(Run *run, const Matrix *table, const int32_t *ids, size_t n, size_t offset) {
    Job job = {table, ids, offset, op_result(run, n, table->n_in)};
    op_each_row(run, n, table->n_in * COST_PER_VALUE, embed_row, &job);
    return tape_learned(run, table->data)
               ? tape_record(run, job.y, embed_backward, &job, sizeof job)
               : job.y;
}
