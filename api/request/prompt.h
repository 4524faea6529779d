/* What a generation starts from: a prompt, a source and the start token, or that token alone. */
#pragma once

#include "api/request/generation.h"
#include "api/request/input.h"

/*
 * Fills generate->prompt, ->source and ->groups, and checks that the model has room for the new
 * tokens. It follows generation_describe. `input` is left as the request gave it, or empty.
 */
bool prompt_resolve(Call *call, const InputRequest *request, const GenerationRequest *generation,
                    Generate *generate, Input *input);
