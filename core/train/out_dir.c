#include "core/train/out_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/size.h"
#include "core/families/trained.h"
#include "core/io/file.h"

static const char *const OWN_FILES[] = {
    CHECKPOINT_WEIGHTS, TRAINED_CONFIG,   TRAINED_TOKENIZER, TRAINED_TARGET_TOKENIZER,
    OUT_DIR_CHECKPOINT, OUT_DIR_SETTINGS, OUT_DIR_LOG,       OUT_DIR_CURVES,
};

/* We write none of these, but a server would read them as part of the model. */
static const char *const FOREIGN_FILES[] = {CHECKPOINT_INDEX, "generation_config.json",
                                            "sentence_bert_config.json"};

static bool has_file(const char *folder, const char *name) {
    return file_exists(path_join(folder, name).text);
}

static bool check_files(const char *path, Start start, Error *error) {
    for (size_t i = 0; i < COUNT_OF(FOREIGN_FILES); i++)
        if (has_file(path, FOREIGN_FILES[i]))
            return error_invalid(error, "file_exists", NULL,
                                 "%s has the %s of another model, which would be served with the "
                                 "new one. Choose another --out, or move that file away.",
                                 path, FOREIGN_FILES[i]);
    for (size_t i = 0; start == START_AFRESH && i < COUNT_OF(OWN_FILES); i++)
        if (has_file(path, OWN_FILES[i]))
            return error_invalid(
                error, "file_exists", NULL,
                "%s already has a %s. Choose another --out, or add %s--overwrite to replace it.",
                path, OWN_FILES[i],
                has_file(path, OUT_DIR_CHECKPOINT) ? "--resume to continue that run or " : "");
    return true;
}

static bool refuse_folder(const char *path, Error *error) {
    return error_invalid(error, "bad_folder", NULL,
                         "Cannot write to the folder %s: %s. Choose another --out.", path,
                         strerror(errno));
}

/* Makes each folder of the path that is missing, and notes which. Sets errno on failure. */
static bool make_folders(OutDir *out_dir) {
    Path path = path_join(out_dir->path, "");
    errno = ENAMETOOLONG;
    for (size_t end = 1; *path.text && path.text[end - 1]; end++) {
        if (path.text[end] != '/')
            continue;
        path.text[end] = '\0';
        if (!file_exists(path.text) && !(out_dir->is_made[end] = mkdir(path.text, 0777) == 0) &&
            errno != EEXIST)
            return false;
        path.text[end] = '/';
    }
    return *path.text;
}

/* The last first. rmdir leaves a folder that is not empty. */
static void remove_made(OutDir *out_dir) {
    Path path = path_join(out_dir->path, "");
    for (size_t end = strlen(path.text); end-- > 0;) {
        path.text[end] = '\0';
        if (out_dir->is_made[end])
            rmdir(path.text);
    }
}

bool out_dir_open(OutDir *out_dir, const char *path, Start start, Error *error) {
    if (out_dir->path)
        return true;
    *out_dir = (OutDir){.path = path, .lock = -1};
    if (start == START_FROM_CHECKPOINT && !has_file(path, OUT_DIR_CHECKPOINT))
        return error_set(error, ERROR_NOT_FOUND, "no_checkpoint", NULL,
                         "%s has no " OUT_DIR_CHECKPOINT
                         " to resume from. Check --out, or leave --resume out to start a run.",
                         path);
    if (!make_folders(out_dir) ||
        (out_dir->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return refuse_folder(path, error);
    /* The lock dies with its process. A file system that has no locks is no reason to stop. */
    if (flock(out_dir->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        memset(out_dir->is_made, 0, sizeof out_dir->is_made); /* they are the other run's now */
        return error_set(error, ERROR_BUSY, "folder_busy", NULL,
                         "Another run is training in %s. Stop it, or choose another --out.", path);
    }
    if (access(path, W_OK | X_OK) != 0)
        return refuse_folder(path, error);
    return start == START_FROM_CHECKPOINT || check_files(path, start, error);
}

bool out_dir_check(OutDir *out_dir, const char *path, Start start, Error *error) {
    bool ok = out_dir_open(out_dir, path, start, error);
    if (memchr(out_dir->is_made, true, sizeof out_dir->is_made))
        out_dir_close(out_dir);
    return ok;
}

void out_dir_close(OutDir *out_dir) {
    if (!out_dir->path)
        return;
    remove_made(out_dir);
    if (out_dir->lock >= 0)
        close(out_dir->lock);
    out_dir->path = NULL;
}
