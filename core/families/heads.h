/*
 * Which head a checkpoint has. In transformers the user says, by choosing a class. Here the tensors
 * decide, since `architectures` is often stale: it only chooses among the heads that are stored.
 */
#pragma once

#include "core/families/family.h"

/* Sets model->arch.head, and gives `source` that head's rows. There may be none. */
void heads_choose(const Family *family, const json_t *config, WeightSource *source, Model *model);

/* Once the weights have shown that there are so many classes. */
void heads_read_labels(const json_t *config, Model *model);
