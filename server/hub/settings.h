/* What the environment says, under the names and rules of Python's huggingface_hub. */
#pragma once

#include "core/io/file.h"

typedef struct {
    char text[2048];
} HubToken;

bool settings_cache_folder(Path *folder, Error *error);

/* Empty if there is none. */
bool settings_token(HubToken *token, Error *error);

/* The variable that forbids the network, or NULL. */
const char *settings_offline_switch(void);

const char *settings_endpoint(void);

/* How long a connection may stay silent. */
long settings_timeout_seconds(void);

/* Certificates to trust in place of the system's, or NULL. */
const char *settings_ca_file(void);
const char *settings_ca_folder(void);
