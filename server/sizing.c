#include "server/sizing.h"

static void choose(size_t *option, size_t automatic) {
    if (*option == OPTION_AUTO)
        *option = automatic;
}

void sizing_choose_counts(Options *options, const Machine *machine) {
    choose(&options->threads, machine->n_cpus);
    /* Admitted requests take turns on the threads, so a spare place lets a short one pass. */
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
