/*
 * A LoRA adapter as peft saves it, merged as the model loads: W + scale * B A, and with DoRA each
 * output scaled to its stored length. The pass then knows nothing of it, and costs no more.
 *
 * The reference is the adapter as it was trained, not merged. So a changed matrix stays in float32,
 * since 16 bits would round most of a small change away, and tied tables part where it changes one.
 */
#pragma once

#include "core/families/family.h"
#include "core/io/file.h"

#define LORA_CONFIG "adapter_config.json"

typedef struct Lora Lora;

/* What the adapter in `folder` calls its base, with any `@revision`. */
bool lora_find_base(const char *folder, Path *source, Error *error);

/* In run->scratch. It writes the class that it was trained on into the base's `config`. */
Lora *lora_open(Run *run, const char *folder, json_t *config);

void lora_close(Lora *lora); /* accepts NULL */

/*
 * Puts the whole tensors that the adapter stores among the base's, and has `source` merge the rest
 * one at a time. A table with added tokens changes arch->vocab_size.
 */
bool lora_attach(Run *run, Lora *lora, const Family *family, Arch *arch, WeightSource *source);

/* Refuses a head other than the one that the adapter was trained for. */
bool lora_check_head(Run *run, const Lora *lora, const Arch *arch);
