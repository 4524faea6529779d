/*
 * `reduce` in /v1/forward. Beyond what generation has, it merges the positions of activations, and
 * can name a decoder's rows of attention for the tokens that they predict.
 */
#pragma once

#include "api/request/input.h"
#include "api/request/selection.h"
#include "core/tasks/forward.h"

enum { ROWS_READ, ROWS_WRITTEN };

typedef struct {
    ReduceRequest attention;
    int positions, rows;
} ForwardReduceRequest;

extern const Field FORWARD_REDUCE_FIELDS[];

/*
 * For a Forward that has its sides, labels and activations. It groups each stack's tokens, and puts
 * what the rows and columns of attention then are in the reply.
 */
bool reduce_resolve(Call *call, const ForwardReduceRequest *request, const Input *const inputs[2],
                    Forward *forward);

/* The fields that it may put there. */
extern const ReplyField REDUCE_REPLY[];
