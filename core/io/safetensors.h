/*
 * The safetensors format: an 8-byte length, a JSON header of that length, then the data. Models,
 * training checkpoints and binary replies all use it. Reading copies no tensor, and believes
 * nothing in the header before checking it against the file's size.
 */
#pragma once

#include "core/base/run.h"
#include "core/io/checkpoint.h"
#include "core/io/output.h"

#define SAFETENSORS_METADATA "__metadata__"

/*
 * Checks that the header is well formed and that its tensors cover the data exactly. The list, in
 * the order of the data, lives in `arena` and points into `bytes` and at `file`, which is the name
 * for messages. A failure is recorded in the arena's error.
 */
bool safetensors_parse(Text bytes, const char *file, Arena *arena, TensorList *tensors);

/*
 * Writes tensors atomically, in the order given. Only their `name`, `dtype`, `shape` and `data`
 * matter. `metadata` is an object of strings, or NULL.
 */
bool safetensors_write(Run *run, const char *path, const StoredTensor *tensors, size_t n_tensors,
                       const json_t *metadata);

/* The same file, in run->scratch, for output_write_all. It points at the tensors' data. */
OutputFile safetensors_lay_out(Run *run, const char *path, const StoredTensor *tensors,
                               size_t n_tensors, const json_t *metadata);

/* The metadata of a file that safetensors_parse accepts, which the caller releases, or NULL. */
json_t *safetensors_metadata(Text bytes);

/* For a writer that streams its own data. A tensor's entry in the header, or NULL. */
json_t *safetensors_entry(const char *dtype_name, const Shape *shape, size_t start, size_t end);

/* All that comes before the data, in `arena`. As for json_value_print, `header` may be NULL. */
Text safetensors_head(Arena *arena, const json_t *header);
