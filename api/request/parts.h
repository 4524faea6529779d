/* Routes that promise more rows than one pass should take go through them a part at a time. */
#pragma once

#include "api/request/call.h"
#include "core/model/batch.h"

/* As many rows from `first` on as one pass should take, and at least one. In run->scratch. */
Batch parts_next(Call *call, const Arch *arch, const Batch *all, size_t first);
