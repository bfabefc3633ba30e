// Short lists of the items with the least keys, kept in order in whole vectors. Ties: the lower
// item. For the float build.
#pragma once

#include "simd/vec.h"

// Both arrays have room for `length` entries, rounded up to whole vectors unless that is 1. An
// unused entry has an infinite key, and the item -1.
typedef struct {
    float *keys;
    int32_t *items;
    int64_t length;
} ranking;

INLINE int64_t ranking_stride(int64_t length) { return length == 1 ? 1 : round_up(length, LANES); }

INLINE void clear_ranked(float *keys, int32_t *items, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        keys[at] = INFINITY;
        items[at] = -1;
    }
}

// Entries that have been pushed beyond the list's length, but not beyond its room, count too.
INLINE bool is_ranked(ranking list, int32_t item) {
    unsigned found = 0;
    for (int64_t at = 0; at < list.length; at += LANES) {
        ivec items = load_ints(list.items + at);
        found |=
            int_lanes_at_most(items, splat_int(item)) & int_lanes_at_most(splat_int(item), items);
    }
    return found;
}

INLINE ivec comes_earlier(float key, int32_t item, vec keys, ivec items) {
    return (splat(key) < keys) | ((splat(key) == keys) & (splat_int(item) < items));
}

// The insertion point is unpredictable, so later entries are shifted without a branch.
INLINE void insert_ranked(ranking list, float key, int32_t item) {
    vec earlier_keys = splat(-INFINITY), earlier_items = {0};
    for (int64_t at = 0; at < list.length; at += LANES) {
        vec keys = vec_load(list.keys + at), shifted_keys = shift_in(earlier_keys, keys);
        ivec items = load_ints(list.items + at),
             shifted = (ivec)shift_in(earlier_items, (vec)items);
        ivec moves = comes_earlier(key, item, keys, items);
        ivec follows = comes_earlier(key, item, shifted_keys, shifted);
        ivec arriving = (follows & shifted) | (~follows & item);
        vec_store(list.keys + at, vec_min(keys, vec_max(splat(key), shifted_keys)));
        store_ints(list.items + at, (moves & arriving) | (~moves & items));
        earlier_keys = keys;
        earlier_items = (vec)items;
    }
}

// Of equal keys, this keeps the one that was offered first.
INLINE void offer_least(ranking list, const float *keys, const int32_t *items, int64_t count) {
    vec minima = vec_load(keys);
    for (int64_t at = LANES; at < count; at += LANES) minima = vec_min(minima, vec_load(keys + at));
    if (!mask_bits(lanes_less(minima, splat(list.keys[0])))) return;
    list.keys[0] = min_of_lanes(minima);
    int64_t at = 0;
    unsigned found;
    while (!(found = mask_bits(lanes_equal(vec_load(keys + at), splat(list.keys[0]))))) at += LANES;
    list.items[0] = items[at + __builtin_ctz(found)];
}

#define MOST_MINIMA 256

// Returns a finite number that at least `rank` of the keys do not exceed, and usually few more. It
// is the minimum of that rank, among the minima of about 2 * rank groups of keys.
INLINE float rough_quantile(const float *keys, int64_t count, int64_t rank) {
    int64_t n_minima = round_up(2 * rank, LANES);
    if (n_minima > min_int(count, MOST_MINIMA)) return FLT_MAX;
    _Alignas(VEC_BYTES) float minima[MOST_MINIMA];
    for (int64_t first = 0; first < n_minima; first += LANES) {
        vec least = vec_load(keys + first);
        for (int64_t at = first + n_minima; at < count; at += n_minima)
            least = vec_min(least, vec_load(keys + at));
        vec_store(minima + first, least);
    }
    vec bounds = splat(FLT_MAX);
    for (int64_t first = 0; first < n_minima; first += LANES) {
        vec own = vec_load(minima + first);
        ivec n_below = {0};
        for (int64_t at = 0; at < n_minima; at++) n_below -= splat(minima[at]) <= own;
        mask falls_short = lanes_less(__builtin_convertvector(n_below, vec), splat((float)rank));
        bounds = vec_where(falls_short, bounds, vec_min(bounds, own));
    }
    return min_of_lanes(bounds);
}

// Lists the positions of the keys that are at most `limit`, and returns their number. The keys are
// padded with infinities to a whole vector, and `positions` has room for count + 16 numbers.
INLINE int64_t list_at_most(const float *keys, int64_t count, float limit, int32_t *positions) {
    int32_t *end = positions;
    for (int64_t at = 0; at < count; at += LANES)
        end = append_lanes(end, mask_bits(lanes_at_most(vec_load(keys + at), splat(limit))), at);
    return end - positions;
}

// Offers `count` items. `keys` and the scratch space `positions` are as for `list_at_most`.
INLINE void offer_ranked(ranking list, const float *keys, const int32_t *items, int64_t count,
                         int32_t *positions) {
    if (list.length == 1) return offer_least(list, keys, items, count);
    float limit = list.keys[list.length - 1];
    if (limit == INFINITY) limit = rough_quantile(keys, count, list.length);
    int64_t n_near = list_at_most(keys, count, limit, positions);
    for (int64_t i = 0; i < n_near; i++)
        insert_ranked(list, keys[positions[i]], items[positions[i]]);
}
