/* The forward pass for a request, which may share its reading of the weights with other requests.
 */
#pragma once

#include "core/model/transformer.h"

/* As transformer_forward, with the same bits. */
View batched_forward(Run *run, Pass *pass);

/* The same, and then the logits after each sequence's last token: (sequences, V). */
View batched_next_logits(Run *run, Pass *pass);
