#include "runtime/context.h"

#include "runtime/system.h"

// A poll takes the GIL, which can mean waiting 5 ms for another Python thread.
#define POLL_SECONDS 0.05

void context_init(context *ctx, int n_threads, poll_function poll, void *user) {
    *ctx = (context){
        .n_threads = n_threads,
        .root = ctx,
        .poll = poll,
        .user = user,
        .caller = current_thread(),
        .next_poll = monotonic_seconds() + POLL_SECONDS,
    };
}

status checkpoint(const context *ctx) {
    context *root = ctx->root;
    if (atomic_load_explicit(&root->stopped, memory_order_relaxed)) return INTERRUPTED;
    if (!root->poll || root->caller != current_thread()) return OK;
    if (monotonic_seconds() < root->next_poll) return OK;
    if (root->poll(root->user, root->progress)) {
        root->stopped = true;
        return INTERRUPTED;
    }
    root->next_poll = monotonic_seconds() + POLL_SECONDS;
    return OK;
}
