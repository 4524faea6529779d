/*
 * From a model's folder to a Model: its config, weights, tokenizer and the files beside them. All
 * is checked and copied as it loads, so a folder that cannot be served stops start-up with its
 * cause, and a file that changes later disturbs no request.
 *
 * The reference is what transformers, sentence-transformers and peft make of the same folder. What
 * they act on is followed, or refused by name.
 */
#pragma once

#include <jansson.h>

#include "core/io/file.h"
#include "core/model/model.h"

/*
 * For a folder that holds an adapter and no weights, what it calls its base: a folder, or a hub's
 * id with any `@revision`. For any other, "". The caller finds that, since core knows no hub.
 */
bool folder_find_base(const char *folder, Path *source, Error *error);

/*
 * `base` is the folder that folder_find_base asked for, or NULL. The model owns copies of all it
 * needs. An error names the file, what is wrong, and the cure.
 */
Model *folder_load(const char *folder, const char *base, Pool *pool, Error *error);

/* The same, with the weights of each product rounded to int8 as they load. */
Model *folder_load_int8(const char *folder, const char *base, Pool *pool, Error *error);

/* The files of a folder that `attnd train` wrote, as constants of the program. */
typedef struct {
    Text config, weights, tokenizer;
} EmbeddedFolder;

Model *folder_load_embedded(const EmbeddedFolder *folder, Error *error);

void folder_unload(Model *model); /* accepts NULL */

/* The first that exists holds a sentence-transformers Transformer's settings. Ends with NULL. */
extern const char *const SENTENCE_SETTINGS_FILES[];

/* For the readers of its parts. */

/* Adds to model->warnings, as a line that is safe to print whatever the arguments hold. */
void folder_warn(Model *model, const char *format, ...) __attribute__((format(printf, 2, 3)));

/*
 * Fills model->generation, once the architecture is known. A setting that we cannot follow does not
 * fail the load, since the model can still do everything else: it becomes an obstacle.
 */
bool generation_settings_read(const char *folder, const json_t *config, Model *model, Error *error);

/* Just the start and end tokens. It points into `arch`. */
GenerationSettings generation_settings_of_arch(const Arch *arch);
