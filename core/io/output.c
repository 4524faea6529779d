#include "core/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_make_parents(Path path) {
    if (!*path.text) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!file_exists(path.text) && mkdir(path.text, 0777) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

bool output_write(int descriptor, Text text) {
    for (size_t at = 0; at < text.size;) {
        ssize_t n_written = write(descriptor, text.data + at, text.size - at);
        if (n_written >= 0)
            at += (size_t)n_written;
        else if (errno == EAGAIN) /* a parent may have made a pipe non-blocking */
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool output_create(Path path, const Text *parts, size_t n_parts) {
    /* What has the name may be a link, which must not lead the write elsewhere. */
    if (!output_make_parents(path) || (unlink(path.text) != 0 && errno != ENOENT))
        return false;
    int descriptor = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < n_parts; i++)
        ok = output_write(descriptor, parts[i]);
    ok = ok && fsync(descriptor) == 0;
    int cause = errno;
    if (close(descriptor) != 0 && ok)
        return false;
    errno = cause;
    return ok;
}

static Path draft_of(const char *path) {
    Path draft;
    if (!*path || (size_t)snprintf(draft.text, sizeof draft, "%s.incomplete", path) >= sizeof draft)
        draft.text[0] = '\0';
    return draft;
}

/* Makes a rename survive a power cut. Some file systems cannot, and the file is whole anyway. */
static void sync_parent(Path path) {
    int folder = open(dirname(path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static bool publish(const char *path) {
    Path draft = draft_of(path);
    if (rename(draft.text, path) != 0)
        return false;
    sync_parent(draft);
    return true;
}

static bool explain(const char *path, int cause, Error *error) {
    const char *cure = "Choose another place";
    if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        cure = "Free some space, or choose another place";
    else if (cause == EACCES || cause == EPERM || cause == EROFS)
        cure = "Make its folder writable, or choose another place";
    return error_set(error, ERROR_UNAVAILABLE, "unwritable_file", NULL,
                     "%.500s cannot be written: %s. %s.", *path ? path : "A file", strerror(cause),
                     cure);
}

static bool withdraw(const char *path) {
    if (unlink(path) != 0)
        return errno == ENOENT;
    sync_parent(draft_of(path));
    return true;
}

bool output_replace(const OutputFile *files, size_t n_files, const char *const *stale,
                    size_t n_stale, Error *error) {
    bool ok = true;
    for (const OutputFile *file = files; ok && file < files + n_files; file++)
        ok = output_create(draft_of(file->path), file->parts, file->n_parts) ||
             explain(file->path, errno, error);
    for (size_t i = 0; ok && i < n_stale; i++)
        ok = withdraw(stale[i]) || explain(stale[i], errno, error);
    for (const OutputFile *file = files; ok && file < files + n_files; file++)
        ok = publish(file->path) || explain(file->path, errno, error);
    for (const OutputFile *file = files; !ok && file < files + n_files; file++)
        unlink(draft_of(file->path).text);
    return ok;
}

bool output_write_all(const OutputFile *files, size_t n_files, Error *error) {
    return output_replace(files, n_files, NULL, 0, error);
}

bool output_is_unchanged(const OutputFile *file) {
    MappedFile old;
    bool is_same = file_map(file->path, &old, &(Error){0});
    size_t at = 0;
    for (size_t i = 0; is_same && i < file->n_parts; at += file->parts[i++].size)
        is_same = text_has_prefix(text_slice(old, at, old.size), file->parts[i]);
    is_same &= at == old.size;
    file_unmap(&old);
    return is_same;
}
