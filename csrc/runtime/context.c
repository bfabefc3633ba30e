#include "runtime/context.h"

#include <time.h>

// A poll takes the GIL, which can mean waiting 5 ms for another Python thread.
#define POLL_SECONDS 0.05

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void context_init(context *ctx, int n_threads, poll_function poll, void *user) {
    *ctx = (context){
        .n_threads = n_threads,
        .root = ctx,
        .poll = poll,
        .user = user,
        .caller = pthread_self(),
        .next_poll = monotonic_seconds() + POLL_SECONDS,
    };
}

status checkpoint(const context *ctx) {
    context *root = ctx->root;
    if (atomic_load_explicit(&root->stopped, memory_order_relaxed)) return INTERRUPTED;
    if (!root->poll || !pthread_equal(root->caller, pthread_self())) return OK;
    if (monotonic_seconds() < root->next_poll) return OK;
    if (root->poll(root->user, root->progress)) {
        root->stopped = true;
        return INTERRUPTED;
    }
    root->next_poll = monotonic_seconds() + POLL_SECONDS;
    return OK;
}
