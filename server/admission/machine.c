#include "server/admission/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s", folder, name);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* A file's word at `index`, as a positive number. SIZE_MAX for "max", "-1" or no file. */
static size_t read_limit(const char *folder, const char *name, size_t index) {
    FILE *file = open_in(folder, name);
    if (!file)
        return SIZE_MAX;
    char words[2][32] = {0};
    bool is_there = fscanf(file, "%31s %31s", words[0], words[1]) > (int)index;
    fclose(file);
    long long value = is_there ? strtoll(words[index], NULL, 10) : 0;
    /* v1 spells "no limit" as the largest multiple of a page. */
    return value > 0 && value < LLONG_MAX / 2 ? (size_t)value : SIZE_MAX;
}

/* Rounded down: a thread more than the quota pays for gets them all stopped mid-product. */
static void apply_quota(Machine *machine, size_t quota, size_t period) {
    if (quota != SIZE_MAX && period != SIZE_MAX)
        machine->n_cpus = size_min(machine->n_cpus, size_max(quota / period, 1));
}

static void apply_group(Machine *machine, const char *folder) {
    static const char *const MEMORY_FILES[] = {"memory.max", "memory.high",
                                               "memory.limit_in_bytes"};
    for (size_t i = 0; i < COUNT_OF(MEMORY_FILES); i++)
        machine->memory = size_min(machine->memory, read_limit(folder, MEMORY_FILES[i], 0));
    apply_quota(machine, read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
    apply_quota(machine, read_limit(folder, "cpu.cfs_quota_us", 0),
                read_limit(folder, "cpu.cfs_period_us", 0));
}

/*
 * Walks from our group up to the top of its hierarchy. That also covers a container that is told
 * the host's path but has only its own group mounted, at the top.
 */
static void apply_hierarchy(Machine *machine, const char *root, const char *controllers,
                            char *group) {
    for (char *last_part = group; last_part;) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group) <
            (int)sizeof folder)
            apply_group(machine, folder);
        if ((last_part = strrchr(group, '/')))
            *last_part = '\0';
    }
}

Machine machine_read_cgroups(const char *root) {
    Machine machine = {SIZE_MAX, SIZE_MAX};
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return machine;
    /* Lines are "4:memory:/group" or "2:cpu,cpuacct:/group" in v1, and "0::/group" in v2. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest)
            apply_hierarchy(&machine, root, controllers, strsep(&rest, "\n"));
    }
    fclose(file);
    return machine;
}

Machine machine_measure(void) {
    Machine machine = machine_read_cgroups("");
    cpu_set_t allowed;
    long n_cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
    machine.n_cpus = size_min(machine.n_cpus, n_cpus > 0 ? (size_t)n_cpus : 1);
    machine.memory = size_min(
        machine.memory, size_mul((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE)));
    return machine;
}

static void choose(size_t *option, size_t automatic) {
    if (*option == OPTION_AUTO)
        *option = automatic;
}

void sizing_choose_counts(Options *options, const Machine *machine) {
    choose(&options->threads, machine->n_cpus);
    /* Admitted requests take turns on the threads, so a spare permit lets a short one pass. */
    choose(&options->max_concurrent, size_max(8 * options->threads, 16));
    choose(&options->max_queue, 4 * options->max_concurrent);
    /* It takes a connection to be told 429, or to ask for /health. */
    choose(&options->max_connections,
           size_max(2 * (options->max_concurrent + options->max_queue), 1024));
}

size_t sizing_memory_budget(const Options *options, const Machine *machine, size_t n_taken) {
    if (options->memory_budget != OPTION_AUTO)
        return options->memory_budget;
    /* A quarter stays free for what no budget sees: stacks, socket buffers, malloc's gaps. */
    size_t n_free = machine->memory - size_min(n_taken, machine->memory);
    return size_max(n_free / 4 * 3 / MIB, 16) * MIB;
}

size_t sizing_prefix_cache(const Options *options) {
    if (options->prefix_cache != OPTION_AUTO)
        return options->prefix_cache;
    return size_min(options->memory_budget / 4, GIB);
}
