#include "core/train/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "core/io/json_watch.h"
#include "core/train/out_dir.h"

enum { N_TENSORS = 6, RECORD_WIDTH = sizeof(StepRecord) / sizeof(float) };

#define HASHES_FORMAT "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64

static StoredTensor float_tensor(const char *name, const void *data, Shape shape) {
    return (StoredTensor){
        .name = name, .shape = shape, .data = data, .size = shape_count(&shape) * sizeof(float)};
}

static void list_tensors(const Trainer *trainer, StoredTensor tensors[N_TENSORS]) {
    size_t n = trainer->trainable.n_values, n_steps = trainer->history.n_steps;
    tensors[0] = float_tensor("values", trainer->trainable.values, SHAPE(n));
    tensors[1] = float_tensor("adam.means", trainer->adam.means, SHAPE(n));
    tensors[2] = float_tensor("adam.squares", trainer->adam.squares, SHAPE(n));
    tensors[3] = float_tensor("best", trainer->best, SHAPE(n));
    tensors[4] = float_tensor("recent", trainer->recent, SHAPE(trainer->recipe->n_averaged, n));
    tensors[5] = float_tensor("history", trainer->history.records, SHAPE(n_steps, RECORD_WIDTH));
}

/* Of the tensors and of every other item of the metadata, in any order. */
static const char *make_checksum(Run *run, const StoredTensor *tensors, size_t n_tensors,
                                 json_t *items) {
    uint64_t sum = 0;
    for (size_t i = 0; i < n_tensors; i++)
        sum += XXH3_64bits(tensors[i].data, tensors[i].size);
    const char *key;
    const json_t *value;
    json_object_foreach (items, key, value) {
        if (strcmp(key, "checksum") != 0)
            sum += XXH3_64bits_withSeed(json_string_value(value), json_string_length(value),
                                        XXH3_64bits(key, strlen(key)));
    }
    return arena_printf(&run->scratch, "%016" PRIx64, sum);
}

static void put(Run *run, json_t *items, const char *name, json_t *value) {
    if (json_object_set_new(items, name, value) != 0)
        error_no_memory(&run->error);
}

/* A text that a run does not have is stored empty. */
static json_t *string_of(Text text) {
    return json_stringn(text.data ? text.data : "", text.size);
}

static json_t *describe(Run *run, const Trainer *trainer, const StateMetadata *metadata) {
    json_t *items = json_object();
    const uint64_t *hashes = metadata->hashes;
    put(run, items, "format_version", json_sprintf("%d", STATE_FORMAT_VERSION));
    put(run, items, "epochs", json_sprintf("%zu", trainer->n_epochs));
    put(run, items, "batches", json_sprintf("%zu", trainer->n_batches));
    put(run, items, "seconds", json_sprintf("%.3f", metadata->seconds));
    put(run, items, "corpus",
        json_sprintf(HASHES_FORMAT, hashes[0], hashes[1], hashes[2], hashes[3]));
    if (metadata->reading ==
        READING_CLEANED) /* a program that ignores it is stopped by the hashes */
        put(run, items, "reading", json_string("cleaned"));
    put(run, items, "settings", string_of(metadata->settings));
    put(run, items, "config", string_of(metadata->config));
    put(run, items, "tokenizer", string_of(metadata->tokenizer));
    put(run, items, "target_tokenizer", string_of(metadata->target_tokenizer));
    return items;
}

bool state_save(Run *run, const char *folder, const Trainer *trainer,
                const StateMetadata *metadata) {
    ArenaMark mark = arena_mark(&run->scratch);
    StoredTensor tensors[N_TENSORS];
    list_tensors(trainer, tensors);
    json_t *items = describe(run, trainer, metadata);
    put(run, items, "checksum", json_string(make_checksum(run, tensors, N_TENSORS, items)));
    bool ok = run_ok(run) && safetensors_write(run, path_join(folder, OUT_DIR_CHECKPOINT).text,
                                               tensors, N_TENSORS, items);
    json_decref(items);
    arena_release(&run->scratch, mark);
    return ok;
}

static const char *item(const json_t *items, const char *name) {
    const char *text = json_string_value(json_object_get(items, name));
    return text ? text : "";
}

static Text copy_item(Run *run, const json_t *items, const char *name) {
    Text text = text_of(item(items, name));
    return (Text){text.size ? arena_copy(&run->kept, text.data, text.size) : NULL, text.size};
}

static bool refuse_damage(Run *run, const State *state) {
    return run_invalid(run, "bad_checkpoint", NULL,
                       "%s is damaged: it is not as it was written. Put a copy in its place, or "
                       "start again with --overwrite.",
                       state->path);
}

static bool check(Run *run, const State *state, json_t *items) {
    const char *version = item(items, "format_version");
    if (!*version)
        return run_invalid(
            run, "bad_checkpoint", NULL,
            "%s is not a checkpoint of `attnd train`: a model's weights alone cannot "
            "be resumed. Put the run's own there, or start again with --overwrite.",
            state->path);
    if (strtol(version, NULL, 10) > STATE_FORMAT_VERSION)
        return run_invalid(run, "bad_checkpoint", NULL,
                           "%s has format version %.20s, and this attnd reads up to %d. A newer "
                           "attnd began this run: upgrade to resume it.",
                           state->path, version, STATE_FORMAT_VERSION);
    const char *sum = make_checksum(run, state->tensors.items, state->tensors.count, items);
    return (sum && strcmp(sum, item(items, "checksum")) == 0) || refuse_damage(run, state);
}

static bool read_metadata(Run *run, const json_t *items, State *state) {
    StateMetadata *metadata = &state->metadata;
    state->n_epochs = strtoull(item(items, "epochs"), NULL, 10);
    state->n_batches = strtoull(item(items, "batches"), NULL, 10);
    metadata->seconds = strtod(item(items, "seconds"), NULL);
    char *rest = (char *)item(items, "corpus");
    for (size_t i = 0; i < N_CORPUS_FILES; i++)
        metadata->hashes[i] = strtoull(rest, &rest, 16);
    metadata->reading = *item(items, "reading") ? READING_CLEANED : READING_VERBATIM;
    metadata->settings = copy_item(run, items, "settings");
    metadata->config = copy_item(run, items, "config");
    metadata->tokenizer = copy_item(run, items, "tokenizer");
    metadata->target_tokenizer = copy_item(run, items, "target_tokenizer");
    return (metadata->settings.data && metadata->config.data && metadata->tokenizer.data &&
            run_ok(run)) ||
           refuse_damage(run, state);
}

bool state_open(Run *run, const char *folder, State *state) {
    state->path = arena_printf(&run->kept, "%s", path_join(folder, OUT_DIR_CHECKPOINT).text);
    if (!state->path || !file_map(state->path, &state->file, &run->error))
        return false;
    if (!safetensors_parse(state->file, state->path, &run->kept, &state->tensors)) {
        if (run->error.kind != ERROR_UNAVAILABLE)
            run->error = (Error){0}; /* its advice is to download the file again */
        return refuse_damage(run, state);
    }
    size_t n_failures = json_watch_failures();
    json_t *items = safetensors_metadata(state->file);
    if (json_watch_failures() > n_failures)
        error_no_memory(&run->error);
    bool ok = run_ok(run) && check(run, state, items) && read_metadata(run, items, state);
    json_decref(items);
    return ok;
}

static const StoredTensor *find(const State *state, const char *name) {
    for (size_t i = 0; i < state->tensors.count; i++)
        if (strcmp(state->tensors.items[i].name, name) == 0)
            return &state->tensors.items[i];
    return NULL;
}

bool state_restore(Run *run, const State *state, Trainer *trainer) {
    const StoredTensor *history = find(state, "history");
    if (!history || !history_extend(run, &trainer->history, history->size / sizeof(StepRecord)))
        return refuse_damage(run, state);
    StoredTensor own[N_TENSORS];
    list_tensors(trainer, own);
    for (size_t i = 0; i < N_TENSORS; i++) {
        const StoredTensor *stored = find(state, own[i].name);
        if (!stored || stored->size != own[i].size)
            return refuse_damage(run, state);
        memcpy((void *)own[i].data, stored->data, stored->size);
    }
    trainer->adam.n_steps = trainer->history.n_steps;
    trainer->n_epochs = state->n_epochs;
    trainer->n_batches = state->n_batches;
    return trainable_publish(run, &trainer->trainable, trainer->trainable.values) ||
           refuse_damage(run, state);
}

void state_close(State *state) {
    file_unmap(&state->file);
}
