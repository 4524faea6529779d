#include "api/endpoints/operations/operation.h"

bool operation_start(Call *call, const Format *format, Results *results) {
    call->document->format = *format;
    return run_ok(call->run) && format_check(call->run, format) &&
           results_allocate(call->run, results, call->service->limits.max_values);
}

Result *operation_plan(Call *call, Results *results, const char *name, Shape shape) {
    return results_add(call->run, results, (Result){.name = name, .shape = shape});
}

void operation_fill(Call *call, const Result *result, View values) {
    op_copy(call->run, values, view_of(result->data, values.n_rows, values.n_cols));
}

bool operation_check_vector(Call *call, const char *param, const Tensor *tensor, size_t n,
                            const char *what) {
    return !tensor->data || shape_equal(&tensor->shape, &SHAPE(n)) ||
           tensor_refuse_shape(call->run, PATH(param), tensor, "[%zu], %s", n, what);
}
