/* What the environment says, under the names and rules of Python's huggingface_hub. */
#pragma once

#include "core/io/file.h"

typedef struct {
    char text[2048];
    Path origin; /* the variable or the file that holds it */
} HubToken;

/* Whether a variable is 1, on, yes or true. */
bool settings_is_on(const char *name);

/* No token is sent at all, not even that of HF_TOKEN. */
#define SETTINGS_NO_TOKEN "HF_HUB_DISABLE_IMPLICIT_TOKEN"

bool settings_cache_folder(Path *folder, Error *error);

/* Empty if there is none. */
bool settings_token(HubToken *token, Error *error);

/* The variable that forbids the network, or NULL. */
const char *settings_offline_switch(void);

const char *settings_endpoint(void);

/* A variable such as HF_HUB_DOWNLOAD_TIMEOUT, or `usual` unless it is a positive number. */
long settings_seconds(const char *name, long usual);

/* Certificates to trust in place of the system's, or NULL. */
const char *settings_ca_file(void);
const char *settings_ca_folder(void);
