/*
 * The named tensors of a model's folder: model.safetensors or pytorch_model.bin, or the shards that
 * the index of either lists. Callers see one sorted list, whatever files it came from. The files
 * stay mapped, so a tensor takes memory only while it is being copied into the model.
 */
#pragma once

#include <jansson.h>

#include "core/io/stored.h"

#define CHECKPOINT_WEIGHTS "model.safetensors"
#define CHECKPOINT_INDEX "model.safetensors.index.json"

typedef struct Checkpoint Checkpoint;

/* Maps the files and checks their headers whole. Safetensors win, as in transformers. */
Checkpoint *checkpoint_open(const char *folder, Error *error);

/* The same for STEM.safetensors or STEM.bin, such as peft's "adapter_model". */
Checkpoint *checkpoint_open_stem(const char *folder, const char *stem, Error *error);

/* The bytes must be a constant of the program: checkpoint_evict would zero any others. */
Checkpoint *checkpoint_open_embedded(Text bytes, Error *error);

void checkpoint_close(Checkpoint *checkpoint); /* accepts NULL */

/* Every tensor, sorted by name with strcmp. Valid until the checkpoint is closed. */
const StoredTensor *checkpoint_tensors(const Checkpoint *checkpoint, size_t *n_tensors);

/* Drops the pages of a checkpoint's tensor from memory, so that a copy is not counted twice. */
void checkpoint_evict(const StoredTensor *tensor);

/*
 * A shard index's object of tensors' names and their files, which the caller releases, or NULL.
 * Every file is a string that passes path_is_inside, and is of the format that `path` names.
 */
json_t *checkpoint_read_index(const char *path, Error *error);
