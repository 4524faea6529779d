/*
 * From a Document to the fragments of a body. We write the JSON ourselves, since jansson would need
 * a node for every float: large tensors stay floats until they are read.
 */
#pragma once

#include "api/response/document.h"
#include "api/response/fragment.h"

/* The fragments live in `arena`, and point into the document's results. NULL on failure. */
Fragment *render_body(const Document *document, Arena *arena);

/* "data: ", the document as one line of JSON, and a blank line. */
Fragment *render_event(const Document *document, Arena *arena);
