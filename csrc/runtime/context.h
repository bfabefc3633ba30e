// A context carries a call's thread count, stop flag and progress down to every kernel.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/status.h"

// A sequential loop handles this many values between two checks of the stop flag.
#define VALUES_PER_CHECKPOINT (1 << 18)

// This callback runs on the calling thread every few tens of milliseconds. A nonzero result stops
// the call.
typedef int (*poll_function)(void *user, double progress);

typedef struct context {
    int n_threads;
    // The root is the call's original context. Only its copy of the fields below is used.
    struct context *root;
    poll_function poll;
    void *user;
    uintptr_t caller;
    double next_poll;
    _Atomic double progress;
    atomic_bool stopped;
} context;

// `poll` may be NULL.
void context_init(context *ctx, int n_threads, poll_function poll, void *user);

// Returns a context for solving a whole problem inside one task. It has one thread and the same
// stop flag, and its progress is not reported.
static inline context serial_context(const context *ctx) {
    return (context){.n_threads = 1, .root = ctx->root};
}

// Returns INTERRUPTED once the call should stop. Any thread may call it, at the cost of reading the
// clock. The pool calls it between tasks, and so must any loop that can run for over 20 ms without
// the pool.
status checkpoint(const context *ctx);

// Adds `work`, a number of values handled, to `unchecked`, and calls `checkpoint` when enough has
// built up. It suits loops whose steps vary in cost.
static inline status check_after(const context *ctx, int64_t work, int64_t *unchecked) {
    if ((*unchecked += work) < VALUES_PER_CHECKPOINT) return OK;
    *unchecked = 0;
    return checkpoint(ctx);
}

// Records that this fraction of the call's work is done.
static inline void report_progress(context *ctx, double fraction) {
    atomic_store_explicit(&ctx->progress, fraction, memory_order_relaxed);
}
