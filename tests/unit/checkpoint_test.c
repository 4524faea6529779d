#include "core/io/checkpoint.h"

#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

enum { TENSOR_SIZE = 200 * 1000 }; /* several pages, and not aligned to them */

/* Has a tensor for each letter of `names`, filled with that letter. */
static void write_shard(const char *file, const char *names) {
    static char bytes[1024 + 3 * TENSOR_SIZE];
    char *header = bytes + 8;
    size_t length = 0, count = strlen(names);
    for (size_t i = 0; i < count; i++)
        length += (size_t)snprintf(
            header + length, 80,
            "%c\"%c\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[%zu,%zu]}", i ? ',' : '{',
            names[i], TENSOR_SIZE, i * TENSOR_SIZE, (i + 1) * TENSOR_SIZE);
    header[length++] = '}';
    bytes[0] = (char)length;
    for (size_t i = 0; i < count; i++)
        memset(header + length + i * TENSOR_SIZE, names[i], TENSOR_SIZE);
    temp_folder_write(file, bytes, 8 + length + count * TENSOR_SIZE);
}

static void write_index(const char *weight_map) {
    char text[400];
    snprintf(text, sizeof text, "{\"metadata\":{},\"weight_map\":%s}", weight_map);
    temp_folder_write_text(CHECKPOINT_INDEX, text);
}

/* Expects tensors a, b and c, which eviction leaves readable, and b in `file_of_b`. */
static void expect_abc(const char *file_of_b) {
    Error error = {0};
    Checkpoint *checkpoint = checkpoint_open(temp_folder(), &error);
    EXPECT(checkpoint, "%s", error.message);
    size_t count;
    const StoredTensor *tensors = checkpoint_tensors(checkpoint, &count);
    ck_assert_uint_eq(count, 3);
    for (size_t i = 0; i < count; i++) {
        ck_assert_int_eq(tensors[i].name[0], "abc"[i]);
        checkpoint_evict(&tensors[i]);
        for (size_t j = 0; j < TENSOR_SIZE; j++)
            EXPECT(((const char *)tensors[i].data)[j] == "abc"[i], "byte %zu of %zu", j, i);
    }
    Path path = temp_folder_path(file_of_b);
    ck_assert_str_eq(tensors[1].file, path.text);
    checkpoint_close(checkpoint);
}

static void expect_refusal(const char *message) {
    Error error = {0};
    ck_assert_ptr_null(checkpoint_open(temp_folder(), &error));
    EXPECT_CONTAINS(error.message, temp_folder());
    EXPECT_CONTAINS(error.message, message);
}

TEST(one_file_is_sorted_by_name_and_wins_over_an_index) {
    write_shard(CHECKPOINT_WEIGHTS, "cab");
    write_index("{\"a\":\"stale.safetensors\"}");
    expect_abc(CHECKPOINT_WEIGHTS);
}

TEST(shards_are_merged) {
    write_shard("1.safetensors", "ca");
    write_shard("2.safetensors", "b");
    write_index("{\"a\":\"1.safetensors\",\"b\":\"2.safetensors\",\"c\":\"1.safetensors\"}");
    expect_abc("2.safetensors");
}

static const struct {
    const char *weight_map, *message;
} BAD_INDEXES[] = {
    {"{", "invalid JSON"},
    {"[]", "no \"weight_map\""},
    {"{}", "no \"weight_map\""},
    {"{\"a\":1}", "inside the model's folder"},
    {"{\"a\":\"../1.safetensors\"}", "inside the model's folder"},
    {"{\"a\":\"/1.safetensors\"}", "inside the model's folder"},
    {"{\"a\":\"1.safetensors\\u0000.safetensors\"}", "inside the model's folder"},
    {"{\"a\":\"pytorch_model.bin\"}", "must name a .safetensors file"},
    {"{\"a\":\"1.safetensors\",\"b\":\"9.safetensors\"}", "9.safetensors does not exist"},
    {"{\"z\":\"1.safetensors\"}", "1.safetensors lacks tensor z"},
    {"{\"a\":\"2.safetensors\",\"b\":\"1.safetensors\"}", "2.safetensors lacks tensor a"},
    {"{\"a\":\"1.safetensors\",\"c\":\"3.safetensors\"}", "Tensor a is in both"},
};

TEST_EACH(a_bad_index_is_explained, COUNT_OF(BAD_INDEXES)) {
    write_shard("1.safetensors", "a");
    write_shard("2.safetensors", "b");
    write_shard("3.safetensors", "ac");
    write_index(BAD_INDEXES[row].weight_map);
    expect_refusal(BAD_INDEXES[row].message);
}

TEST(a_folder_without_weights_is_explained) {
    expect_refusal("has neither model.safetensors nor");
    ck_assert_int_eq(mkfifo(temp_folder_path(CHECKPOINT_WEIGHTS).text, 0600), 0);
    expect_refusal("model.safetensors is a pipe");
}
