/*
 * Writing a trained model as a folder that folder_load reads: see core/families/trained.h. The
 * tensors get PyTorch's names and layout from the table that loads them, so saving and loading
 * cannot disagree.
 */
#pragma once

#include "core/families/torch.h"
#include "core/train/trainable.h"

typedef struct {
    const TorchConfig *config; /* resolved */
    const Trainable *trainable;
    const float *values;   /* (n_values): the trainable's own, or an average */
    Text tokenizer;        /* the text of a tokenizer.json */
    Text target_tokenizer; /* that of the decoder's own table; with no `data`, the same */
} TrainedModel;

/*
 * Makes the folder if need be, and replaces the model in it. The same model gives the same bytes.
 *
 * No file is touched until all are on the disk. If more than the weights changes, the old
 * config.json goes first and the new one comes last, so a kill leaves no mix of two models that
 * would serve.
 */
bool save_model(Run *run, const char *folder, const TrainedModel *model);
