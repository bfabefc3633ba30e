// A context carries a call's thread count, stop flag, progress and routes down to every kernel.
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

// This callback learns which route an engine took. Any thread may call it.
typedef void (*route_listener)(void *user, const char *engine, const char *route);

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
    // Both are NULL unless a test, a benchmark or `verbose=2` watches the call. `forced_routes`
    // holds an engine's name and then its route's, for each engine, and ends with an empty string.
    const char *forced_routes;
    route_listener on_route;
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

// An engine has several routes to the same answer, and one function that chooses between them. That
// function asks for `forced_route` first, and the engine calls `note_route` with the one that runs.

// Returns the name of the route that the caller forces on this engine, or NULL.
const char *forced_route(const context *ctx, const char *engine);

// Returns the index of the forced route among `names`, or -1 if it is none of them.
int forced_route_index(const context *ctx, const char *engine, const char *const *names, int count);

// Reports a route's name, which is formatted as by `printf`. It is free unless someone watches.
__attribute__((format(printf, 3, 4))) void note_route(const context *ctx, const char *engine,
                                                      const char *format, ...);
