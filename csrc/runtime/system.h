// All that the runtime asks of the operating system. Each system has a file that provides it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

// As large as a Linux thread's. Other systems give a thread as little as half a megabyte.
#define HELPER_STACK_BYTES ((size_t)8 << 20)

double monotonic_seconds(void);

// Different for any two threads that run at once.
uintptr_t current_thread(void);

// Both give the core away: the first only to a thread that is waiting for it.
void yield_core(void);
void nap(void);

// The thread runs for ever, and gets no signals: those are the host program's business.
bool start_thread(void *(*run)(void *), void *argument);

// Has `forget` called in the child of a fork, where there is such a thing.
void after_fork(void (*forget)(void));

// A lock, and a way to sleep until another thread rings. NULL if there is no memory for it.
typedef struct doorbell doorbell;
doorbell *new_doorbell(void);
void lock_doorbell(doorbell *bell);
void unlock_doorbell(doorbell *bell);
// With the lock held. It may return without a ring.
void await_ring(doorbell *bell);
void ring(doorbell *bell);

// Only advice.
void prefer_huge_pages(char *start, size_t bytes);

// Arm's 8-bit dot products, and the atomics of Armv8.1 that a build for them may use too.
bool system_reports_dot_products(void);
