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
