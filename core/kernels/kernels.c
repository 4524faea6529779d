#include "core/kernels/kernels.h"

#include <assert.h>
#include <string.h>

#include "core/kernels/table.h"

/* The best first. */
static const InstructionSet *const INSTRUCTION_SETS[] = {
#if defined(__x86_64__)
    &AVX512, &AVX2,
#elif defined(__aarch64__)
    &NEON,
#endif
    NULL};

Kernels kernels;

static bool is_usable(const InstructionSet *set) {
    return !set->is_supported || set->is_supported();
}

/* Of those that this processor has, the one of this name, or else the best; NULL if it has none. */
static const InstructionSet *find_instruction_set(const char *name) {
    const InstructionSet *found = NULL;
    for (const InstructionSet *const *set = INSTRUCTION_SETS; *set; set++)
        if ((!found || strcmp(name, (*set)->name) == 0) && is_usable(*set))
            found = *set;
    return found;
}

static bool refuse(const char *name, Error *error) {
    char names[64] = "", *end = names;
    for (const InstructionSet *const *set = INSTRUCTION_SETS; *set; set++)
        if (is_usable(*set))
            end = stpcpy(stpcpy(end, (*set)->name), ", ");
    return error_invalid(error, "unknown_kernels", NULL,
                         "There are no kernels \"%s\" for this processor. "
                         "Choose auto, %sopenblas or plain.",
                         name, names);
}

bool kernels_select(const char *name, Error *error) {
    const InstructionSet *set = find_instruction_set(name);
    if (strcmp(name, "auto") == 0)
        name = set && set->beats_openblas ? set->name : "openblas";
    bool is_plain = strcmp(name, "plain") == 0, is_openblas = strcmp(name, "openblas") == 0;
    if (!is_plain && !is_openblas && !(set && strcmp(name, set->name) == 0))
        return refuse(name, error);
    plain_install(&kernels);
    if (set && !is_plain)
        set->install_vectors(&kernels);
    if (is_openblas)
        openblas_install(&kernels);
    else if (!is_plain)
        kernels.products = set->products;
    kernels.rounds_by_batch = is_openblas;
    kernels.name = is_plain ? "plain" : is_openblas ? "openblas" : set->name;
    return true;
}

/* Before main, so that no call has to ask whether the table is ready. */
__attribute__((constructor)) static void select_at_start(void) {
    kernels_select("auto", &(Error){0});
}

void kernel_widen(DType dtype, const void *stored, float *y, size_t n) {
    if (dtype != DTYPE_F32)
        kernels.widen_halves(dtype, stored, y, n);
    else if (n > 0)
        memmove(y, stored, n * sizeof *y);
}

/* A table is never asked for a product that has no terms or no results. */
static bool has_work(size_t depth, View c) {
    return depth > 0 && c.n_rows > 0 && c.n_cols > 0;
}

void kernel_product_transposed(View a, View b, float scale, View c) {
    assert(a.n_cols == b.n_cols && c.n_rows == a.n_rows && c.n_cols == b.n_rows);
    if (has_work(a.n_cols, c))
        kernels.products->product_transposed(a, b, scale, false, c);
    else
        view_fill(c, 0);
}

void kernel_product(View a, View b, View c) {
    assert(a.n_cols == b.n_rows && c.n_rows == a.n_rows && c.n_cols == b.n_cols);
    if (has_work(a.n_cols, c))
        kernels.products->product(a, b, false, c);
    else
        view_fill(c, 0);
}

void kernel_add_product(View a, View b, View c) {
    assert(a.n_cols == b.n_rows && c.n_rows == a.n_rows && c.n_cols == b.n_cols);
    if (has_work(b.n_rows, c))
        kernels.products->product(a, b, true, c);
}

void kernel_add_outer_products(View a, View b, View c) {
    assert(a.n_rows == b.n_rows && c.n_rows == a.n_cols && c.n_cols == b.n_cols);
    if (has_work(b.n_rows, c))
        kernels.products->add_outer_products(a, b, c);
}
