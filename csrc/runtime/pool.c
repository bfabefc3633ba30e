// The caller offers a loop to its helpers, starts on it at once, and withdraws the offers that
// were not taken up, so a short loop never waits for a thread to wake.
#include "runtime/pool.h"

#include "runtime/memory.h"

// An idle helper spins for this long before it sleeps. That bridges the serial steps between two
// loops, but goes unnoticed after the last.
#define SPIN_SECONDS 100e-6

enum { IDLE, OFFERED, RUNNING };

typedef struct {
    _Alignas(CACHE_LINE) atomic_int state;
    atomic_bool asleep;
    doorbell *bell;
    // Worker w of m owns tasks w, w + m, ...: repeated loops then find their rows in its cache.
    _Alignas(CACHE_LINE) _Atomic int64_t n_claimed;
} worker_slot;

static struct {
    atomic_bool busy;
    int n_started; // This counts helpers. Slot 0 belongs to the caller.
    const context *ctx;
    task_function run;
    void *job;
    int64_t n_tasks;
    int n_workers;
    atomic_int failure;
    _Atomic double seconds;
    worker_slot slots[MAX_THREADS];
} pool;

static atomic_int thread_limit;

int coterie_get_thread_limit(void) { return thread_limit; }

void coterie_set_thread_limit(int limit) { thread_limit = limit; }

double pooled_seconds(void) { return pool.seconds; }

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Runs the worker's own tasks, and then steals those that the others have not started.
static void take_tasks(int worker) {
    for (int turn = 0; turn < pool.n_workers; turn++) {
        int owner = (worker + turn) % pool.n_workers;
        while (pool.failure == OK) {
            int64_t task = owner + pool.n_workers * pool.slots[owner].n_claimed++;
            if (task >= pool.n_tasks) break;
            status result = checkpoint(pool.ctx);
            if (result == OK) result = pool.run(pool.job, task, worker);
            if (result != OK) pool.failure = result;
        }
    }
}

static void await_offer(worker_slot *slot) {
    double deadline = monotonic_seconds() + SPIN_SECONDS;
    while (slot->state != OFFERED) {
        relax();
        if (monotonic_seconds() < deadline) continue;
        lock_doorbell(slot->bell);
        slot->asleep = true;
        if (slot->state != OFFERED) await_ring(slot->bell);
        slot->asleep = false;
        unlock_doorbell(slot->bell);
        // Spin again: even if the offer was withdrawn, another is probably close behind.
        deadline = monotonic_seconds() + SPIN_SECONDS;
    }
}

static void *helper_main(void *argument) {
    worker_slot *slot = argument;
    for (;;) {
        await_offer(slot);
        if (!atomic_compare_exchange_strong(&slot->state, &(int){OFFERED}, RUNNING)) continue;
        take_tasks((int)(slot - pool.slots));
        slot->state = IDLE;
    }
    return NULL;
}

// Only the forking thread survives in a child. A doorbell may have been left locked, so it is
// dropped too.
static void forget_helpers(void) {
    for (int worker = 1; worker <= pool.n_started; worker++) pool.slots[worker].bell = NULL;
    pool.n_started = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_for_forks(void) { after_fork(forget_helpers); }

// Returns how many of the wanted helpers exist: the system may refuse to start more.
static int start_helpers(int wanted) {
    if (pool.n_started >= wanted) return wanted;
    while (pool.n_started < wanted) {
        worker_slot *slot = &pool.slots[pool.n_started + 1];
        slot->state = IDLE;
        slot->asleep = false;
        if (!slot->bell) slot->bell = new_doorbell();
        if (!slot->bell || !start_thread(helper_main, slot)) break;
        pool.n_started++;
    }
    return pool.n_started;
}

static void offer(worker_slot *slot) {
    slot->state = OFFERED;
    if (!slot->asleep) return;
    lock_doorbell(slot->bell);
    ring(slot->bell);
    unlock_doorbell(slot->bell);
}

static void withdraw_or_join(worker_slot *slot) {
    if (atomic_compare_exchange_strong(&slot->state, &(int){OFFERED}, IDLE)) return;
    double deadline = monotonic_seconds() + 10 * SPIN_SECONDS;
    while (slot->state != IDLE) {
        relax();
        if (monotonic_seconds() < deadline) continue;
        if (checkpoint(pool.ctx) != OK) pool.failure = INTERRUPTED;
        nap();
    }
}

status parallel_for(const context *ctx, int64_t n_tasks, task_function run, void *job) {
    int n_workers = workers_for(ctx, n_tasks);
    if (n_workers == 1 || atomic_exchange(&pool.busy, true)) {
        for (int64_t task = 0; task < n_tasks; task++) {
            TRY(checkpoint(ctx));
            TRY(run(job, task, 0));
        }
        return OK;
    }
    double start = monotonic_seconds();
    n_workers = 1 + start_helpers((n_workers < MAX_THREADS ? n_workers : MAX_THREADS) - 1);
    pool.ctx = ctx;
    pool.run = run;
    pool.job = job;
    pool.n_tasks = n_tasks;
    pool.n_workers = n_workers;
    pool.failure = OK;
    for (int worker = 0; worker < n_workers; worker++) pool.slots[worker].n_claimed = 0;
    for (int worker = 1; worker < n_workers; worker++) offer(&pool.slots[worker]);
    take_tasks(0);
    for (int worker = 1; worker < n_workers; worker++) withdraw_or_join(&pool.slots[worker]);
    status result = pool.failure;
    pool.seconds = pool.seconds + (monotonic_seconds() - start);
    pool.busy = false;
    return result;
}

#define PAGE_BYTES 4096
#define TOUCHED_PER_TASK (4 << 20)

static status touch_part(void *start, int64_t task, int worker) {
    (void)worker;
    for (int64_t at = 0; at < TOUCHED_PER_TASK; at += PAGE_BYTES)
        ((char *)start)[task * TOUCHED_PER_TASK + at] = 0;
    return OK;
}

status touch_pages(const context *ctx, void *start, int64_t bytes) {
    return parallel_for(ctx, bytes / TOUCHED_PER_TASK, touch_part, start);
}
