#include "core/kernels/kernels.h"

#include <assert.h>
#include <string.h>

#include "core/kernels/decimal.h"
#include "core/kernels/table.h"

/* The best first. */
static const InstructionSet *const INSTRUCTION_SETS[] = {
#if defined(__x86_64__)
    &AVX2,
#elif defined(__aarch64__)
    &NEON,
#endif
    NULL};

KernelTable kernel_table;
static const char *selected;

/* Of those that this processor has, the one of this name, or else the best; NULL if it has none. */
static const InstructionSet *find_instruction_set(const char *name) {
    const InstructionSet *found = NULL;
    for (const InstructionSet *const *set = INSTRUCTION_SETS; *set; set++)
        if ((!found || strcmp(name, (*set)->name) == 0) &&
            (!(*set)->is_supported || (*set)->is_supported()))
            found = *set;
    return found;
}

bool kernels_select(const char *name, Error *error) {
    const InstructionSet *set = find_instruction_set(name);
    if (strcmp(name, "auto") == 0)
        name = set && set->beats_openblas ? set->name : "openblas";
    bool is_plain = strcmp(name, "plain") == 0, is_openblas = strcmp(name, "openblas") == 0;
    if (!is_plain && !is_openblas && !(set && strcmp(name, set->name) == 0))
        return error_invalid(error, "unknown_kernels", NULL,
                             "There are no kernels \"%s\" for this processor. "
                             "Choose auto, %s%sopenblas or plain.",
                             name, set ? set->name : "", set ? ", " : "");
    plain_install(&kernel_table);
    if (set && !is_plain)
        set->install_vectors(&kernel_table);
    if (is_openblas)
        openblas_install(&kernel_table);
    else if (!is_plain)
        kernel_table.products = *set->products;
    selected = is_plain ? "plain" : is_openblas ? "openblas" : set->name;
    return true;
}

/* Before main, so that no call has to ask whether the table is ready. */
__attribute__((constructor)) static void select_at_start(void) {
    kernels_select("auto", &(Error){0});
}

const char *kernels_name(void) {
    return selected;
}

void kernel_activate(Activation activation, const float *x, float *y, size_t n) {
    if (activation != ACTIVATION_NONE)
        kernel_table.activate(activation, x, y, n);
    else if (y != x && n > 0)
        memcpy(y, x, n * sizeof *y);
}

void kernel_add(const float *a, const float *b, float *y, size_t n) {
    kernel_table.add(a, b, y, n);
}

void kernel_multiply(const float *a, const float *b, float *y, size_t n) {
    kernel_table.multiply(a, b, y, n);
}

void kernel_scale(const float *x, float factor, float *y, size_t n) {
    kernel_table.scale(x, factor, y, n);
}

void kernel_blend(Blend blend, const float *a, const float *b, float *y, size_t n) {
    kernel_table.blend(blend, a, b, y, n);
}

void kernel_exp(const float *x, float top, float *y, size_t n) {
    kernel_table.exp(x, top, y, n);
}

void kernel_slope(Activation activation, const float *x, float *gradient, size_t n) {
    if (activation != ACTIVATION_NONE)
        kernel_table.slope(activation, x, gradient, n);
}

void kernel_dropout(const float *x, float rate, uint32_t key, float *y, size_t n) {
    kernel_table.dropout(x, rate, key, y, n);
}

void kernel_adam(const AdamStep *step, float *gradients, float *means, float *squares,
                 float *values, size_t n) {
    kernel_table.adam(step, gradients, means, squares, values, n);
}

double kernel_sum(const float *x, size_t n) {
    return kernel_table.sum(x, n);
}

double kernel_dot(const float *a, const float *b, size_t n) {
    return kernel_table.dot(a, b, n);
}

void kernel_layer_norm(const float *x, const float *weight, const float *bias, float eps, float *y,
                       size_t n) {
    if (n > 0)
        kernel_table.layer_norm(x, weight, bias, eps, y, n);
}

void kernel_rms_norm(const float *x, const float *weight, float eps, float *y, size_t n) {
    if (n > 0)
        kernel_table.rms_norm(x, weight, eps, y, n);
}

bool kernel_softmax(float *x, size_t n) {
    return n > 0 && kernel_table.softmax(x, n);
}

float kernel_log_sum_exp(const float *x, size_t n) {
    return kernel_table.log_sum_exp(x, n);
}

float kernel_entropy(const float *p, size_t n) {
    return kernel_table.entropy(p, n);
}

bool kernel_all_finite(const float *x, size_t n) {
    return kernel_table.all_finite(x, n);
}

void kernel_widen(DType dtype, const void *stored, float *y, size_t n) {
    if (dtype != DTYPE_F32)
        kernel_table.widen(dtype, stored, y, n);
    else if (n > 0)
        memmove(y, stored, n * sizeof *y);
}

void kernel_narrow_f16(const float *x, void *stored, size_t n) {
    kernel_table.narrow_f16(x, stored, n);
}

/* A table is never asked for a product that has no terms or no results. */
static bool has_work(size_t depth, View c) {
    return depth > 0 && c.n_rows > 0 && c.n_cols > 0;
}

void kernel_product_transposed(View a, View b, float scale, View c) {
    assert(a.n_cols == b.n_cols && c.n_rows == a.n_rows && c.n_cols == b.n_rows);
    if (has_work(a.n_cols, c))
        kernel_table.products.product_transposed(a, b, scale, false, c);
    else
        view_fill(c, 0);
}

void kernel_product(View a, View b, View c) {
    assert(a.n_cols == b.n_rows && c.n_rows == a.n_rows && c.n_cols == b.n_cols);
    if (has_work(a.n_cols, c))
        kernel_table.products.product(a, b, false, c);
    else
        view_fill(c, 0);
}

void kernel_add_product(View a, View b, View c) {
    assert(a.n_cols == b.n_rows && c.n_rows == a.n_rows && c.n_cols == b.n_cols);
    if (has_work(b.n_rows, c))
        kernel_table.products.product(a, b, true, c);
}

void kernel_add_outer_products(View a, View b, View c) {
    assert(a.n_rows == b.n_rows && c.n_rows == a.n_cols && c.n_cols == b.n_cols);
    if (has_work(b.n_rows, c))
        kernel_table.products.add_outer_products(a, b, c);
}

char *decimal_write(char *out, const float *values, size_t n, int decimals) {
    return kernel_table.write_decimals(out, values, n, decimals);
}
