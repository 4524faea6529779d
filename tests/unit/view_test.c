#include "core/base/view.h"

#include "tests/support/test.h"

TEST(a_part_starts_at_its_first_row_and_column) {
    float values[3][4] = {0};
    View part = view_cols(view_rows(view_of(values[0], 3, 4), 1, 2), 2, 1);
    ck_assert_ptr_eq(part.data, &values[1][2]);
    ck_assert_ptr_eq(view_row(part, 1), &values[2][2]);
}

TEST(a_part_of_a_view_with_no_data_has_none) {
    View failed = view_of(NULL, 3, 4);
    ck_assert_ptr_null(view_rows(failed, 1, 2).data);
    ck_assert_ptr_null(view_cols(failed, 2, 1).data);
}
