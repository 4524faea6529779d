#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

TEST(paths_are_joined_with_one_slash) {
    ck_assert_str_eq(path_join("a", "b").text, "a/b");
    ck_assert_str_eq(path_join("a/", "b").text, "a/b");
    ck_assert_str_eq(path_join("/", "b").text, "/b");
}

TEST(a_path_that_is_too_long_stays_empty_when_extended) {
    char name[PATH_MAX] = "";
    memset(name, 'x', sizeof name - 2);
    Path path = path_join("a", name);
    ck_assert_str_eq(path.text, "");
    ck_assert_str_eq(path_join(path.text, "etc").text, "");
}

TEST(only_plain_relative_names_are_inside) {
    static const char *const inside[] = {"a", "a/b", ".a", "..a", "a..", "...", "a/b.c/d"};
    static const char *const outside[] = {"",     ".",    "..",     "/a",  "a/",
                                          "a//b", "../a", "a/../b", "a/.."};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        EXPECT(path_is_inside(inside[i]), "\"%s\" was refused", inside[i]);
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        EXPECT(!path_is_inside(outside[i]), "\"%s\" was accepted", outside[i]);
}

TEST(a_file_is_mapped_whole) {
    MappedFile file;
    ck_assert(file_map(temp_folder_write("a", "x\0y", 3).text, &file, &(Error){0}));
    ck_assert_uint_eq(file.size, 3);
    ck_assert_mem_eq(file.data, "x\0y", 3);
    file_unmap(&file);
    file_unmap(&file);

    ck_assert(file_map(temp_folder_write_text("empty", "").text, &file, &(Error){0}));
    ck_assert_uint_eq(file.size, 0);
    ck_assert_ptr_nonnull(file.data);
    file_unmap(&file);
}

static const struct {
    const char *name, *message;
} NOT_FILES[] = {
    {"missing", "does not exist"},   {"folder", "is a folder"},
    {"pipe", "is a pipe or device"}, {"dangling", "is a link to nothing"},
    {"loop", "symbolic links"},      {"pointer", "git lfs pull"},
};

TEST_EACH(what_is_not_a_file_is_explained, COUNT_OF(NOT_FILES)) {
    ck_assert_int_eq(mkdir(temp_folder_path("folder").text, 0700), 0);
    ck_assert_int_eq(mkfifo(temp_folder_path("pipe").text, 0600), 0);
    ck_assert_int_eq(symlink("missing", temp_folder_path("dangling").text), 0);
    ck_assert_int_eq(symlink("loop", temp_folder_path("loop").text), 0);
    temp_folder_write_text("pointer", "version https://git-lfs.github.com/spec/v1\nsize 9\n");

    Path path = temp_folder_path(NOT_FILES[row].name);
    Error error = {0};
    MappedFile file;
    ck_assert(!file_map(path.text, &file, &error));
    EXPECT_CONTAINS(error.message, path.text);
    EXPECT_CONTAINS(error.message, NOT_FILES[row].message);
    ck_assert(file_exists(path.text) == (row != 0));
}

static json_t *read_text(const char *text, Error *error) {
    return file_read_json(temp_folder_write_text("config.json", text).text, error);
}

TEST(json_may_have_a_bom_and_nul) {
    json_t *value = read_text("\xEF\xBB\xBF[\"a\\u0000b\"]", &(Error){0});
    ck_assert_uint_eq(json_string_length(json_array_get(value, 0)), 3);
    json_decref(value);
}

TEST(a_huge_integer_becomes_a_real_and_nothing_else_changes) {
    json_t *value = read_text("[1000000000000000019884624838656, -9999999999999999999, "
                              "999999999999999999, 0.12345678901234567890123, "
                              "\"\\\"1000000000000000019884624838656\"]",
                              &(Error){0});
    ck_assert_double_eq(json_real_value(json_array_get(value, 0)), 1e30);
    ck_assert_double_eq(json_real_value(json_array_get(value, 1)), -1e19);
    ck_assert_int_eq(json_integer_value(json_array_get(value, 2)), 999999999999999999);
    ck_assert_double_eq(json_real_value(json_array_get(value, 3)), 0.12345678901234567890123);
    ck_assert_str_eq(json_string_value(json_array_get(value, 4)),
                     "\"1000000000000000019884624838656");
    json_decref(value);
}

TEST(nan_and_infinity_become_strings) {
    json_t *value = read_text(
        "[NaN,-Infinity, {\"NaN\": Infinity}, \"a \\\" NaN\", -1, 1000000000000000000000]",
        &(Error){0});
    char *text = json_dumps(value, JSON_COMPACT);
    ck_assert_str_eq(text, "[\"NaN\",\"-Infinity\",{\"NaN\":\"Infinity\"},\"a \\\" NaN\",-1,1e21]");
    free(text);
    json_decref(value);
}

static const struct {
    const char *text, *message;
} NOT_JSON[] = {
    {"", "invalid JSON at line 1"},
    {"{\n\"a\": 1,\n}", "line 3, column 1"},
    {"{\"a\": \"cut\\", "invalid JSON"},
    {"{\"a\": -NaN}", "invalid JSON"},
    {"{\"a\": Infinit", "invalid JSON"},
    {"{\"a\": \"\xFF\"}", "0xff"},
    {"\n<!DOCTYPE html><title>Sign in</title>", "is a web page"},
};

TEST_EACH(broken_json_is_explained, COUNT_OF(NOT_JSON)) {
    Error error = {0};
    ck_assert_ptr_null(read_text(NOT_JSON[row].text, &error));
    EXPECT_CONTAINS(error.message, "config.json");
    EXPECT_CONTAINS(error.message, NOT_JSON[row].message);
}

TEST(json_that_would_fill_the_memory_is_refused_unparsed) {
    enum { N_OBJECTS = 4 * 1000 * 1000, SIZE = 3 * N_OBJECTS + 1 };
    char *text = malloc(SIZE);
    ck_assert_ptr_nonnull(text);
    for (size_t i = 0; i < SIZE; i++)
        text[i] = ",{}"[i % 3];
    text[0] = '[';
    text[SIZE - 1] = ']';
    Error error = {0};
    ck_assert_ptr_null(file_read_json(temp_folder_write("a.json", text, SIZE).text, &error));
    EXPECT_CONTAINS(error.message, "far more values");
    free(text);
}
