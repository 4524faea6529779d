/*
 * Six numbers that say what each attention head does, such as looking at the previous token or
 * doing induction. They are worked out tile by tile, so no weights are ever held.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/site.h"
#include "core/tasks/results.h"
#include "core/tasks/select.h"

/* Plans the group "head_stats", each (L, B, H), for the first stack, and adds its hooks. */
void head_stats_attach(Run *run, const Arch *arch, const Batch *batch, const Selection *select,
                       Hooks *hooks, Results *results);
