/*
 * How much of the machine this process may use, and what the flags left at "auto" come to on it. In
 * a container that is less than the process can see, so the cgroups are read too.
 */
#pragma once

#include <stddef.h>

#include "server/cli/options.h"

/* Each is SIZE_MAX where nothing sets a limit. */
typedef struct {
    size_t n_cpus;
    size_t memory; /* bytes */
} Machine;

/* The tightest limits of our cgroups, v1 or v2, and their ancestors. `root` is "" but in tests. */
Machine machine_read_cgroups(const char *root);

/* Those limits, the affinity mask and the physical memory together. */
Machine machine_measure(void);

/* Replaces OPTION_AUTO in the threads, the permits, the queue and the connections. */
void sizing_choose_counts(Options *options, const Machine *machine);

/* The memory budget, given the bytes that the program and its models take. */
size_t sizing_memory_budget(const Options *options, const Machine *machine, size_t n_taken);

/* --prefix-cache, or its default once the memory budget is known. */
size_t sizing_prefix_cache(const Options *options);
