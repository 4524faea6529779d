#include "core/io/safetensors.h"

#include "tests/support/test.h"

static Error error;
static Arena arena = {.error = &error};

/* A file with this header, in which ' stands for ", and `n_bytes` of data that count up from 0. */
static Text file_of(const char *header, size_t n_bytes) {
    size_t length = strlen(header), size = 8 + length + n_bytes;
    char *bytes = arena_zeroed(&arena, size, 1);
    bytes[0] = (char)(length % 256);
    bytes[1] = (char)(length / 256);
    for (size_t i = 0; i < length; i++)
        bytes[8 + i] = header[i] == '\'' ? '"' : header[i];
    for (size_t i = 0; i < n_bytes; i++)
        bytes[8 + length + i] = (char)i;
    return (Text){bytes, size};
}

static void expect_refusal(Text file, const char *message) {
    error = (Error){0};
    TensorList tensors;
    EXPECT(!safetensors_parse(file, "m.safetensors", &arena, &tensors), "no \"%s\"", message);
    ck_assert_int_eq(error.kind, ERROR_INVALID);
    EXPECT_CONTAINS(error.message, "m.safetensors");
    EXPECT_CONTAINS(error.message, message);
}

static const char GOOD[] = "{'__metadata__':{'format':'pt'},"
                           "'ids':{'dtype':'I64','shape':[1],'data_offsets':[30,38]},"
                           "'half':{'dtype':'F16','shape':[2],'data_offsets':[24,28]},"
                           "'scalar':{'dtype':'BF16','shape':[],'data_offsets':[28,30]},"
                           "'none':{'dtype':'F32','shape':[0,5],'data_offsets':[24,24]},"
                           "'w':{'dtype':'F32','shape':[2,3],'data_offsets':[0,24]}}   ";

TEST(tensors_are_listed_in_the_order_of_their_data) {
    static const struct {
        const char *name, *dtype_name, *shape;
        size_t start, size;
        bool is_float;
        DType dtype;
    } expected[] = {
        {"w", "F32", "[2, 3]", 0, 24, true, DTYPE_F32},
        {"none", "F32", "[0, 5]", 24, 0, true, DTYPE_F32},
        {"half", "F16", "[2]", 24, 4, true, DTYPE_F16},
        {"scalar", "BF16", "[]", 28, 2, true, DTYPE_BF16},
        {"ids", "I64", "[1]", 30, 8, false},
    };
    TensorList tensors;
    EXPECT(safetensors_parse(file_of(GOOD, 38), "m", &arena, &tensors), "%s", error.message);
    ck_assert_uint_eq(tensors.count, COUNT_OF(expected));
    for (size_t i = 0; i < tensors.count; i++) {
        const StoredTensor *tensor = &tensors.items[i];
        ShapeText shape = shape_text(&tensor->shape);
        ck_assert_str_eq(tensor->name, expected[i].name);
        ck_assert_str_eq(tensor->dtype_name, expected[i].dtype_name);
        ck_assert_str_eq(shape.text, expected[i].shape);
        ck_assert_uint_eq(*(const unsigned char *)tensor->data, expected[i].start);
        ck_assert_uint_eq(tensor->size, expected[i].size);
        ck_assert(tensor->is_float == expected[i].is_float);
        ck_assert(!tensor->is_float || tensor->dtype == expected[i].dtype);
    }
}

TEST(a_file_cut_off_anywhere_is_called_so) {
    Text file = file_of(GOOD, 38);
    for (size_t size = 0; size < file.size; size++)
        expect_refusal((Text){file.data, size}, "cut off");
}

#define ONE(dtype, shape, offsets) \
    "{'w':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}}"
#define TWO(first, second)                                         \
    "{'a':{'dtype':'U8','shape':[4],'data_offsets':" first "},'b'" \
    ":{'dtype':'U8','shape':[4],'data_offsets':" second "}}"

static const struct {
    const char *header;
    size_t n_bytes;
    const char *message;
} BAD[] = {
    {"{'w'", 0, "invalid JSON"},
    {"{} x", 0, "invalid JSON"},
    {"[]", 0, "not a JSON object"},
    {"{'w':1,'w':1}", 0, "duplicate"},
    {"{'w\\u0000x':1}", 0, "invalid JSON"},
    {"{'__metadata__':{'a':1}}", 0, "__metadata__"},
    {"{'__metadata__':[]}", 0, "__metadata__"},
    {"{'w':1}", 0, "tensor w has no dtype"},
    {ONE("F31", "[1]", "[0,4]"), 4, "unknown dtype \"F31\""},
    {ONE("F32", "1", "[0,4]"), 4, "shape of tensor w"},
    {ONE("F32", "[-1]", "[0,4]"), 4, "shape of tensor w"},
    {ONE("F32", "[1.0]", "[0,4]"), 4, "shape of tensor w"},
    {ONE("F32", "[18446744073709551617]", "[0,4]"), 4, "shape of tensor w"},
    {ONE("F32", "[1,1,1,1,1,1,1,1,1]", "[0,4]"), 4, "up to 8"},
    {ONE("F32", "[1]", "[0]"), 4, "data_offsets"},
    {ONE("F32", "[1]", "[0,4,8]"), 4, "data_offsets"},
    {ONE("F32", "[1]", "[4,0]"), 4, "data_offsets"},
    {ONE("F32", "[1]", "[-4,0]"), 4, "data_offsets"},
    {ONE("F32", "[2]", "[0,4]"), 4, "F32 [2], which does not match its 4 bytes"},
    {ONE("F32", "[4294967296,4294967296]", "[0,0]"), 0, "does not match"},
    {ONE("F4", "[3]", "[0,1]"), 1, "does not match"},
    {ONE("F32", "[1]", "[0,4]"), 3, "tensor w ends 1 byte past"},
    {ONE("F32", "[1]", "[0,4]"), 6, "no tensor holds the last 2 bytes"},
    {ONE("F32", "[1]", "[2,6]"), 6, "2 bytes before tensor w"},
    {TWO("[0,4]", "[3,7]"), 7, "tensors a and b overlap"},
    {TWO("[0,4]", "[0,4]"), 4, "overlap"},
    {TWO("[0,4]", "[5,9]"), 9, "before tensor b"},
};

TEST_EACH(a_bad_header_is_explained, COUNT_OF(BAD)) {
    expect_refusal(file_of(BAD[row].header, BAD[row].n_bytes), BAD[row].message);
}

TEST(other_formats_are_recognised) {
    expect_refusal(text_of("<!DOCTYPE html><html>"), "a web page");
    expect_refusal(text_of("PK\3\4archive/data.pkl"), "a PyTorch pickle");
    expect_refusal(text_of("GGUF\3\1\1\1\1\1"), "a GGUF file");
    expect_refusal(text_of("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}"), "unknown format");
    expect_refusal((Text){(char[16]){0}, 16}, "unknown format");
}
