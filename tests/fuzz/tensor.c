/*
 * Any JSON is either refused with a message, or gives a tensor whose every value is of the kind
 * asked for. The input is a line, which is ignored, and an object with the tensor under "tensor".
 */
#include "core/json/tensor.h"

#include <math.h>

#include "api/request/json_body.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/mutator.h"

static void check(const Tensor *tensor, TensorKind kind) {
    require(tensor->shape.rank <= SHAPE_MAX_RANK && shape_count(&tensor->shape) > 0);
    for (size_t i = 0; i < shape_count(&tensor->shape); i++) {
        float value = tensor->data[i];
        require(isfinite(value) || (kind == TENSOR_BIAS && value == -INFINITY));
        require(kind != TENSOR_FLAGS || value == 0 || value == 1);
    }
}

static void read_as(const Input *input, TensorKind kind) {
    Run run;
    run_start(&run, &(RunOptions){.max_memory = 16 * MIB});
    size_t n_charged = 0;
    json_t *body = json_body_parse(&run, &(Limits)LIMITS_DEFAULT, input->json, &n_charged);
    const json_t *value = json_object_get(body, "tensor");
    Tensor tensor;
    if (value && tensor_read(&run, PATH_KEY(NULL, "tensor"), value, kind, &tensor)) {
        require(run_ok(&run));
        check(&tensor, kind);
        mutator_learn(input);
    } else if (value || !body) {
        require(!run_ok(&run) && run.error.kind != ERROR_INTERNAL && run.error.message[0]);
    }
    json_decref(body);
    budget_return(&run.budget, n_charged);
    run_finish(&run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Input input = input_split((Text){(const char *)data, size});
    read_as(&input, TENSOR_NUMBERS);
    read_as(&input, TENSOR_FLAGS);
    read_as(&input, TENSOR_BIAS);
    return 0;
}
