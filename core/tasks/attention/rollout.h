/* Attention rollout (Abnar and Zuidema, 2020): how much of each input token reaches each output. */
#pragma once

#include "core/model/site.h"
#include "core/tasks/results.h"
#include "core/tasks/select.h"

/* Plans "rollout", (B, T, T), over every layer and head of the first stack, and adds its hooks. */
void rollout_attach(Run *run, const Arch *arch, const Layout *layout, const Layout *keys,
                    Indices positions, Hooks *hooks, Results *results);
