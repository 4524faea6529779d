/*
 * From the values of --model to a Service that answers, for `serve` and for `call`. Every source is
 * resolved to a folder while the process has one thread, as downloads need, and then the pool loads
 * them.
 */
#pragma once

#include "server/admission/heap.h"
#include "server/admission/machine.h"

typedef struct {
    Service *service;
    Pool *pool;
    Budget budget; /* of all requests */
    Heap heap;     /* as loading left it */
} Models;

/*
 * Downloads if need be, and prints the models' warnings. The options' threads must be chosen, and
 * their memory budget and prefix cache are chosen here. Close them even if it fails.
 */
bool models_open(Models *models, Options *options, const Machine *machine, Error *error);
void models_close(Models *models); /* accepts zeroed ones */
