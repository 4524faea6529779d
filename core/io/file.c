#include "core/io/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/size.h"
#include "core/io/json_value.h"

Path path_join(const char *folder, const char *name) {
    Path path;
    int size = snprintf(path.text, sizeof path.text, "%s%s%s", folder,
                        text_ends_with(folder, "/") ? "" : "/", name);
    if (size < 0 || (size_t)size >= sizeof path.text || !*folder)
        path.text[0] = '\0';
    return path;
}

bool path_is_inside(const char *name) {
    for (;; name++) {
        size_t size = strcspn(name, "/");
        if (size <= 2 && strspn(name, ".") == size)
            return false;
        name += size;
        if (!*name)
            return true;
    }
}

bool file_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool cannot_open(const char *path, int cause, Error *error) {
    if (!*path)
        return error_invalid(error, "unreadable_file", NULL,
                             "A file's path is empty or too long. Use a shorter one.");
    if (cause == ENOENT && file_exists(path))
        return error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                         "%s is a link to nothing. Copy a cached model with `cp -rL`, which "
                         "follows links, or download it again.",
                         path);
    if (cause == ENOENT || cause == ENOTDIR)
        return error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                         "%s does not exist. Check the path.", path);
    if (cause == EACCES)
        return error_invalid(error, "unreadable_file", NULL,
                             "%s may not be read by user %u. Allow it with `chmod -R a+rX` on its "
                             "folder.",
                             path, (unsigned)geteuid());
    return error_set(error, ERROR_UNAVAILABLE, "unreadable_file", NULL, "%s cannot be read: %s.",
                     path, strerror(cause));
}

static bool map_descriptor(const char *path, int descriptor, MappedFile *file, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return cannot_open(path, errno, error);
    if (!S_ISREG(status.st_mode))
        return error_invalid(error, "unreadable_file", NULL,
                             "%s is a %s, not a file. Put the file itself there.", path,
                             S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED)
        return cannot_open(path, errno, error);
    *file = (MappedFile){data, size};
    return true;
}

bool file_map(const char *path, MappedFile *file, Error *error) {
    *file = (MappedFile){0};
    /* Without O_NONBLOCK, opening a named pipe waits for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return cannot_open(path, errno, error);
    bool ok = map_descriptor(path, descriptor, file, error);
    close(descriptor);
    Text lfs_pointer = text_of("version https://git-lfs.github.com/spec/");
    if (ok && text_has_prefix(*file, lfs_pointer)) {
        file_unmap(file);
        return error_invalid(error, "unreadable_file", NULL,
                             "%s is a Git LFS pointer, not the file itself. Run `git lfs pull` in "
                             "its folder.",
                             path);
    }
    return ok;
}

void file_unmap(MappedFile *file) {
    if (file->size)
        munmap((void *)file->data, file->size);
    *file = (MappedFile){0};
}

void file_evict(Text part) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skip = -(uintptr_t)part.data % page;
    /* The mapping is never written, so a page that is read again comes back from the file. */
    if (part.size >= skip + page)
        madvise((char *)part.data + skip, (part.size - skip) / page * page, MADV_DONTNEED);
}

static Text read_pipe(const char *path, int descriptor, Arena *arena) {
    Text text = {""};
    for (size_t capacity = 64 * KIB;; capacity = size_mul(capacity, 2)) {
        char *data = arena_alloc(arena, capacity, 1);
        if (!data)
            return (Text){0};
        text.data = memcpy(data, text.data, text.size);
        for (ssize_t n_read; text.size < capacity; text.size += (size_t)n_read) {
            if ((n_read = read(descriptor, data + text.size, capacity - text.size)) == 0)
                return text;
            if (n_read < 0) {
                cannot_open(path, errno, arena->error);
                return (Text){0};
            }
        }
    }
}

Text file_read(const char *path, Arena *arena) {
    Text text = {0};
    struct stat status;
    MappedFile file;
    bool is_pipe = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    int descriptor = is_pipe ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        text = read_pipe(path, descriptor, arena);
        close(descriptor);
    } else if (file_map(path, &file, arena->error)) {
        text.data = arena_copy(arena, file.data, file.size);
        text.size = text.data ? file.size : 0;
        file_unmap(&file);
    }
    return text;
}

bool file_is_web_page(Text text) {
    static const char *const openings[] = {"<!doctype", "<html", "<?xml"};
    size_t at = 0;
    while (at < text.size && isspace((unsigned char)text.data[at]))
        at++;
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        size_t size = strlen(openings[i]);
        if (text.size - at >= size && strncasecmp(text.data + at, openings[i], size) == 0)
            return true;
    }
    return false;
}

json_t *file_read_json(const char *path, Error *error) {
    MappedFile file;
    if (!file_map(path, &file, error))
        return NULL;
    Text text = text_skip_bom(file);
    Error fault = {0};
    json_t *value = json_value_parse(text, JSON_ALLOW_NUL, &fault);
    if (fault.kind == ERROR_UNAVAILABLE)
        error_no_memory(error);
    else if (!value && file_is_web_page(text))
        error_record(error, ERROR_INVALID, fault.code, NULL,
                     "%s is a web page, not JSON. Download the raw file.", path);
    else if (!value)
        error_record(error, ERROR_INVALID, fault.code, NULL,
                     "%s holds %s. Mend it, or download it again.", path, fault.message);
    file_unmap(&file);
    return value;
}
