#include "core/io/checkpoint.h"

#include <stdlib.h>

#include "core/base/size.h"
#include "core/io/file.h"
#include "core/io/pytorch.h"
#include "core/io/safetensors.h"

typedef struct Shard {
    const char *path;
    MappedFile file;
    TensorList tensors;
    struct Shard *next;
} Shard;

struct Checkpoint {
    Arena arena;
    Shard *shards;
    TensorList tensors;
};

static const Shard *find_shard(const Checkpoint *checkpoint, const char *path) {
    const Shard *shard = checkpoint->shards;
    while (shard && strcmp(shard->path, path) != 0)
        shard = shard->next;
    return shard;
}

/* Without `embedded` bytes, the file is mapped. */
static bool add_shard(Checkpoint *checkpoint, const char *path, const Text *embedded) {
    Shard *shard = ARENA_NEW(&checkpoint->arena, Shard, 1);
    const char *kept_path = arena_copy(&checkpoint->arena, path, strlen(path));
    if (!kept_path)
        return false;
    *shard = (Shard){.path = kept_path, .next = checkpoint->shards};
    checkpoint->shards = shard;
    if (!embedded && !file_map(path, &shard->file, checkpoint->arena.error))
        return false;
    Text bytes = embedded ? *embedded : shard->file;
    if (!text_ends_with(path, ".bin"))
        return safetensors_parse(bytes, kept_path, &checkpoint->arena, &shard->tensors);
    return pytorch_parse(bytes, !embedded, kept_path, &checkpoint->arena, &shard->tensors);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

static bool merge_shards(Checkpoint *checkpoint, Error *error) {
    size_t count = 0;
    for (const Shard *shard = checkpoint->shards; shard; shard = shard->next)
        count += shard->tensors.count;
    StoredTensor *all = arena_alloc(&checkpoint->arena, count, sizeof *all);
    if (!all)
        return false;
    checkpoint->tensors = (TensorList){all, count};
    StoredTensor *end = all;
    for (const Shard *shard = checkpoint->shards; shard; shard = shard->next)
        end = mempcpy(end, shard->tensors.items, shard->tensors.count * sizeof *all);
    qsort(all, count, sizeof *all, compare_names);
    for (size_t i = 1; i < count; i++)
        if (compare_names(&all[i - 1], &all[i]) == 0)
            return error_invalid(error, "invalid_checkpoint", NULL,
                                 "Tensor %.150s is in both %s and %s. Download the model again, "
                                 "so that all its shards are of one revision.",
                                 all[i].name, all[i - 1].file, all[i].file);
    return true;
}

static bool check_index(const char *path, json_t *map, Error *error) {
    if (json_object_size(map) == 0)
        return error_invalid(error, "invalid_checkpoint", NULL,
                             "%s has no \"weight_map\" of tensors and their files. Download it "
                             "again.",
                             path);
    const char *tensor, *suffix = text_ends_with(path, ".bin.index.json") ? ".bin" : ".safetensors";
    json_t *file;
    json_object_foreach (map, tensor, file) {
        const char *name = json_string_value(file);
        if (!name || strlen(name) != json_string_length(file) || !path_is_inside(name) ||
            !text_ends_with(name, suffix))
            return error_invalid(error, "invalid_checkpoint", NULL,
                                 "%s puts tensor %.150s in \"%.100s\". It must name a %s "
                                 "file inside the model's folder.",
                                 path, tensor, name ? name : "", suffix);
    }
    return true;
}

json_t *checkpoint_read_index(const char *path, Error *error) {
    json_t *index = file_read_json(path, error);
    json_t *map = json_object_get(index, "weight_map");
    map = index && check_index(path, map, error) ? json_incref(map) : NULL;
    json_decref(index);
    return map;
}

static bool add_listed_shards(Checkpoint *checkpoint, const char *folder, json_t *map,
                              Error *error) {
    const char *name;
    json_t *file;
    json_object_foreach (map, name, file) {
        Path path = path_join(folder, json_string_value(file));
        if (!find_shard(checkpoint, path.text) && !add_shard(checkpoint, path.text, NULL))
            return false;
    }
    if (!merge_shards(checkpoint, error))
        return false;
    json_object_foreach (map, name, file) {
        Path path = path_join(folder, json_string_value(file));
        const StoredTensor *found =
            bsearch(&(StoredTensor){.name = name}, checkpoint->tensors.items,
                    checkpoint->tensors.count, sizeof *found, compare_names);
        if (!found || strcmp(found->file, path.text) != 0)
            return error_invalid(error, "invalid_checkpoint", NULL,
                                 "%s lacks tensor %.150s, which the index puts there. "
                                 "Download the model again, so that its files are of one revision.",
                                 path.text, name);
    }
    return true;
}

static bool read_index(Checkpoint *checkpoint, const char *folder, const char *path, Error *error) {
    json_t *map = checkpoint_read_index(path, error);
    bool ok = map && add_listed_shards(checkpoint, folder, map, error);
    json_decref(map);
    return ok;
}

/* The first of these that exists is read, as in transformers. */
static bool read_folder(Checkpoint *checkpoint, const char *folder, const char *stem,
                        const char *pickle_stem, Error *error) {
    Arena *arena = &checkpoint->arena;
    const char *names[] = {arena_printf(arena, "%s.safetensors", stem),
                           arena_printf(arena, "%s.safetensors.index.json", stem),
                           arena_printf(arena, "%s.bin", pickle_stem),
                           arena_printf(arena, "%s.bin.index.json", pickle_stem)};
    if (error->kind != ERROR_NONE)
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Path path = path_join(folder, names[i]);
        if (file_exists(path.text))
            return text_ends_with(path.text, ".json")
                       ? read_index(checkpoint, folder, path.text, error)
                       : add_shard(checkpoint, path.text, NULL) && merge_shards(checkpoint, error);
    }
    return error_set(
        error, ERROR_NOT_FOUND, "file_not_found", NULL,
        "%s has neither %s.safetensors nor %s.bin, whole or in shards. Name the folder "
        "that holds the model's weights.",
        folder, stem, pickle_stem);
}

static Checkpoint *create(Error *error) {
    Checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint)
        checkpoint->arena.error = error;
    else
        error_no_memory(error);
    return checkpoint;
}

static Checkpoint *keep_if(bool ok, Checkpoint *checkpoint) {
    if (!ok) {
        checkpoint_close(checkpoint);
        return NULL;
    }
    checkpoint->arena.error = NULL; /* the caller's may not live as long */
    return checkpoint;
}

Checkpoint *checkpoint_open_stem(const char *folder, const char *stem, Error *error) {
    const char *pickle_stem = strcmp(stem, "model") == 0 ? "pytorch_model" : stem;
    Checkpoint *checkpoint = create(error);
    return keep_if(checkpoint && read_folder(checkpoint, folder, stem, pickle_stem, error),
                   checkpoint);
}

Checkpoint *checkpoint_open(const char *folder, Error *error) {
    return checkpoint_open_stem(folder, "model", error);
}

Checkpoint *checkpoint_open_embedded(Text bytes, Error *error) {
    Checkpoint *checkpoint = create(error);
    return keep_if(checkpoint && add_shard(checkpoint, CHECKPOINT_WEIGHTS, &bytes) &&
                       merge_shards(checkpoint, error),
                   checkpoint);
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (Shard *shard = checkpoint->shards; shard; shard = shard->next)
        file_unmap(&shard->file);
    arena_free(&checkpoint->arena);
    free(checkpoint);
}

const StoredTensor *checkpoint_tensors(const Checkpoint *checkpoint, size_t *n_tensors) {
    *n_tensors = checkpoint->tensors.count;
    return checkpoint->tensors.items;
}

void checkpoint_evict(const StoredTensor *tensor) {
    if (!tensor->is_copy)
        file_evict((Text){tensor->data, tensor->size});
}
