/* JSON Schema for the tables that describe requests and replies. */
#pragma once

#include "api/endpoint.h"

json_t *schema_of_request(Document *document, const Field *fields);
json_t *schema_of_reply(Document *document, const ReplyField *fields);

/* The named schemas that those refer to. */
json_t *schema_components(Document *document);
