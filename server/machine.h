/* How much of the machine this process may use. In a container that is less than it can see. */
#pragma once

#include <stddef.h>

/* Each is SIZE_MAX where nothing sets a limit. */
typedef struct {
    size_t n_cpus;
    size_t memory; /* bytes */
} Machine;

/* The tightest limits of our cgroups, v1 or v2, and their ancestors. `root` is "" but in tests. */
Machine machine_read_cgroups(const char *root);

/* Those limits, the affinity mask and the physical memory together. */
Machine machine_measure(void);
