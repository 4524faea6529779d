#include "core/train/out_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/size.h"
#include "core/families/trained.h"
#include "core/io/output.h"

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

/* Past a ".." that leads out of a missing folder, one that is there would look missing too. */
static size_t count_missing(const char *path) {
    Path file = path_join(path, OUT_DIR_CHECKPOINT);
    size_t n_missing = 0;
    for (char *folder = dirname(file.text); strcmp(folder, ".") != 0 && !file_exists(folder);
         folder = dirname(folder)) {
        if (text_ends_with(folder, "/.."))
            return 0;
        n_missing++;
    }
    return n_missing;
}

/* rmdir leaves a folder that is not empty. */
static void remove_empty(const char *path, size_t n_folders) {
    Path file = path_join(path, OUT_DIR_CHECKPOINT);
    for (char *folder = file.text; n_folders > 0; n_folders--)
        rmdir(folder = dirname(folder));
}

bool out_dir_open(OutDir *out_dir, const char *path, Start start, Error *error) {
    if (start == START_FROM_CHECKPOINT && !has_file(path, OUT_DIR_CHECKPOINT))
        return error_set(error, ERROR_NOT_FOUND, "no_checkpoint", NULL,
                         "%s has no " OUT_DIR_CHECKPOINT
                         " to resume from. Check --out, or leave --resume out to start a run.",
                         path);
    size_t n_missing = count_missing(path);
    int lock = output_make_parents(path_join(path, OUT_DIR_CHECKPOINT))
                   ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                   : -1;
    if (lock < 0) {
        refuse_folder(path, error);
        remove_empty(path, n_missing);
        return false;
    }
    *out_dir = (OutDir){path, lock};
    /* The lock dies with its process. A file system that has no locks is no reason to stop. */
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(error, ERROR_BUSY, "folder_busy", NULL,
                         "Another run is training in %s. Stop it, or choose another --out.", path);
    out_dir->n_made = n_missing;
    if (access(path, W_OK | X_OK) != 0)
        return refuse_folder(path, error);
    return start == START_FROM_CHECKPOINT || check_files(path, start, error);
}

void out_dir_close(OutDir *out_dir) {
    if (!out_dir->path)
        return;
    remove_empty(out_dir->path, out_dir->n_made);
    close(out_dir->lock);
}
