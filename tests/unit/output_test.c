#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/io/safetensors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static Run run;

static const char *content_of(const char *name) {
    run_start(&run, NULL);
    Text text = file_read(temp_folder_path(name).text, &run.kept);
    EXPECT(text.data, "%s", run.error.message);
    static char copy[64];
    strncpy(copy, text.data, sizeof copy - 1);
    run_finish(&run);
    return copy;
}

static bool write_one(const char *path, Text content, Error *error) {
    return output_write_all(&(OutputFile){path, &content, 1}, 1, error);
}

static size_t count_files(void) {
    DIR *folder = opendir(temp_folder());
    size_t count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count - 2;
}

TEST(a_file_is_made_with_its_folders_and_then_replaced) {
    Path path = temp_folder_path("a/b/file");
    ck_assert(write_one(path.text, text_of("a long first text"), &(Error){0}));
    Text parts[] = {text_of("ne"), text_of(""), text_of("w")};
    ck_assert(output_write_all(&(OutputFile){path.text, parts, 3}, 1, &(Error){0}));
    ck_assert_str_eq(content_of("a/b/file"), "new");
}

TEST(a_full_disk_leaves_every_old_file_and_no_draft) {
    static const char large[64 * KIB];
    Path first = temp_folder_write_text("first", "old"), second = temp_folder_path("second");
    OutputFile files[] = {{first.text, &(Text){"new", 3}, 1},
                          {second.text, &(Text){large, sizeof large}, 1}};
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof large / 2, limit.rlim_max});
    Error error = {0};
    bool ok = output_write_all(files, COUNT_OF(files), &error);
    setrlimit(RLIMIT_FSIZE, &limit);
    ck_assert(!ok);
    EXPECT_CONTAINS(error.message, "second cannot be written: File too large. Free some space");
    ck_assert_str_eq(content_of("first"), "old");
    ck_assert_uint_eq(count_files(), 1);
}

TEST(a_draft_that_was_left_behind_is_replaced_and_never_followed) {
    Path other = temp_folder_write_text("other", "kept");
    ck_assert_int_eq(symlink(other.text, temp_folder_path("file.incomplete").text), 0);
    ck_assert(write_one(temp_folder_path("file").text, text_of("new"), &(Error){0}));
    ck_assert_str_eq(content_of("other"), "kept");
    ck_assert_str_eq(content_of("file"), "new");
    ck_assert_uint_eq(count_files(), 2);
}

TEST(a_file_in_a_folder_s_place_is_named) {
    temp_folder_write_text("taken", "");
    Error error = {0};
    ck_assert(!write_one(temp_folder_path("taken/file").text, text_of(""), &error));
    EXPECT_CONTAINS(error.message, "taken/file cannot be written: Not a directory");
}

TEST(safetensors_are_written_as_the_format_says) {
    static const char expected[] =
        "\x88\0\0\0\0\0\0\0"
        "{\"__metadata__\":{\"k\":\"v\"},"
        "\"b\":{\"dtype\":\"F32\",\"shape\":[2,1],\"data_offsets\":[0,8]},"
        "\"a\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[8,10]}} "
        "\0\0\x80\x3F\0\0\0\xC0\0\x3C";
    StoredTensor tensors[] = {
        {"b", .dtype = DTYPE_F32, .shape = SHAPE(2, 1), .data = (float[]){1, -2}},
        {"a", .dtype = DTYPE_F16, .shape = SHAPE(1), .data = (uint16_t[]){0x3C00}},
    };
    json_t *metadata = json_pack("{s:s}", "k", "v");
    Path path = temp_folder_path("file");
    run_start(&run, NULL);
    ck_assert(safetensors_write(&run, path.text, tensors, COUNT_OF(tensors), metadata));
    Text bytes = file_read(path.text, &run.kept);
    ck_assert_uint_eq(bytes.size, sizeof expected - 1);
    ck_assert_mem_eq(bytes.data, expected, bytes.size);
    json_t *found = safetensors_metadata(bytes);
    ck_assert(json_equal(found, metadata));
    json_decref(found);
    json_decref(metadata);
}
