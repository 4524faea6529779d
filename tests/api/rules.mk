# allocation_test.c fails each call to these in turn.
TEST_WRAPS += malloc calloc realloc strndup arena_alloc arena_zeroed arena_copy arena_printf
TEST_WRAPS += run_continue
# And skips this while it does, since thousands of syncs would take a minute.
TEST_WRAPS += fsync
# trained_test.c dies between two renames.
TEST_WRAPS += rename
