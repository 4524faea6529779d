#include <jansson.h>
#include <stdbool.h>

#include "api/request/json_pad.h"
#include "core/base/sanitizer.h"
#include "tests/support/test.h"

static bool is_on(const JsonPad *pad, const json_t *value) {
    return (uintptr_t)value - (uintptr_t)pad->bytes < sizeof pad->bytes;
}

TEST(a_tree_outgrows_its_pad_unharmed) {
    enum { COUNT = 5000 };
    JsonPad pad = {0};
    json_pad_install();
    json_t *list = json_array(); /* from malloc, though it grows and dies under the pad */
    ck_assert_ptr_null(json_pad_use(&pad));
    for (int i = 0; i < COUNT; i++)
        ck_assert_int_eq(json_array_append_new(list, json_integer(i)), 0);

    ck_assert(is_on(&pad, json_array_get(list, 0)) == !IS_SANITIZED);
    ck_assert(!is_on(&pad, json_array_get(list, COUNT - 1)));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_int_eq(json_integer_value(json_array_get(list, i)), (json_int_t)i);
    json_decref(list);
    ck_assert_ptr_eq(json_pad_use(NULL), &pad);
}
