// The one pass that checks input: it finds NaN and infinity, and tells whether squares can
// overflow.
#include "distances/distances.h"
#include "simd/vec.h"

#define VALUES_PER_TASK (1 << 16)

typedef struct {
    const void *values;
    dtype type;
    int64_t count;
    lane_int *largest; // For each task.
} magnitude_job;

// Without their sign bit, floats of any width sort like unsigned integers, with infinity and then
// NaN last.

static double largest_compact(dtype type, const void *values, selection part) {
    if (item_size(type) == 2) {
        const uint16_t *halves = (const uint16_t *)values + part.first;
        uint16_t largest = 0;
        for (int64_t i = 0; i < part.count; i++) {
            uint16_t size = halves[i] & 0x7fff;
            largest = size > largest ? size : largest;
        }
        return compact_value(type, &largest, 0);
    }
    const uint8_t *bytes = (const uint8_t *)values + part.first,
                  least_negative = type == INT8 ? 128 : 0;
    uint8_t largest = 0;
    for (int64_t i = 0; i < part.count; i++) {
        uint8_t size = bytes[i] & least_negative ? -bytes[i] : bytes[i];
        largest = size > largest ? size : largest;
    }
    return largest;
}

static status scan_values(void *argument, int64_t task, int worker) {
    (void)worker;
    magnitude_job *job = argument;
    selection part = block_of(job->count, VALUES_PER_TASK, task);
    if (is_compact(job->type)) {
        real largest = (real)largest_compact(job->type, job->values, part);
        memcpy(&job->largest[task], &largest, sizeof largest);
        return OK;
    }
    const real *values = (const real *)job->values + part.first;
    const lane_int unsigned_bits = (lane_int)(UINT64_MAX >> (65 - KERNEL_BITS));
    lane_int largest = 0;
    for (int64_t i = 0; i < part.count; i++) {
        lane_int bits;
        memcpy(&bits, values + i, sizeof bits);
        bits &= unsigned_bits;
        largest = bits > largest ? bits : largest;
    }
    job->largest[task] = largest;
    return OK;
}

status largest_magnitude(const context *ctx, const matrix *X, double *magnitude) {
    SCOPED_ARENA(memory);
    magnitude_job job = {X->values, X->type, n_stored(X), NULL};
    int64_t n_tasks = ceil_div(job.count, VALUES_PER_TASK);
    ALLOCATE(&memory, job.largest, n_tasks);
    TRY(parallel_for(ctx, n_tasks, scan_values, &job));
    lane_int bits = 0;
    for (int64_t task = 0; task < n_tasks; task++)
        bits = (lane_int)max_int(bits, job.largest[task]);
    real largest;
    memcpy(&largest, &bits, sizeof largest);
    *magnitude = largest;
    return OK;
}
