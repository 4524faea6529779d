/* Files that torch.save wrote: see tests/fixtures/pytorch/make.py. */
#include "core/io/pytorch.h"

#include <stdlib.h>

#include "core/io/pickle.h"
#include "core/io/safetensors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define FIXTURES "tests/fixtures/pytorch/"
#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }

static Error error;
static Arena arena = {.error = &error};

static Text read_fixture(const char *name) {
    return file_read(path_join(FIXTURES, name).text, &arena);
}

static const StoredTensor *find(const StoredTensor *tensors, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(tensors[i].name, name) == 0)
            return &tensors[i];
    ck_abort_msg("There is no tensor %s.", name);
    return NULL;
}

static void expect_the_tensors(Checkpoint *checkpoint) {
    EXPECT(checkpoint, "%s", error.message);
    TensorList expected;
    ck_assert(safetensors_parse(read_fixture("expected.safetensors"), "", &arena, &expected));
    size_t count;
    const StoredTensor *tensors = checkpoint_tensors(checkpoint, &count);
    ck_assert_uint_eq(count, expected.count);
    for (const StoredTensor *want = expected.items; want < expected.items + count; want++) {
        const StoredTensor *got = find(tensors, count, want->name);
        EXPECT(strcmp(got->dtype_name, want->dtype_name) == 0 && got->is_float == want->is_float &&
                   got->dtype == want->dtype && shape_equal(&got->shape, &want->shape) &&
                   text_equals((Text){got->data, got->size}, (Text){want->data, want->size}),
               "%s differs", want->name);
    }
    /* A tensor that lies in order is not copied. */
    ck_assert(!find(tensors, count, "rows")->is_copy);
    ck_assert(!find(tensors, count, "position_ids")->is_copy);
    checkpoint_close(checkpoint);
}

static void put(const char *fixture, const char *name) {
    Text bytes = read_fixture(fixture);
    temp_folder_write(name, bytes.data, bytes.size);
}

static const char *const SAME[] = {
    "same/zip.bin",
    "same/legacy.bin",
    "same/zip64.bin",
    "same/pairs.bin",
    "same/other-key.bin",
    "same/training-loop.bin",
    "same/training-loop-legacy.bin",
};

TEST_EACH(every_way_of_saving_gives_the_same_tensors, COUNT_OF(SAME)) {
    put(SAME[row], "pytorch_model.bin");
    expect_the_tensors(checkpoint_open(temp_folder(), &error));
}

TEST(safetensors_win_and_an_adapter_has_files_of_its_own) {
    put("odd/module.bin", "pytorch_model.bin");
    put("expected.safetensors", "model.safetensors");
    expect_the_tensors(checkpoint_open(temp_folder(), &error));
    Error missing = {0};
    ck_assert_ptr_null(checkpoint_open_stem(temp_folder(), "adapter_model", &missing));
    EXPECT_CONTAINS(missing.message, "neither adapter_model.safetensors nor adapter_model.bin");
    put("same/zip.bin", "adapter_model.bin");
    expect_the_tensors(checkpoint_open_stem(temp_folder(), "adapter_model", &error));
}

TEST(eviction_leaves_a_copy_as_it_is) {
    enum { SIZE = 200 * 1000 };
    char *copy = memset(arena_alloc(&arena, SIZE, 1), 1, SIZE);
    checkpoint_evict(&(StoredTensor){.data = copy, .size = SIZE, .is_copy = true});
    ck_assert_ptr_null(memchr(copy, 0, SIZE));
}

TEST(what_is_no_plain_tensor_is_listed_by_its_constructor_and_not_run) {
    static const char *const kinds[][2] = {
        {"sparse", "torch._utils._rebuild_sparse_tensor"},
        {"negated", "torch._utils._rebuild_tensor_v2"},
        {"float8", "torch._utils._rebuild_tensor_v3"},
        {"code", "__builtin__.print"},
    };
    TensorList all;
    EXPECT(pytorch_parse(read_fixture("odd/unplain.bin"), false, "f", &arena, &all), "%s",
           error.message);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const StoredTensor *tensor = find(all.items, all.count, kinds[i][0]);
        ck_assert(!tensor->is_float);
        ck_assert_str_eq(tensor->dtype_name, kinds[i][1]);
    }
}

static const char *const REFUSALS[][2] = {
    {"odd/module.bin", "holds no state dict"},
    {"odd/two-dicts.bin", "several state dicts: student, teacher"},
    {"odd/deflated.bin", "is compressed"},
    {"odd/big-endian.bin", "big-endian"},
    {"odd/short-storage.bin", "tensor w reaches past the end of its storage"},
    {"odd/expanded.bin", "far more memory"},
    {"expected.safetensors", "not a file of torch.save"},
};

TEST_EACH(what_cannot_be_read_is_refused_by_name, COUNT_OF(REFUSALS)) {
    ck_assert(
        !pytorch_parse(read_fixture(REFUSALS[row][0]), false, "the.bin", &arena, &(TensorList){0}));
    EXPECT_CONTAINS(error.message, "the.bin");
    EXPECT_CONTAINS(error.message, REFUSALS[row][1]);
}

TEST_EACH(a_file_that_is_cut_off_anywhere_is_refused, 2) {
    Text whole = read_fixture(SAME[row]);
    for (size_t size = 32; size < whole.size; size += size < whole.size - 40 ? 7 : 1) {
        char *part = malloc(size); /* of its exact size, for the sanitizer */
        ck_assert_ptr_nonnull(part);
        error = (Error){0};
        Text bytes = {memcpy(part, whole.data, size), size};
        EXPECT(!pytorch_parse(bytes, false, "f", &arena, &(TensorList){0}), "%zu bytes passed",
               size);
        EXPECT_CONTAINS(error.message, "cut off");
        free(part);
    }
}

static const Text MALFORMED[] = {
    BYTES("."),
    BYTES("Nt."),
    BYTES("h\0."),
    BYTES("Nr\xFF\xFF\xFF\xFF."),
    BYTES("}(Nu."),
    BYTES("Na."),
    BYTES("cos\nsystem"),
    BYTES("NN\x93."),
    BYTES("\x8D\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF."),
    BYTES("I1\n."),
};

TEST_EACH(a_malformed_pickle_gives_nothing, COUNT_OF(MALFORMED)) {
    Text bytes = MALFORMED[row];
    ck_assert_ptr_null(pickle_read(&arena, &bytes, &(PickleValue){0}));
}

/* (-1, 65535, 2**40, -2**40, "ab", "ab"), with the strings and the memo of Python 2's cPickle. */
TEST(integers_keep_their_signs) {
    Text bytes = BYTES(
        "\x80\2(J\xFF\xFF\xFF\xFFM\xFF\xFF\x8A\6\0\0\0\0\0\1\x8A\6\0\0\0\0\0\xFFU\2abq\1h\1t.");
    const PickleValue *tuple = pickle_read(&arena, &bytes, &(PickleValue){0});
    const int64_t expected[] = {-1, 65535, 1LL << 40, -(1LL << 40)};
    ck_assert(tuple && bytes.size == 0);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        ck_assert_int_eq(pickle_item(tuple, i)->integer, expected[i]);
    ck_assert(text_equals(pickle_item(tuple, 5)->text, text_of("ab")));
}
