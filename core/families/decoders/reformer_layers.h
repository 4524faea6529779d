/* The settings of Reformer that no row can express: its layers' kinds, chunks, hashing and grid. */
#pragma once

#include "core/families/family.h"

/* For `vary_layers`. */
bool reformer_read_layers(Draft *draft);
