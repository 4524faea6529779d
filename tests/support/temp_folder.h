/* A folder that each test has to itself, removed when the test ends. */
#pragma once

#include "core/io/file.h"

const char *temp_folder(void);
Path temp_folder_path(const char *name);

/* These return the file's path. */
Path temp_folder_write(const char *name, const void *data, size_t size);
Path temp_folder_write_text(const char *name, const char *text);
Path temp_folder_copy(const char *from_folder, const char *name);

/* Copies a model's weights, and its config with a JSON object's changes. Returns the weights. */
Path temp_folder_copy_model(const char *from_folder, const char *changes);
