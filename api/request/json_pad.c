#include "api/request/json_pad.h"

#include <jansson.h>
#include <pthread.h>

#include "core/base/sanitizer.h"
#include "core/base/size.h"
#include "core/io/json_watch.h"

static _Thread_local JsonPad *current;

/* What jansson used before: malloc and free. */
static json_malloc_t usual_allocate;
static json_free_t usual_release;

/* The budget is shared among threads, so it is drawn on in instalments. */
static bool charge(JsonPad *pad, size_t size) {
    enum { INSTALMENT = 16 * 1024, MALLOC_STEP = 16 };
    size_t cost =
        size_max(size_round_up(size_add(size, sizeof(size_t)), MALLOC_STEP), 2 * MALLOC_STEP);
    if (cost > pad->n_unspent) {
        size_t n_more = size_max(cost, INSTALMENT);
        if (!budget_take(&pad->run->budget, n_more, &pad->run->error))
            return false;
        pad->n_charged += n_more;
        pad->n_unspent += n_more;
    }
    pad->n_unspent -= cost;
    return true;
}

static void *allocate(size_t size) {
    JsonPad *pad = current;
    /* The sanitizer can find a leaked or stale value only if it came from malloc. */
    if (IS_SANITIZED || !pad || size >= sizeof pad->bytes - pad->used)
        return !pad || !pad->run || charge(pad, size) ? usual_allocate(size) : NULL;
    void *memory = pad->bytes + pad->used;
    pad->used += size_round_up(size, alignof(max_align_t));
    return memory;
}

static void release(void *memory) {
    const JsonPad *pad = current;
    if (!pad || (uintptr_t)memory - (uintptr_t)pad->bytes >= sizeof pad->bytes)
        usual_release(memory);
}

static void install(void) {
    json_watch_install(); /* beneath the pad, which never fails */
    json_get_alloc_funcs(&usual_allocate, &usual_release);
    json_set_alloc_funcs(allocate, release);
}

void json_pad_install(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

JsonPad *json_pad_use(JsonPad *pad) {
    JsonPad *before = current;
    current = pad;
    return before;
}
