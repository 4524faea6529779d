/* adapter_config.json: which of peft's settings are followed, and how much each change weighs. */
#pragma once

#include "core/families/family.h"

typedef struct {
    json_t *json;
    size_t rank;
    double alpha;
    bool is_rank_stabilized, is_dora;
    const char *class_name; /* that it was trained on, or the end of that; NULL if it is not said */
    HeadKind head;          /* that its task needs, or HEAD_NONE */
} LoraConfig;

/* The caller releases config->json, even after an error. */
bool lora_config_read(const char *path, LoraConfig *config, Error *error);

/* The rank of a module such as "model.layers.0.mlp.up_proj", and the factor of its B A. */
bool lora_config_of_module(const LoraConfig *config, const char *module, size_t *rank, float *scale,
                           Error *error);
