#include "runtime/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

const char *forced_route(const context *ctx, const char *engine) {
    for (const char *name = ctx->root->forced_routes; name && *name;) {
        const char *route = name + strlen(name) + 1;
        if (strcmp(name, engine) == 0) return route;
        name = route + strlen(route) + 1;
    }
    return NULL;
}

int forced_route_index(const context *ctx, const char *engine, const char *const *names,
                       int count) {
    const char *route = forced_route(ctx, engine);
    for (int i = 0; route && i < count; i++)
        if (strcmp(names[i], route) == 0) return i;
    return -1;
}

void note_route(const context *ctx, const char *engine, const char *format, ...) {
    const context *root = ctx->root;
    if (!root->on_route) return;
    char route[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(route, sizeof route, format, arguments);
    va_end(arguments);
    root->on_route(root->user, engine, route);
}
