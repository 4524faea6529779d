#include "core/train/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "core/base/size.h"
#include "core/io/json_watch.h"
#include "core/train/destination.h"

enum { VALUES, MEANS, SQUARES, BEST, RECENT, HISTORY, N_TENSORS };
enum { RECORD_WIDTH = sizeof(Record) / sizeof(float) };

/* The metadata's texts. One that a run does not have is stored empty. */
static const struct {
    const char *name;
    size_t offset;
} TEXTS[] = {
    {"settings", offsetof(Provenance, settings)},
    {"config", offsetof(Provenance, config)},
    {"tokenizer", offsetof(Provenance, tokenizer)},
    {"target_tokenizer", offsetof(Provenance, target_tokenizer)},
};

#define HASHES_FORMAT "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64

static void list_tensors(const Trainer *trainer, StoredTensor *tensors) {
    size_t n = trainer->trainable.n_values;
    const History *history = &trainer->history;
    const StoredTensor all[N_TENSORS] = {
        [VALUES] = {"values", .shape = SHAPE(n), .data = trainer->trainable.values},
        [MEANS] = {"adam.means", .shape = SHAPE(n), .data = trainer->adam.means},
        [SQUARES] = {"adam.squares", .shape = SHAPE(n), .data = trainer->adam.squares},
        [BEST] = {"best", .shape = SHAPE(n), .data = trainer->best},
        [RECENT] = {"recent", .shape = SHAPE(trainer->recipe->n_averaged, n),
                    .data = trainer->recent},
        [HISTORY] = {"history", .shape = SHAPE(history->n_steps, RECORD_WIDTH),
                     .data = history->records},
    };
    for (size_t i = 0; i < N_TENSORS; i++) {
        tensors[i] = all[i];
        tensors[i].size = shape_count(&all[i].shape) * sizeof(float);
    }
}

/* Of the tensors and of every other item of the metadata, in any order. */
static const char *make_checksum(Run *run, const StoredTensor *tensors, size_t n_tensors,
                                 json_t *metadata) {
    uint64_t sum = 0;
    for (size_t i = 0; i < n_tensors; i++)
        sum += XXH3_64bits(tensors[i].data, tensors[i].size);
    const char *key;
    const json_t *value;
    json_object_foreach (metadata, key, value) {
        if (strcmp(key, "checksum") != 0)
            sum += XXH3_64bits_withSeed(json_string_value(value), json_string_length(value),
                                        XXH3_64bits(key, strlen(key)));
    }
    return arena_printf(&run->scratch, "%016" PRIx64, sum);
}

static void put(Run *run, json_t *metadata, const char *name, json_t *value) {
    if (json_object_set_new(metadata, name, value) != 0)
        error_no_memory(&run->error);
}

static json_t *describe(Run *run, const Trainer *trainer, const Provenance *provenance) {
    json_t *metadata = json_object();
    const uint64_t *hashes = provenance->hashes;
    put(run, metadata, "format_version", json_sprintf("%d", STATE_FORMAT_VERSION));
    put(run, metadata, "epochs", json_sprintf("%zu", trainer->n_epochs));
    put(run, metadata, "batches", json_sprintf("%zu", trainer->n_batches));
    put(run, metadata, "seconds", json_sprintf("%.3f", provenance->seconds));
    put(run, metadata, "corpus",
        json_sprintf(HASHES_FORMAT, hashes[0], hashes[1], hashes[2], hashes[3]));
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        const Text *text = (const Text *)((const char *)provenance + TEXTS[i].offset);
        put(run, metadata, TEXTS[i].name, json_stringn(text->data ? text->data : "", text->size));
    }
    return metadata;
}

bool state_save(Run *run, const char *folder, const Trainer *trainer,
                const Provenance *provenance) {
    ArenaMark mark = arena_mark(&run->scratch);
    StoredTensor tensors[N_TENSORS];
    list_tensors(trainer, tensors);
    json_t *metadata = describe(run, trainer, provenance);
    put(run, metadata, "checksum", json_string(make_checksum(run, tensors, N_TENSORS, metadata)));
    bool ok = run_ok(run) && safetensors_write(run, path_join(folder, DESTINATION_CHECKPOINT).text,
                                               tensors, N_TENSORS, metadata);
    json_decref(metadata);
    arena_release(&run->scratch, mark);
    return ok;
}

static const char *item(const json_t *metadata, const char *name) {
    const char *text = json_string_value(json_object_get(metadata, name));
    return text ? text : "";
}

static bool refuse_damage(Run *run, const State *state) {
    return run_invalid(run, "bad_checkpoint", NULL,
                       "%s is damaged: it is not as it was written. Put a copy in its place, or "
                       "start again with --overwrite.",
                       state->path);
}

static bool check(Run *run, const State *state, json_t *metadata) {
    const char *version = item(metadata, "format_version");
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
    const char *sum = make_checksum(run, state->tensors.items, state->tensors.count, metadata);
    return (sum && strcmp(sum, item(metadata, "checksum")) == 0) || refuse_damage(run, state);
}

static bool read_metadata(Run *run, const json_t *metadata, State *state) {
    Provenance *provenance = &state->provenance;
    state->n_epochs = strtoull(item(metadata, "epochs"), NULL, 10);
    state->n_batches = strtoull(item(metadata, "batches"), NULL, 10);
    provenance->seconds = strtod(item(metadata, "seconds"), NULL);
    char *rest = (char *)item(metadata, "corpus");
    for (size_t i = 0; i < N_CORPUS_FILES; i++)
        provenance->hashes[i] = strtoull(rest, &rest, 16);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        Text text = text_of(item(metadata, TEXTS[i].name));
        text.data = text.size ? arena_copy(&run->kept, text.data, text.size) : NULL;
        *(Text *)((char *)provenance + TEXTS[i].offset) = text;
    }
    return (provenance->settings.data && provenance->config.data && provenance->tokenizer.data &&
            run_ok(run)) ||
           refuse_damage(run, state);
}

bool state_open(Run *run, const char *folder, State *state) {
    state->path = arena_printf(&run->kept, "%s", path_join(folder, DESTINATION_CHECKPOINT).text);
    if (!state->path || !file_map(state->path, &state->file, &run->error))
        return false;
    Text bytes = {state->file.data, state->file.size};
    if (!safetensors_parse(bytes, state->path, &run->kept, &state->tensors)) {
        if (run->error.kind != ERROR_UNAVAILABLE)
            run->error = (Error){0}; /* its advice is to download the file again */
        return refuse_damage(run, state);
    }
    size_t n_failures = json_watch_failures();
    json_t *metadata = safetensors_metadata(bytes);
    if (json_watch_failures() > n_failures)
        error_no_memory(&run->error);
    bool ok = run_ok(run) && check(run, state, metadata) && read_metadata(run, metadata, state);
    json_decref(metadata);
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
    if (!history || !history_extend(run, &trainer->history, history->size / sizeof(Record)))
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
    trainer->n_epochs = (size_t)state->n_epochs;
    trainer->n_batches = (size_t)state->n_batches;
    return trainable_publish(run, &trainer->trainable, trainer->trainable.values) ||
           refuse_damage(run, state);
}

void state_close(State *state) {
    file_unmap(&state->file);
}
