#include "server/admission/heap.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/size.h"

#ifdef __GLIBC__
#else /* other allocators have no such knobs */
#define mallopt(option, value) ((void)(value))
#define malloc_trim(n_kept) ((void)0)
#endif

typedef struct {
    size_t all, private;
} Resident;

static Resident measure(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return (Resident){0};
    char *rest = fgets(line, sizeof line, file) ? line : NULL;
    fclose(file);
    size_t pages[3] = {0}; /* mapped, resident, resident and backed by a file */
    for (size_t i = 0; rest && i < COUNT_OF(pages); i++)
        pages[i] = strtoul(rest, &rest, 10);
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    return (Resident){pages[1] * page_size, (pages[1] - pages[2]) * page_size};
}

void heap_limit_arenas(size_t n_threads) {
    /* Requests allocate seldom and in bulk, so four busy threads can share an arena's lock. */
    mallopt(M_ARENA_MAX, (int)size_div_up(n_threads, 4));
}

Heap heap_settle(void) {
    malloc_trim(0);
    mallopt(M_MMAP_THRESHOLD, (int)(32 * MIB)); /* the most that glibc allows */
    mallopt(M_TRIM_THRESHOLD, (int)(64 * MIB));
    Resident resident = measure();
    /* A larger model needs more working memory, and makes it matter less. */
    return (Heap){.n_settled = resident.private, .n_warm = 12 * MIB + resident.all / 10};
}

void heap_tend(Heap *heap, size_t n_in_use) {
    if (measure().private <= heap->n_settled + heap->n_warm + n_in_use)
        return;
    /* free() shrinks the heap only from its top, where one small block can pin it. */
    malloc_trim(0);
    size_t n_left = measure().private;
    heap->n_settled = n_left - size_min(n_in_use, n_left);
}

size_t heap_resident(void) {
    return measure().all;
}
