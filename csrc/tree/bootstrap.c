// Draws the rows that `numpy.random.RandomState(seed).choice` draws. scikit-learn's users, and our
// own out-of-bag scores, find a tree's sample again from its `random_state` by that call.
// The generator is therefore NumPy's: MT19937 (Matsumoto and Nishimura 1998).
#include "tree/bootstrap.h"

#define N_WORDS 624
#define MIDDLE_WORD 397

typedef struct {
    uint32_t words[N_WORDS];
    int next;
} twister;

static void seed_twister(twister *rng, uint32_t seed) {
    rng->next = 0;
    for (uint32_t i = 0; i < N_WORDS; i++) {
        rng->words[i] = seed;
        seed = 1812433253u * (seed ^ (seed >> 30)) + i + 1;
    }
}

static uint32_t next_word(twister *rng) {
    int i = rng->next;
    rng->next = (i + 1) % N_WORDS;
    uint32_t joined = (rng->words[i] & 0x80000000u) | (rng->words[rng->next] & 0x7fffffffu);
    uint32_t word = rng->words[(i + MIDDLE_WORD) % N_WORDS] ^ (joined >> 1);
    if (joined & 1) word ^= 0x9908b0dfu;
    rng->words[i] = word;
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680u;
    word ^= (word << 15) & 0xefc60000u;
    return word ^ (word >> 18);
}

// Keeps the low bits of each word, and rejects a result that is too large.
static int64_t uniform_row(twister *rng, int64_t n_rows) {
    if (n_rows == 1) return 0;
    uint32_t mask = UINT32_MAX >> __builtin_clz((uint32_t)(n_rows - 1));
    for (;;) {
        uint32_t row = next_word(rng) & mask;
        if (row < n_rows) return row;
    }
}

// Returns the first row whose cumulative chance exceeds a uniform number of 53 bits.
static int64_t weighted_row(twister *rng, const double *cumulative, int64_t n_rows) {
    double high = next_word(rng) >> 5;
    double uniform = (high * 0x1p26 + (next_word(rng) >> 6)) * 0x1p-53;
    int64_t first = 0, last = n_rows - 1;
    while (first < last) {
        int64_t middle = (first + last) / 2;
        if (cumulative[middle] > uniform) last = middle;
        else first = middle + 1;
    }
    return first;
}

// Scales the counts so that the drawn classes of each output weigh the same.
static status balance_classes(const training_set *data, int64_t n_draws, double *counts) {
    SCOPED_ARENA(memory);
    int64_t n_outputs = data->n_outputs, n_classes = data->n_classes;
    double *totals, *n_present;
    ALLOCATE_ZEROS(&memory, totals, n_outputs * n_classes);
    ALLOCATE_ZEROS(&memory, n_present, n_outputs);
    for (int64_t row = 0; row < data->X.n_rows; row++) {
        for (int64_t k = 0; k < n_outputs && counts[row] > 0; k++) {
            double *total = totals + k * n_classes + data->classes[row * n_outputs + k];
            n_present[k] += *total == 0;
            *total += counts[row];
        }
    }
    for (int64_t row = 0; row < data->X.n_rows; row++) {
        double factor = 1;
        for (int64_t k = 0; k < n_outputs && counts[row] > 0; k++) {
            double total = totals[k * n_classes + data->classes[row * n_outputs + k]];
            factor *= (double)n_draws / n_present[k] / total;
        }
        counts[row] *= factor;
    }
    return OK;
}

status draw_sample(const training_set *data, const sampling *how, uint32_t seed, double *weights) {
    int64_t n = data->X.n_rows;
    if (how->n_draws == 0) {
        for (int64_t row = 0; row < n; row++) weights[row] = how->weights ? how->weights[row] : 1;
        return OK;
    }
    twister rng;
    seed_twister(&rng, seed);
    memset(weights, 0, (size_t)n * sizeof *weights);
    const double *cumulative = how->cumulative_chances;
    for (int64_t draw = 0; draw < how->n_draws; draw++)
        weights[cumulative ? weighted_row(&rng, cumulative, n) : uniform_row(&rng, n)]++;
    return how->balances_classes ? balance_classes(data, how->n_draws, weights) : OK;
}

uint64_t growth_seed(uint32_t seed) {
    twister rng;
    seed_twister(&rng, seed);
    uint64_t low = next_word(&rng);
    return low | (uint64_t)next_word(&rng) << 32;
}
