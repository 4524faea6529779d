/* The memory after a pass: what the next request needs to go on as if the two were one. */
#pragma once

#include "core/model/memory.h"
#include "core/model/site.h"
#include "core/tasks/results.h"

/*
 * Plans the result `memory.states`, and adds the hooks that will fill it. Returns that memory,
 * whole once the pass is over, or NULL on failure. A row's real tokens must have no padding between
 * them.
 */
const Memory *remember_attach(Run *run, const Arch *arch, const Batch *batch, Hooks *hooks,
                              Results *results);
