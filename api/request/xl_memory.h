/*
 * Transformer-XL's segments and memory in requests and replies. The server keeps no state between
 * requests: a reply hands the memory out, and the next request sends it back.
 */
#pragma once

#include "api/request/call.h"
#include "core/variants/xl/xl.h"

typedef struct {
    Tensor states;
    Indices lengths, positions;
} SentXlMemory;

typedef struct {
    SentXlMemory sent;
    int64_t segment_length, memory_length; /* or FIELD_UNSET */
} XlMemoryRequest;

/* A group of `memory`, `segment_length` and `memory_length`. */
extern const Field XL_MEMORY_FIELDS[];

/* A reply's group of `segment_length` and `memory_length`, and the fields of its `memory`. */
extern const ReplyField XL_MEMORY_LENGTHS_REPLY[], XL_MEMORY_REPLY[];

/* Checks the request's lengths, and puts those in use in the reply. */
bool xl_memory_check(Call *call, const Arch *arch, const XlMemoryRequest *request);

/* Gives the batch those lengths, and the memory that was sent or else the model's first. */
bool xl_memory_resolve(Call *call, const Arch *arch, const XlMemoryRequest *request, Batch *batch);

/* Refuses a batch whose memory could not be handed back. */
bool xl_memory_check_padding(Run *run, const Batch *batch);

/* The position of each key of a row and of `n_more` tokens after it; null where there is none. */
json_t *xl_memory_key_positions(Document *document, const Batch *batch, size_t row, size_t n_more);

/* Puts those of all rows in the reply, if the model has a memory. */
void xl_memory_put_key_positions(Document *document, const Arch *arch, const Batch *batch);

/* Adds `lengths` and `positions` to the reply's `memory`, which holds the states already. */
void xl_memory_put(Document *document, const Memory *memory);
