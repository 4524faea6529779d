#include "core/io/json_watch.h"

#include <jansson.h>
#include <pthread.h>

static _Thread_local size_t n_failures;
static json_malloc_t usual_allocate;

static void *allocate(size_t size) {
    void *memory = usual_allocate(size);
    n_failures += !memory;
    return memory;
}

static void install(void) {
    json_free_t usual_release;
    json_get_alloc_funcs(&usual_allocate, &usual_release);
    json_set_alloc_funcs(allocate, usual_release);
}

void json_watch_install(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

size_t json_watch_failures(void) {
    json_watch_install();
    return n_failures;
}
