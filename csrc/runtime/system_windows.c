// Windows. It has no fork, and gives Ctrl-C a thread of its own.
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <stdlib.h>
#include <windows.h>

#include "runtime/system.h"

double monotonic_seconds(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return (double)now.QuadPart / (double)frequency.QuadPart;
}

uintptr_t current_thread(void) { return GetCurrentThreadId(); }

void yield_core(void) { SwitchToThread(); }

// This only yields, because the shortest sleep would last a whole tick of 16 ms.
void nap(void) { SwitchToThread(); }

typedef struct {
    void *(*run)(void *);
    void *argument;
} thread_start;

static unsigned __stdcall run_thread(void *given) {
    thread_start start = *(thread_start *)given;
    free(given);
    start.run(start.argument);
    return 0;
}

bool start_thread(void *(*run)(void *), void *argument) {
    thread_start *start = malloc(sizeof *start);
    if (!start) return false;
    *start = (thread_start){run, argument};
    uintptr_t thread = _beginthreadex(NULL, (unsigned)HELPER_STACK_BYTES, run_thread, start,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread) CloseHandle((HANDLE)thread);
    else free(start);
    return thread != 0;
}

void after_fork(void (*forget)(void)) { (void)forget; }

struct doorbell {
    SRWLOCK lock;
    CONDITION_VARIABLE rung;
};

// Zeros are the initial state of both the lock and the condition variable.
doorbell *new_doorbell(void) { return calloc(1, sizeof(doorbell)); }

void lock_doorbell(doorbell *bell) { AcquireSRWLockExclusive(&bell->lock); }
void unlock_doorbell(doorbell *bell) { ReleaseSRWLockExclusive(&bell->lock); }
void await_ring(doorbell *bell) {
    SleepConditionVariableSRW(&bell->rung, &bell->lock, INFINITE, 0);
}
void ring(doorbell *bell) { WakeConditionVariable(&bell->rung); }

void prefer_huge_pages(char *start, size_t bytes) {
    (void)start;
    (void)bytes;
}

bool system_reports_dot_products(void) { return false; }
