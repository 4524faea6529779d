/* From a Document to the segments of a body. Large tensors stay floats until they are read. */
#pragma once

#include "api/document.h"
#include "api/segment.h"

/* The segments live in `arena`, and point into the document's results. NULL on failure. */
Segment *render_body(const Document *document, Arena *arena);

/* "data: ", the document as one line of JSON, and a blank line. */
Segment *render_event(const Document *document, Arena *arena);
