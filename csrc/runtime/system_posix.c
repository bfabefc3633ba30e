// Linux and macOS.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include "runtime/system.h"

#define NAP_NANOSECONDS 50000
// From this size on, page faults cost more than the memory that huge pages may waste.
#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define HUGE_PAGES_FROM (2 * HUGE_PAGE_BYTES)

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

uintptr_t current_thread(void) { return (uintptr_t)pthread_self(); }

void yield_core(void) { sched_yield(); }

void nap(void) { nanosleep(&(struct timespec){0, NAP_NANOSECONDS}, NULL); }

bool start_thread(void *(*run)(void *), void *argument) {
    sigset_t all, callers;
    pthread_attr_t settings;
    pthread_t thread;
    if (pthread_attr_init(&settings)) return false;
    pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&settings, HELPER_STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    bool has_started = pthread_create(&thread, &settings, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&settings);
    return has_started;
}

void after_fork(void (*forget)(void)) { pthread_atfork(NULL, NULL, forget); }

struct doorbell {
    pthread_mutex_t lock;
    pthread_cond_t rung;
};

doorbell *new_doorbell(void) {
    doorbell *bell = malloc(sizeof *bell);
    if (bell) *bell = (doorbell){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return bell;
}

void lock_doorbell(doorbell *bell) { pthread_mutex_lock(&bell->lock); }
void unlock_doorbell(doorbell *bell) { pthread_mutex_unlock(&bell->lock); }
void await_ring(doorbell *bell) { pthread_cond_wait(&bell->rung, &bell->lock); }
void ring(doorbell *bell) { pthread_cond_signal(&bell->rung); }

void prefer_huge_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    if (bytes >= HUGE_PAGES_FROM)
        madvise(start + skipped, (bytes - skipped) & -HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#else
    (void)start;
    (void)bytes;
#endif
}

bool system_reports_dot_products(void) {
#if defined(__aarch64__) && defined(__APPLE__)
    int has_them = 0;
    size_t size = sizeof has_them;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has_them, &size, NULL, 0) == 0 && has_them;
#elif defined(__aarch64__) && defined(__linux__)
    unsigned long wanted = HWCAP_ASIMDDP | HWCAP_ATOMICS | HWCAP_ASIMDRDM | HWCAP_CRC32;
    return (getauxval(AT_HWCAP) & wanted) == wanted;
#else
    return false;
#endif
}
