#include "tests/support/temp_folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/test.h"

static Path folder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Check runs every test in a process of its own. */
const char *temp_folder(void) {
    if (!*folder.text) {
        const char *parent = getenv("TMPDIR");
        folder = path_join(parent ? parent : "/tmp", "attnd-test-XXXXXX");
        EXPECT(mkdtemp(folder.text), "cannot make %s", folder.text);
        atexit(remove_folder);
    }
    return folder.text;
}

Path temp_folder_path(const char *name) {
    return path_join(temp_folder(), name);
}

Path temp_folder_write(const char *name, const void *data, size_t size) {
    Path path = temp_folder_path(name);
    FILE *file = fopen(path.text, "wb");
    EXPECT(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot write %s",
           path.text);
    return path;
}

Path temp_folder_write_text(const char *name, const char *text) {
    return temp_folder_write(name, text, strlen(text));
}

Path temp_folder_copy(const char *from_folder, const char *name) {
    Error error = {0};
    MappedFile file;
    EXPECT(file_map(path_join(from_folder, name).text, &file, &error), "%s", error.message);
    remove(temp_folder_path(name).text); /* a loaded model may still map the last copy */
    Path path = temp_folder_write(name, file.data, file.size);
    file_unmap(&file);
    return path;
}

Path temp_folder_copy_model(const char *from_folder, const char *changes) {
    json_t *config = file_read_json(path_join(from_folder, "config.json").text, &(Error){0});
    ck_assert_int_eq(json_object_update_new(config, json_loads(changes, 0, NULL)), 0);
    ck_assert_int_eq(json_dump_file(config, temp_folder_path("config.json").text, 0), 0);
    json_decref(config);
    return temp_folder_copy(from_folder, "model.safetensors");
}
