/*
 * The files that torch.save writes, such as pytorch_model.bin. Nothing in them is ever run.
 *
 * A pickle describes each tensor as a view of a storage: an offset, a shape and strides. The
 * storages' bytes lie beside it, in one of two ways:
 *
 *   zip, since PyTorch 1.6   NAME/data.pkl, and NAME/data/KEY for each storage, uncompressed
 *   legacy                   three pickles of header, the pickle, a pickled list of keys, and for
 *                            each key an 8-byte count and that many values
 */
#pragma once

#include "core/io/stored.h"

/*
 * Lists the tensors of the state dict that the file is, or that it holds under one key, as the
 * checkpoints of training loops do. Arguments are as for safetensors_parse.
 *
 * A tensor points into `bytes`, unless it is strided or float64: then it is a row-major copy in
 * `arena`, narrowed to float32; if `is_mapped`, the pages that it came from are evicted. An entry
 * that is not a plain tensor, such as a quantised or a sparse one, has no data and its constructor
 * as its `dtype_name`, so that a model which needs it says so.
 */
bool pytorch_parse(Text bytes, bool is_mapped, const char *file, Arena *arena, TensorList *tensors);
