// The runtime's whole interface to the operating system. Each system has a file that implements it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

// Helpers get Linux's default stack size. Other systems give a thread as little as half a megabyte.
#define HELPER_STACK_BYTES ((size_t)8 << 20)

double monotonic_seconds(void);

// Returns an identifier that differs for any two threads that run at once.
uintptr_t current_thread(void);

// Both functions give up the core. `yield_core` does so only if another thread is waiting for it.
void yield_core(void);
void nap(void);

// The thread runs for ever. It blocks all signals, which are left to the host program.
bool start_thread(void *(*run)(void *), void *argument);

// Registers `forget` to be called in the child after a fork, on systems that have fork.
void after_fork(void (*forget)(void));

// A doorbell is a mutex with a condition variable. `new_doorbell` returns NULL if memory runs out.
typedef struct doorbell doorbell;
doorbell *new_doorbell(void);
void lock_doorbell(doorbell *bell);
void unlock_doorbell(doorbell *bell);
// The caller must hold the lock. `await_ring` may wake spuriously.
void await_ring(doorbell *bell);
void ring(doorbell *bell);

// This is a hint, which the system may ignore.
void prefer_huge_pages(char *start, size_t bytes);

// Returns whether the CPU has Arm's 8-bit dot products, and the Armv8.1 atomics that a build for
// them may also use.
bool system_reports_dot_products(void);
