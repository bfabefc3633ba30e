// The only allocator. Memory belongs to an arena, and an arena to a scope, so an early return
// cannot leak:
//
//     SCOPED_ARENA(memory);
//     double *sums;
//     ALLOCATE(&memory, sums, k * d);     returns NO_MEMORY from the function on failure
//
// An arena is not thread-safe: a task that allocates opens one of its own.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/status.h"

#define CACHE_LINE 64

typedef struct {
    struct allocation *newest;
} arena;

// Returns NULL on failure. The block is aligned to a cache line and followed by one spare line, so
// that a whole vector may be read or written at any element.
void *arena_allocate(arena *memory, int64_t count, size_t size);
void *arena_allocate_zeros(arena *memory, int64_t count, size_t size);
void arena_release(arena *memory);
// Moves all of `other`'s memory into `memory`.
void arena_adopt(arena *memory, arena *other);

#define SCOPED_ARENA(name) __attribute__((cleanup(arena_release))) arena name = {NULL}

#define ALLOCATE_WITH(allocator, memory, pointer, count)                                           \
    do {                                                                                           \
        if (!((pointer) = allocator(memory, count, sizeof *(pointer)))) return NO_MEMORY;          \
    } while (0)
#define ALLOCATE(memory, pointer, count) ALLOCATE_WITH(arena_allocate, memory, pointer, count)
#define ALLOCATE_ZEROS(memory, pointer, count)                                                     \
    ALLOCATE_WITH(arena_allocate_zeros, memory, pointer, count)

// Tests use this to make one allocation fail, after `successes` more have succeeded. A negative
// count turns it off.
void fail_allocation_after(int64_t successes);
int64_t live_allocations(void);
