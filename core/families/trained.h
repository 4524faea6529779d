/*
 * The folder that `attnd train` writes:
 *
 *   config.json             `model_type`, `format_version`, and the fields of a TorchConfig
 *   model.safetensors       named as in nn.Transformer
 *   tokenizer.json
 *   target_tokenizer.json   if the decoder has a table of its own
 */
#pragma once

#include "core/families/folder.h"
#include "core/families/torch.h"

#define TRAINED_MODEL_TYPE "attnd"
#define TRAINED_CONFIG "config.json"
#define TRAINED_TOKENIZER "tokenizer.json"
#define TRAINED_TARGET_TOKENIZER "target_tokenizer.json"

/* Raised when an older program would misread a folder. Every earlier version stays readable. */
enum { TRAINED_FORMAT_VERSION = 1 };

/* Whether a config.json is one of these. */
bool trained_is_config(const json_t *document);

/* Reads such a config.json, and leaves it to torch_resolve. A newer format is refused. */
bool trained_read_config(Run *run, const json_t *document, TorchConfig *config);

/* The config.json of a resolved config, which the caller releases; NULL if memory runs out. */
json_t *trained_write_config(const TorchConfig *config);

/* Fills a model from such a folder, whose config.json is `document`. It may lack a tokenizer. */
bool trained_read_folder(Run *run, const char *folder, const json_t *document, Model *model);
bool trained_read_embedded(Run *run, const EmbeddedFolder *folder, Model *model);
