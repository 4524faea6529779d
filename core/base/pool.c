/*
 * A forward pass calls pool_for hundreds of times, for some tens of microseconds each, so the
 * hand-off takes no lock. The caller owns a Job from setting `is_taken` to clearing it:
 *
 *   caller                                  worker
 *   1. writes task, context and n_tasks     a. n_visitors++
 *   2. is_open = true                       b. reads is_open, and goes to d if it is false
 *   3. takes tasks by next++                c. takes tasks by next++
 *   4. is_open = false                      d. n_visitors--
 *   5. waits until n_visitors == 0
 *
 * Why it is safe. Every atomic here is sequentially consistent. A worker that reads true at b does
 * so after some caller's 2, so it sees the fields of 1, and before that caller's 4. Its a came
 * earlier still, so that caller's 5 sees it, and waits for d. Hence the fields and the context
 * outlive every use, the tasks' writes are visible when pool_for returns, and a worker that closes
 * a job early cannot close a later one. A late worker reads false and touches nothing else, or
 * joins whichever job has the slot by then: slots belong to the pool, never to a stack.
 *
 * Why it ends. `next` gives each task to one thread, and the caller takes tasks until none is left,
 * so no job needs a worker. A worker that goes to sleep raises `n_asleep` and then looks for jobs,
 * and a caller opens its job and then reads `n_asleep`, so at least one sees the other. The lock is
 * held from that look to the wait, so the broadcast cannot fall between them.
 */
#include "core/base/pool.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"

/* Waking a thread costs as much as a small product, so a worker waits this long for the next. */
#define SPIN_SECONDS 200e-6

/* One call of pool_for. */
typedef struct {
    atomic_bool is_taken, is_open;
    atomic_size_t n_visitors; /* workers that may be reading the fields below */
    atomic_size_t next;
    size_t n_tasks;
    PoolTask *task;
    void *context;
} Job;

typedef struct Waiter {
    struct Waiter *next;
    pthread_cond_t called;
    bool has_seat;
} Waiter;

typedef struct {
    Pool *pool;
    size_t index; /* from 1; a caller is 0 */
    pthread_t thread;
} Worker;

struct Pool {
    size_t width, n_started;
    Job *jobs;            /* (width) */
    Worker *workers;      /* (n_started) */
    pthread_mutex_t lock; /* guards sleeping, the queue, and changes of n_seated */
    pthread_cond_t work_posted;
    atomic_size_t n_asleep, n_seated;
    atomic_bool is_stopping;
    Waiter *first_waiter, **last_link;
};

/* Called in a waiting loop. Now and then it lets a thread that shares our core run. */
static void relax(unsigned turn) {
    if (turn % 64 == 63)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

/* Each seat that is taken beyond the first sends one worker to rest. */
static bool may_work(const Pool *pool, size_t worker) {
    return worker == 0 || worker >= pool->n_seated;
}

static void work_on(const Pool *pool, Job *job, size_t worker) {
    size_t task;
    while (may_work(pool, worker) && (task = job->next++) < job->n_tasks)
        job->task(job->context, task, worker);
}

static Job *find_job(Pool *pool, size_t worker) {
    for (size_t i = 0; may_work(pool, worker) && i < pool->width; i++) {
        Job *job = &pool->jobs[(worker + i) % pool->width];
        if (job->is_open)
            return job;
    }
    return NULL;
}

static Job *await_job(Pool *pool, size_t worker) {
    Job *job = NULL;
    double give_up = clock_now() + SPIN_SECONDS;
    for (unsigned turn = 0; may_work(pool, worker) && clock_now() < give_up; turn++) {
        if ((job = find_job(pool, worker)))
            return job;
        relax(turn);
    }
    pthread_mutex_lock(&pool->lock);
    pool->n_asleep++;
    while (!pool->is_stopping && !(job = find_job(pool, worker)))
        pthread_cond_wait(&pool->work_posted, &pool->lock);
    pool->n_asleep--;
    pthread_mutex_unlock(&pool->lock);
    return job;
}

static void *serve(void *argument) {
    const Worker *worker = argument;
    for (Job *job; (job = await_job(worker->pool, worker->index));) {
        job->n_visitors++;
        if (job->is_open) {
            work_on(worker->pool, job, worker->index);
            if (job->next >= job->n_tasks)
                job->is_open = false;
        }
        job->n_visitors--;
    }
    return NULL;
}

Pool *pool_create(size_t width, Error *error) {
    assert(width > 0);
    Pool *pool = calloc(1, sizeof *pool);
    if (!pool) {
        error_no_memory(error);
        return NULL;
    }
    pool->width = width;
    pool->last_link = &pool->first_waiter;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_posted, NULL);
    pool->jobs = calloc(width, sizeof *pool->jobs);
    pool->workers = calloc(width, sizeof *pool->workers);
    bool ok = (pool->jobs && pool->workers) || error_no_memory(error);
    while (ok && pool->n_started + 1 < width) {
        Worker *worker = &pool->workers[pool->n_started];
        *worker = (Worker){.pool = pool, .index = pool->n_started + 1};
        int failure = pthread_create(&worker->thread, NULL, serve, worker);
        if (failure)
            ok = error_set(error, ERROR_UNAVAILABLE, "no_threads", NULL,
                           "Could not start %zu threads (%s). Lower --threads.", width,
                           strerror(failure));
        else
            pool->n_started++;
    }
    if (ok)
        return pool;
    pool_free(pool);
    return NULL;
}

static void wake_workers(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->work_posted);
    pthread_mutex_unlock(&pool->lock);
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    pool->is_stopping = true;
    wake_workers(pool);
    for (size_t i = 0; i < pool->n_started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->work_posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool->jobs);
    free(pool->workers);
    free(pool);
}

size_t pool_width(const Pool *pool) {
    return pool ? pool->width : 1;
}

/* A free job slot, or NULL if no worker could help anyway. */
static Job *claim_job(Pool *pool) {
    if (pool_width(pool) == 1 || pool->n_seated >= pool->width)
        return NULL;
    for (size_t i = 0; i < pool->width; i++)
        if (!atomic_exchange(&pool->jobs[i].is_taken, true))
            return &pool->jobs[i];
    return NULL;
}

void pool_for(Pool *pool, size_t n_tasks, PoolTask *task, void *context) {
    Job *job = n_tasks > 1 ? claim_job(pool) : NULL;
    if (!job) {
        for (size_t i = 0; i < n_tasks; i++)
            task(context, i, 0);
        return;
    }
    job->task = task;
    job->context = context;
    job->n_tasks = n_tasks;
    job->next = 0;
    job->is_open = true;
    if (pool->n_asleep > 0)
        wake_workers(pool);
    work_on(pool, job, 0);
    job->is_open = false;
    for (unsigned turn = 0; job->n_visitors > 0; turn++)
        relax(turn);
    job->is_taken = false;
}

void pool_take_seat(Pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    if (pool->n_seated < pool->width) {
        pool->n_seated++;
    } else {
        Waiter self = {0};
        pthread_cond_init(&self.called, NULL);
        *pool->last_link = &self;
        pool->last_link = &self.next;
        while (!self.has_seat)
            pthread_cond_wait(&self.called, &pool->lock);
        pthread_cond_destroy(&self.called);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_leave_seat(Pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    assert(pool->n_seated > 0);
    Waiter *heir = pool->first_waiter;
    if (heir) {
        if (!(pool->first_waiter = heir->next))
            pool->last_link = &pool->first_waiter;
        heir->has_seat = true;
        pthread_cond_signal(&heir->called);
    } else {
        pool->n_seated--;
    }
    pthread_mutex_unlock(&pool->lock);
}
