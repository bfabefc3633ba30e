// One candidate against many points. Vectors pick out the few points that it could serve, and those
// are summed in double and in order. The same read checks a precomputed table's entries.
#include "medoids/state.h"
#include "runtime/range.h"
#include "simd/vec.h"

// Points picked at a time. The next run is fetched from memory while these are summed.
#define RUN 512
#define LARGEST_DISTANCE (KERNEL_BITS == 32 ? FLT_MAX : LARGEST_VALUE)
// 1 - similarity can round to a little below 0. The checks in Python allow the same amount.
#define LEAST_DISTANCE (-8 * (KERNEL_BITS == 32 ? FLT_EPSILON : DBL_EPSILON))

void tally_points(const medoid_state *state, const void *distances, selection points, tally *sums) {
    const real *values = distances, *reach = (const real *)state->reach + points.first;
    const standing *standings = state->standings + points.first;
    const int32_t *labels = state->labels + points.first;
    const double *weights = state->weights;
    slot_tally *slots = sums->slots;
    double won = sums->won;
    vec lowest = {0}, highest = {0}, poison = {0};
    for (int64_t first = 0; first < points.count; first += RUN) {
        int32_t picked[RUN + 16], *end = picked;
        int64_t i = first, last = min_int(first + RUN, points.count);
        for (; i + LANES <= last; i += LANES) {
            __builtin_prefetch(values + i + 2 * RUN);
            vec x = vec_load(values + i);
            lowest = vec_min(lowest, x);
            highest = vec_max(highest, x);
            poison += x * 0;
            end = append_lanes(end, mask_bits(lanes_less(x, vec_load(reach + i))), i);
        }
        if (i < last) {
            vec x = vec_load_first(values + i, last - i);
            lowest = vec_min(lowest, x);
            highest = vec_max(highest, x);
            poison += x * 0;
            unsigned near = mask_bits(lanes_less(x, vec_load_first(reach + i, last - i)));
            end = append_lanes(end, near, i);
        }
        for (const int32_t *at = picked; at < end; at++) {
            double weight = weight_of(weights, points.first + *at);
            double change = (values[*at] - standings[*at].nearest) * weight;
            double gain = 0.5 * (change - fabs(change)); // min(change, 0), exactly and unbranched.
            won += gain;
            slots[labels[*at]].farther += change - gain;
            slots[labels[*at]].covered += standings[*at].gap * weight;
        }
    }
    sums->won = won;
    if (state->source->kind == PRECOMPUTED)
        sums->suspect |= !(min_of_lanes(lowest) >= LEAST_DISTANCE &&
                           max_of_lanes(highest) <= LARGEST_DISTANCE && sum_of_lanes(poison) == 0);
}
