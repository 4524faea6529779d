#include "core/ops/embed.h"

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

View op_embed(Run *run, const Matrix *table, const int32_t *ids, size_t n, size_t offset) {
    Job job = {table, ids, offset, op_result(run, n, table->n_in)};
    op_each_row(run, n, table->n_in * COST_PER_VALUE, embed_row, &job);
    return job.y;
}
