/*
 * From what a user calls a model to a folder that holds it. Downloads go to Hugging Face's cache,
 * and report their progress on standard error. Call these before starting other threads.
 */
#pragma once

#include "core/io/file.h"

/*
 * An existing folder is returned as it is. Otherwise `source` is an id, `org/name[@revision]` or a
 * bare name such as `gpt2`: a cached model is found with no network, and any other is downloaded.
 */
bool hub_resolve(const char *source, Path *folder, Error *error);

/* For `attnd pull`: downloads an id's newest revision, even if an older one is cached. */
bool hub_pull(const char *source, Path *folder, Error *error);
