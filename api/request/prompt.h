/* What a generation starts from: a prompt, a source and the start token, or that token alone. */
#pragma once

#include "api/request/input.h"
#include "core/tasks/generate/generate.h"

/*
 * Fills generate->prompt and ->source, and checks that the model has room for the new tokens. The
 * model, its settings and the ending are set already.
 */
bool prompt_resolve(Call *call, const InputRequest *request, Generate *generate);
