/*
 * A checkpoint's tensors as a whole. Before loading, their names lose what a training wrapper
 * added. After it, each one that the model did not take is accounted for, because a weight that is
 * dropped in silence gives plausible wrong numbers.
 */
#pragma once

#include "core/model/weights.h"

/* Sorts by name, and refuses a name that stands twice. */
bool tensors_sort(Run *run, StoredTensor *tensors, size_t n_tensors);

/* A copy in run->scratch, less the parts that torch.compile and FSDP put anywhere in a name. */
char *tensors_plain_name(Run *run, const char *name);

/* Takes one dotted part, such as "base_layer.", out of a name, wherever it stands. */
void tensors_drop_part(char *name, const char *part);

/* Gives `source` a list in run->scratch, with plain names and no prefix such as "module.". */
bool tensors_unwrap(Run *run, const Arch *arch, WeightSource *source);

/*
 * Buffers, BERT's pooler and tied copies pass. A weight within a layer that runs is refused, and so
 * is any other if the checkpoint `has_own_code`. The rest, such as other heads, get a warning.
 */
bool tensors_account(Run *run, const WeightSource *source, bool has_own_code, Model *model);
