// Seeded random numbers: SplitMix64 (Steele, Lea and Flood 2014). A generator is a plain value that
// belongs to one problem, so neither threads nor other problems can disturb its stream.
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} generator;

static inline uint64_t random_bits(generator *rng) {
    uint64_t z = rng->state += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

// Returns one of a seed's independent streams, for parts of a job that may run in any order.
static inline generator seeded_generator(uint64_t seed, uint64_t stream) {
    generator mixer = {seed};
    mixer.state = random_bits(&mixer) ^ stream;
    return (generator){random_bits(&mixer)};
}

// Returns a uniform number in [0, 1).
static inline double random_uniform(generator *rng) {
    return (double)(random_bits(rng) >> 11) * 0x1p-53;
}

// Returns a uniform integer in [0, n), with a bias below n / 2^64.
static inline int64_t random_below(generator *rng, int64_t n) {
    return (int64_t)(((__uint128_t)random_bits(rng) * (uint64_t)n) >> 64);
}

static inline void shuffle_rows(generator *rng, int32_t *rows, int64_t count) {
    for (int64_t i = count - 1; i > 0; i--) {
        int64_t j = random_below(rng, i + 1);
        int32_t row = rows[i];
        rows[i] = rows[j];
        rows[j] = row;
    }
}
