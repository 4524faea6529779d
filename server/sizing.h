/* What "auto" comes to on a given machine. */
#pragma once

#include "server/machine.h"
#include "server/options.h"

/* Replaces OPTION_AUTO in the threads, the places, the queue and the connections. */
void sizing_choose_counts(Options *options, const Machine *machine);

/* The memory budget, given the bytes that the program and its models take. */
size_t sizing_memory_budget(const Options *options, const Machine *machine, size_t n_taken);
