/*
 * Models that a request describes: PyTorch's nn.Transformer, with its names and its seeding, so
 * that the same seed gives the same numbers here and there. Trained models are of this kind too.
 */
#pragma once

#include "core/json/fields.h"
#include "core/model/weights.h"

/* What a request may choose. -1 stands for "as the preset has it". */
typedef struct {
    int preset; /* indexes TORCH_PRESET_NAMES; the other choices index the lists in arch.h */
    int architecture, norm, activation, positions, attention;
    int64_t vocab_size, target_vocab_size, d_model, d_ff, heads, layers, decoder_layers;
    int64_t max_positions, segment_length, memory_length, bos_id, eos_id, pad_id, seed;
    int64_t chunk_length, chunks_before, chunks_after, buckets, hashes;
    int final_norm, scale_embeddings, tie_embeddings, reversible;
    double norm_eps, dropout;
} TorchConfig;

/* For fields_read, fields_write and fields_set_defaults. */
extern const Field TORCH_FIELDS[];

/* The names of the parameters, which are nn.Transformer's. */
extern const TensorRow TORCH_TENSORS[];

/* Ends with NULL. */
extern const char *const TORCH_PRESET_NAMES[];

/* Fills in what was left to the preset, and describes the result. What has no value stays -1. */
bool torch_resolve(TorchConfig *config, Arch *arch, Arena *arena, Error *error);

/* Seeds `model->arch`'s parameters in `arena`, and replaces those in `tensors`, sorted by name. */
bool torch_build(Run *run, Arena *arena, Model *model, uint32_t seed, const StoredTensor *tensors,
                 size_t n_tensors);
