// The thread pool. It has one operation, a parallel for.
#pragma once

#include <stdint.h>

#include "runtime/context.h"
#include "runtime/system.h"

#define MAX_THREADS 512

// `worker` is below workers_for(ctx, n_tasks), and no two tasks of one loop hold the same number
// at once: use it to pick scratch memory, never to decide a result.
typedef status (*task_function)(void *job, int64_t task, int worker);

// Runs every task in [0, n_tasks) once, in roughly rising order, and returns when all have ended.
// The caller works too. After a failure or an interrupt the remaining tasks are dropped, and that
// status is returned. A nested loop, or one that finds the pool busy, runs on the caller alone.
// The pool is usable in a forked child.
status parallel_for(const context *ctx, int64_t n_tasks, task_function run, void *job);

// Writes a zero to each page of an output that tasks will fill in scattered order. Otherwise the
// first task would wait for all of the page faults, without checking the stop flag.
status touch_pages(const context *ctx, void *start, int64_t bytes);

static inline int workers_for(const context *ctx, int64_t n_tasks) {
    return n_tasks < 1 ? 1 : n_tasks < ctx->n_threads ? (int)n_tasks : ctx->n_threads;
}

// Returns the total time spent so far in loops on several threads. The rest of a job is serial.
double pooled_seconds(void);

// These get and set threadpoolctl's limit, which is 0 if there is none. That library finds the pool
// by these exported symbols.
EXPORTED int coterie_get_thread_limit(void);
EXPORTED void coterie_set_thread_limit(int limit);
