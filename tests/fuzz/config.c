/*
 * Any config.json is either refused with a message, or gives a model that is safe to use. The input
 * is the name of the fixture whose weights lie beside it, a newline, and the file. After a second
 * word on that line, the JSON is that file of the fixture instead. An adapter's base is gpt2.
 */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "core/io/file.h"
#include "tests/fuzz/support/ask.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/mutator.h"

static const char *const QUESTIONS[][2] = {
    {"/v1/models/fuzzed", ""},
    {"/v1/forward", "{\"tokens\": [[1, 2, 3], [0]], \"return\": [\"attention\", \"pooled\"]}"},
    {"/v1/forward", "{\"tokens\": [3, 2, 1], \"return\": [\"predictions\"], \"top_k\": 1}"},
    {"/v1/forward", "{\"text\": \"the cat\", \"truncate\": true, \"return\": [\"pooled\"]}"},
    {"/v1/embeddings", "{\"input\": [\"the cat\", \"\"], \"truncate\": true}"},
    {"/v1/generate", "{\"tokens\": [1, 3], \"max_new_tokens\": 3}"},
};

static glob_t list(const char *folder) {
    glob_t files = {0};
    glob(path_join(folder, "*").text, 0, NULL, &files);
    return files;
}

static bool is_plain_name(const char *name) {
    return path_is_inside(name) && name[0] != '.' && !strpbrk(name, "/*?[\\");
}

/* Writes the one file, and links to the fixture's others. */
static void fill(const char *folder, const char *fixture, const char *name, Text text) {
    FILE *file = fopen(path_join(folder, name).text, "wb");
    require(file && fwrite(text.data, 1, text.size, file) == text.size && fclose(file) == 0);
    Path model = path_join("tests/fixtures/models", fixture);
    glob_t files = list(
        file_exists(model.text) ? model.text : path_join("tests/fixtures/folders", fixture).text);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        Path target;
        const char *other = strrchr(files.gl_pathv[i], '/') + 1;
        require(strcmp(other, name) == 0 ||
                (realpath(files.gl_pathv[i], target.text) &&
                 symlink(target.text, path_join(folder, other).text) == 0));
    }
    globfree(&files);
}

static void remove_folder(const char *folder) {
    glob_t files = list(folder);
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    require(rmdir(folder) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Input input = input_split((Text){(const char *)data, size});
    char fixture[64] = "", name[64] = "config.json", folder[] = "/tmp/attnd-fuzz-XXXXXX";
    if (sscanf(input.line, "%63s %63s", fixture, name) < 1 || !is_plain_name(fixture) ||
        !is_plain_name(name))
        return 0;
    require(mkdtemp(folder));
    fill(folder, fixture, name, input.json);
    Error error = {0};
    Service *service = ask_create_service();
    bool ok = service_load_on_base(service, "fuzzed", folder, "tests/fixtures/models/gpt2", &error);
    remove_folder(folder);

    require(ok == (error.kind == ERROR_NONE) && error.kind != ERROR_INTERNAL);
    for (size_t i = 0; ok && i < COUNT_OF(QUESTIONS); i++)
        ask(service, QUESTIONS[i][0], text_of(QUESTIONS[i][1]));
    if (ok)
        mutator_learn(&input);
    service_free(service);
    return 0;
}
