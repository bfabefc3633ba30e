// What one call from outside carries down to every kernel: its threads, and a way to be stopped.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/status.h"

// Values that a sequential loop handles between two looks at the stop flag.
#define VALUES_PER_CHECKPOINT (1 << 18)

// Runs on the calling thread every few tens of milliseconds. Nonzero stops the call.
typedef int (*poll_function)(void *user, double progress);

typedef struct context {
    int n_threads;
    struct context *root; // The call's own context, which holds all the fields below.
    poll_function poll;
    void *user;
    uintptr_t caller;
    double next_poll;
    _Atomic double progress;
    atomic_bool stopped;
} context;

// `poll` may be NULL.
void context_init(context *ctx, int n_threads, poll_function poll, void *user);

// For a whole problem solved inside one task: one thread, the same stop flag, no progress reports.
static inline context serial_context(const context *ctx) {
    return (context){.n_threads = 1, .root = ctx->root};
}

// INTERRUPTED once the call should stop. Any thread may ask, at the cost of reading the clock.
// The pool asks between tasks; a loop that can run for over 20 ms without the pool must ask too.
status checkpoint(const context *ctx);

// For loops whose steps vary in cost: counts `work`, in values handled, and asks now and then.
static inline status check_after(const context *ctx, int64_t work, int64_t *unchecked) {
    if ((*unchecked += work) < VALUES_PER_CHECKPOINT) return OK;
    *unchecked = 0;
    return checkpoint(ctx);
}

// `fraction` of the call's work is done.
static inline void report_progress(context *ctx, double fraction) {
    atomic_store_explicit(&ctx->progress, fraction, memory_order_relaxed);
}
