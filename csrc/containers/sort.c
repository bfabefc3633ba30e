// Quicksort and quickselect. Pivots are drawn at random, so no input order is consistently slow.
#include "containers/sort.h"

#include "runtime/random.h"

#define INSERTION_LENGTH 16
// Ranges longer than this are split on the pool. A shorter one would not repay waking a thread.
#define TASK_LENGTH 4096
#define MOST_RANGES 256

typedef struct {
    double *keys;
    int32_t *items;
    int64_t count;
} range;

INLINE bool in_order(range r, int64_t a, int64_t b) {
    return comes_before(r.keys[a], r.items[a], r.keys[b], r.items[b]);
}

INLINE void exchange(range r, int64_t a, int64_t b) {
    double key = r.keys[a];
    int32_t item = r.items[a];
    r.keys[a] = r.keys[b];
    r.items[a] = r.items[b];
    r.keys[b] = key;
    r.items[b] = item;
}

// Leaves in `r` what precedes the pivot, and returns what follows it.
static range split(range *r) {
    range all = *r;
    generator rng = {(uint64_t)all.count};
    int64_t a = random_below(&rng, all.count), b = random_below(&rng, all.count);
    int64_t c = random_below(&rng, all.count), last = all.count - 1, n_before = 0;
    bool ab = in_order(all, a, b);
    exchange(all, ab == in_order(all, b, c) ? b : ab == in_order(all, a, c) ? c : a, last);
    double key = all.keys[last];
    int32_t item = all.items[last];
    for (int64_t i = 0; i < last; i++) {
        // The loop has no branch, because a branch would be unpredictable.
        bool before = comes_before(all.keys[i], all.items[i], key, item);
        exchange(all, i, n_before);
        n_before += before;
    }
    exchange(all, n_before, last);
    r->count = n_before;
    return (range){all.keys + n_before + 1, all.items + n_before + 1, last - n_before};
}

static status sort_range(const context *ctx, range r) {
    while (r.count > INSERTION_LENGTH) {
        if (r.count > TASK_LENGTH) TRY(checkpoint(ctx));
        range after = split(&r);
        TRY(sort_range(ctx, after.count < r.count ? after : r));
        if (after.count >= r.count) r = after;
    }
    for (int64_t i = 1; i < r.count; i++)
        for (int64_t at = i; at > 0 && in_order(r, at, at - 1); at--) exchange(r, at, at - 1);
    return OK;
}

typedef struct {
    const context *ctx;
    range ranges[MOST_RANGES];
    int64_t count;
} sort_job;

static status split_task(void *argument, int64_t task, int worker) {
    (void)worker;
    sort_job *job = argument;
    range *r = &job->ranges[task];
    job->ranges[job->count + task] = r->count > TASK_LENGTH ? split(r) : (range){NULL, NULL, 0};
    return OK;
}

static status sort_task(void *argument, int64_t task, int worker) {
    (void)worker;
    sort_job *job = argument;
    return sort_range(job->ctx, job->ranges[task]);
}

status sort_by_key(const context *ctx, double *keys, int32_t *items, int64_t count) {
    range all = {keys, items, count};
    if (count <= TASK_LENGTH) return sort_range(ctx, all);
    sort_job job = {ctx, {all}, 1};
    for (; job.count < min_int(MOST_RANGES, 8 * ctx->n_threads); job.count *= 2)
        TRY(parallel_for(ctx, job.count, split_task, &job));
    return parallel_for(ctx, job.count, sort_task, &job);
}

void group_by_label(const int32_t *labels, int64_t count, int64_t n_labels, int32_t *order,
                    int64_t *starts) {
    for (int64_t label = 0; label <= n_labels; label++) starts[label] = 0;
    for (int64_t i = 0; i < count; i++) starts[labels[i]]++;
    // Each group is filled backwards from its end, so its entry in `starts` finishes at its start.
    for (int64_t label = 0; label < n_labels; label++) starts[label + 1] += starts[label];
    for (int64_t i = count - 1; i >= 0; i--) order[--starts[labels[i]]] = (int32_t)i;
}

// Moves the values below the pivot, or at most the pivot, to the front, and counts them.
INLINE int64_t gather_low(double *values, int64_t count, double pivot, bool or_equal) {
    int64_t n_low = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        values[i] = values[n_low];
        values[n_low] = value;
        n_low += or_equal ? value <= pivot : value < pivot;
    }
    return n_low;
}

double select_rank(double *values, int64_t count, int64_t rank) {
    generator rng = {(uint64_t)count};
    for (;;) {
        double pivot = values[random_below(&rng, count)];
        int64_t n_low = gather_low(values, count, pivot, false);
        if (rank < n_low) {
            count = n_low;
            continue;
        }
        n_low += gather_low(values + n_low, count - n_low, pivot, true);
        if (rank < n_low) return pivot;
        values += n_low;
        count -= n_low;
        rank -= n_low;
    }
}
