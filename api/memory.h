/* Transformer-XL's segments and memory in requests and replies. The server keeps no memory. */
#pragma once

#include "api/endpoint.h"
#include "core/model/memory.h"

typedef struct {
    Tensor states;
    Indices lengths, positions;
} SentMemory;

typedef struct {
    SentMemory sent;
    int64_t segment_length, memory_length; /* or FIELD_UNSET */
} MemoryRequest;

/* A group of `memory`, `segment_length` and `memory_length`. */
extern const Field MEMORY_FIELDS[];

/* A reply's group of `segment_length` and `memory_length`, and the fields of its `memory`. */
extern const ReplyField MEMORY_LENGTHS_REPLY[], MEMORY_REPLY[];

/* The model with the request's lengths, which go in the reply. NULL on failure or for NULL. */
const Model *memory_adjust(Call *call, const Model *model, const MemoryRequest *request);

/* Gives the batch the memory that was sent, else the one that the model starts with. */
bool memory_resolve(Call *call, const Arch *arch, const MemoryRequest *request, Batch *batch);

/* Refuses a batch whose memory could not be handed back. */
bool memory_check_padding(Run *run, const Batch *batch);

/* The position of each key of a row and of `n_more` tokens after it; null where there is none. */
json_t *memory_key_positions(Document *document, const Batch *batch, size_t row, size_t n_more);

/* Puts those of all rows in the reply, if the model has a memory. */
void memory_put_key_positions(Document *document, const Arch *arch, const Batch *batch);

/* Adds `lengths` and `positions` to the reply's `memory`, which holds the states already. */
void memory_put(Document *document, const Memory *memory);
