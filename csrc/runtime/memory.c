#include "runtime/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/system.h"

struct allocation {
    struct allocation *older;
};

static _Atomic int64_t successes_left = -1, n_live;

void fail_allocation_after(int64_t successes) { successes_left = successes; }

int64_t live_allocations(void) { return n_live; }

// calloc gets large zeroed blocks from the system untouched, so the threads that use them share
// the page faults; that is why blocks are aligned by hand.
static void *allocate(arena *memory, int64_t count, size_t size, int zeroed) {
    size_t bytes;
    if (count < 0 || __builtin_mul_overflow((size_t)count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    if (successes_left >= 0 && atomic_fetch_sub(&successes_left, 1) == 0) return NULL;
    size_t padded = sizeof(struct allocation) + bytes + 2 * CACHE_LINE;
    struct allocation *block = zeroed ? calloc(padded, 1) : malloc(padded);
    if (!block) return NULL;
    block->older = memory->newest;
    memory->newest = block;
    atomic_fetch_add_explicit(&n_live, 1, memory_order_relaxed);
    char *start = (char *)(block + 1);
    start += -(uintptr_t)start % CACHE_LINE;
    prefer_huge_pages(start, bytes);
    return start;
}

void *arena_allocate(arena *memory, int64_t count, size_t size) {
    return allocate(memory, count, size, 0);
}

void *arena_allocate_zeros(arena *memory, int64_t count, size_t size) {
    return allocate(memory, count, size, 1);
}

void arena_release(arena *memory) {
    while (memory->newest) {
        struct allocation *block = memory->newest;
        memory->newest = block->older;
        free(block);
        atomic_fetch_sub_explicit(&n_live, 1, memory_order_relaxed);
    }
}

void arena_adopt(arena *memory, arena *other) {
    while (other->newest) {
        struct allocation *block = other->newest;
        other->newest = block->older;
        block->older = memory->newest;
        memory->newest = block;
    }
}
