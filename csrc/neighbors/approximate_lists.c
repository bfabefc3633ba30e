// The lists of the approximate search. Only the pairs that end up in them are measured exactly.
#include "runtime/system.h"

#include "containers/sort.h"
#include "neighbors/approximate.h"

#define POINTS_PER_TASK 256

typedef struct {
    const shared_lists *lists;
    int64_t n_points;
} clearing;

static status clear_lists(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const clearing *job = argument;
    selection some = block_of(job->n_points, POINTS_PER_TASK, task);
    for (int64_t point = some.first; point < some.first + some.count; point++) {
        ranking list = list_of(job->lists, point);
        clear_ranked(list.keys, list.items, job->lists->stride);
        atomic_store_explicit(&job->lists->radii[point], FLT_MAX, memory_order_relaxed);
    }
    return OK;
}

status open_lists(const context *ctx, arena *memory, int64_t n_points, int64_t length,
                  shared_lists *lists) {
    *lists = (shared_lists){length, round_up(length, LANES)};
    ALLOCATE(memory, lists->entries, 2 * n_points * lists->stride);
    ALLOCATE(memory, lists->radii, n_points);
    ALLOCATE_ZEROS(memory, lists->locks, n_points);
    return parallel_for(ctx, ceil_div(n_points, POINTS_PER_TASK), clear_lists,
                        &(clearing){lists, n_points});
}

INLINE ranking lock_list(const shared_lists *lists, int64_t point) {
    while (atomic_exchange_explicit(&lists->locks[point], true, memory_order_acquire)) yield_core();
    return list_of(lists, point);
}

// Returns the list's new radius. It is finite, so that it rules out the padding of estimates.
INLINE float unlock_list(const shared_lists *lists, int64_t point) {
    float last = list_of(lists, point).keys[lists->length - 1];
    float radius = last < FLT_MAX ? last : FLT_MAX;
    atomic_store_explicit(&lists->radii[point], radius, memory_order_relaxed);
    atomic_store_explicit(&lists->locks[point], false, memory_order_release);
    return radius;
}

INLINE void prefetch_list(const shared_lists *lists, int64_t point) {
    prefetch_bytes(list_of(lists, point).keys, 8 * lists->stride);
    __builtin_prefetch(&lists->locks[point], 1);
    __builtin_prefetch(&lists->radii[point], 1);
}

void offer_entry(const shared_lists *lists, int32_t point, int32_t other, float key) {
    if (key > radius_of(lists, point)) return;
    ranking list = lock_list(lists, point);
    if (!is_ranked(list, other)) insert_ranked(list, key, other);
    unlock_list(lists, point);
}

static void offer_hosts(const shared_lists *lists, int32_t visitor, selection hosts,
                        const float *estimates) {
    int32_t near[BLOCK_POINTS + 16];
    float limit = radius_of(lists, visitor);
    // The visitor may be one of the hosts.
    if (limit == FLT_MAX) limit = rough_quantile(estimates, hosts.count, lists->length + 1);
    int64_t count = list_at_most(estimates, hosts.count, limit, near);
    if (count == 0) return;
    ranking list = lock_list(lists, visitor);
    // Most hosts of a join are listed already. They are dropped first, without a branch.
    int64_t n_new = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t host = hosts.index[near[i]];
        near[n_new] = near[i];
        n_new += (host != visitor) & !is_ranked(list, host);
    }
    for (int64_t i = 0; i < n_new; i++)
        insert_ranked(list, estimates[near[i]], hosts.index[near[i]]);
    unlock_list(lists, visitor);
}

// `radii` is the caller's copy of the hosts' radii.
static void offer_visitor(const shared_lists *lists, int32_t visitor, selection hosts,
                          const float *estimates, float *radii) {
    int32_t near[BLOCK_POINTS + 16], *end = near;
    for (int64_t at = 0; at < hosts.count; at += LANES)
        end = append_lanes(
            end, mask_bits(lanes_at_most(vec_load(estimates + at), vec_load(radii + at))), at);
    for (const int32_t *at = near; at < end; at++) {
        ranking list = lock_list(lists, hosts.index[*at]);
        if (!is_ranked(list, visitor)) insert_ranked(list, estimates[*at], visitor);
        radii[*at] = unlock_list(lists, hosts.index[*at]);
    }
}

status compare_points(const approximate_search *a, int worker, selection visitors, selection hosts,
                      bool both_ways) {
    const shared_lists *lists = &a->lists;
    float *estimates = a->workspace + worker * workspace_size(&a->format);
    float *packed = estimates + TILE_ROWS * BLOCK_POINTS, radii[BLOCK_POINTS];
    int64_t stride = round_up(hosts.count, LANES), unchecked = 0;
    for (int64_t j = 0; j < hosts.count; j++) prefetch_list(lists, hosts.index[j]);
    pack_points(&a->rounded, hosts, packed);
    for (int64_t j = 0; both_ways && j < stride; j++)
        radii[j] = j < hosts.count ? radius_of(lists, hosts.index[j]) : 0;
    for (int64_t first = 0; first < visitors.count; first += TILE_ROWS) {
        selection strip = slice(visitors, first, TILE_ROWS);
        if (both_ways) prefetch_points(&a->rounded, slice(visitors, first + TILE_ROWS, TILE_ROWS));
        for (int64_t i = 0; both_ways && i < strip.count; i++)
            prefetch_list(lists, selected(strip, i));
        estimate_distances(&a->rounded, strip, packed, hosts.count, estimates, stride);
        for (int64_t i = 0; i < strip.count; i++) {
            int32_t visitor = (int32_t)selected(strip, i);
            offer_hosts(lists, visitor, hosts, estimates + i * stride);
            if (both_ways) offer_visitor(lists, visitor, hosts, estimates + i * stride, radii);
        }
        TRY(check_after(a->ctx, hosts.count * words_of(&a->format) / 8, &unchecked));
    }
    return OK;
}

void measure_list(const approximate_search *a, int32_t point, int32_t *others, double *distances) {
    ranking list = list_of(&a->lists, point);
    int32_t rows[LONGEST_LIST] = {0};
    for (int64_t rank = 0; rank < list.length; rank++) {
        rows[rank] = a->rows[point];
        others[rank] = a->rows[list.items[rank]];
    }
    exact_distances(a->source, rows, others, list.length, distances);
    // Insertion sort is enough, because the keys have put the entries nearly in order.
    for (int64_t rank = 1; rank < list.length; rank++) {
        double distance = distances[rank];
        int32_t other = others[rank];
        int64_t at = rank;
        for (; at > 0 && comes_before(distance, other, distances[at - 1], others[at - 1]); at--) {
            distances[at] = distances[at - 1];
            others[at] = others[at - 1];
        }
        distances[at] = distance;
        others[at] = other;
    }
}

typedef struct {
    const approximate_search *a;
    const knn_output *out;
} writing;

// Lists are written in the order of the points, because those of one cell share many neighbors.
static status write_some_lists(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const writing *job = argument;
    const approximate_search *a = job->a;
    const matrix *X = &a->source->rows;
    int32_t others[LONGEST_LIST];
    double distances[LONGEST_LIST];
    selection some = block_of(a->n_points, POINTS_PER_TASK, task);
    for (int32_t point = (int32_t)some.first; point < some.first + some.count; point++) {
        ranking next = list_of(&a->lists, min_int(point + 1, a->n_points - 1));
        for (int64_t rank = 0; rank < next.length; rank++)
            prefetch_rows(X, row_range(a->rows[next.items[rank]], 1));
        measure_list(a, point, others, distances);
        write_nearest(job->out, a->rows[point], others, distances);
    }
    // A zero row is at distance 1 from all others.
    selection rows = block_of(X->n_rows, POINTS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        if (a->points[row] >= 0) continue;
        for (int32_t rank = 0; rank < a->k; rank++) {
            others[rank] = rank + (rank >= row);
            distances[rank] = 1;
        }
        write_nearest(job->out, row, others, distances);
    }
    return OK;
}

status write_lists(const approximate_search *a, const knn_output *out) {
    int64_t n = a->source->rows.n_rows;
    TRY(touch_pages(a->ctx, out->columns, n * a->k * sizeof *out->columns));
    TRY(touch_pages(a->ctx, out->distances, n * a->k * sizeof *out->distances));
    return parallel_for(a->ctx, ceil_div(n, POINTS_PER_TASK), write_some_lists, &(writing){a, out});
}
