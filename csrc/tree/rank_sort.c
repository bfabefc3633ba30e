// Sorts the entries of a drawn column, whose keys are ranks. Equal keys keep their order.
#include "tree/grower.h"

// Up to 2^COUNTED_BITS entries are sorted by counting the smaller keys, in vectors.
#define COUNTED_BITS 6
#define MOST_COUNTED (1 << COUNTED_BITS)
#define MOST_DIGIT_BITS 11

typedef int32_t ranks_vec __attribute__((vector_size(VEC_BYTES)));
#define RANK_LANES (VEC_BYTES / 4)

// Keys are below 2^(31 - COUNTED_BITS). Putting the position in the low bits makes each distinct.
static void sort_by_counting(const entry *from, int64_t count, entry *to) {
    _Alignas(VEC_BYTES) int32_t keys[MOST_COUNTED] = {0}, positions[MOST_COUNTED];
    for (int32_t i = 0; i < count; i++) keys[i] = (int32_t)(from[i].key << COUNTED_BITS) | i;
    for (int64_t first = 0; first < count; first += 2 * RANK_LANES) {
        ranks_vec own[2], below[2] = {0};
        memcpy(own, keys + first, sizeof own);
        for (int64_t i = 0; i < count; i++)
            FOR_UNROLLED(v, 2) below[v] -= own[v] > keys[i];
        memcpy(positions + first, below, sizeof below);
    }
    for (int64_t i = 0; i < count; i++) to[positions[i]] = from[i];
}

// A stable radix sort of keys from `low` to `high`. Returns the array that holds the result.
static entry *sort_by_digits(entry *from, int64_t count, uint32_t low, uint32_t high, entry *to) {
    int n_bits = bit_length(high - low),
        widest = (int)clamp_int(bit_length((uint64_t)count), 8, MOST_DIGIT_BITS);
    int n_passes = (int)ceil_div(n_bits, widest), width = (int)ceil_div(n_bits, n_passes);
    uint32_t digit = (1u << width) - 1;
    for (int shift = 0; shift < n_bits; shift += width) {
        int32_t next[1 << MOST_DIGIT_BITS],
            n_buckets = (int32_t)min_int(digit, (high - low) >> shift) + 1;
        memset(next, 0, n_buckets * sizeof *next);
        for (int64_t i = 0; i < count; i++) next[(from[i].key - low) >> shift & digit]++;
        for (int32_t bucket = 0, total = 0; bucket < n_buckets; bucket++) {
            int32_t size = next[bucket];
            next[bucket] = total;
            total += size;
        }
        for (int64_t i = 0; i < count; i++)
            to[next[(from[i].key - low) >> shift & digit]++] = from[i];
        entry *emptied = from;
        from = to;
        to = emptied;
    }
    return from;
}

entry *sort_ranks(entry *from, int64_t count, uint32_t low, uint32_t high, entry *spare) {
    if (low == high) return from;
    if (count > MOST_COUNTED || high >> (31 - COUNTED_BITS) || high - low < count)
        return sort_by_digits(from, count, low, high, spare);
    sort_by_counting(from, count, spare);
    return spare;
}
