// Rows of packed bits, as operands of the tile in simd/bits.h, and the metrics on them.
//
// Let two rows of n bits have a and b bits set, of which they share c. Every boolean metric is a
// function of those four integers, so one tile serves them all, and no sum is ever rounded.
#pragma once

#include "distances/pairs.h"
#include "simd/bits.h"

// This many words are packed at a time, so that a panel stays in the L1 cache.
#define PACK_WORDS 128

// A row is padded with zeros to whole words.
INLINE selection all_words(const matrix *X) { return row_range(0, ceil_div(X->n_cols, 4)); }

// Returns the number of bits that are set in a row.
INLINE int32_t popcount_of(const matrix *X, int64_t row) {
    const uint8_t *bytes = dense_row(X, row);
    int64_t count = 0, at = 0;
    for (uint64_t word; at + 8 <= X->n_cols; at += 8) {
        memcpy(&word, bytes + at, sizeof word);
        count += __builtin_popcountll(word);
    }
    for (; at < X->n_cols; at++) count += __builtin_popcount(bytes[at]);
    return (int32_t)count;
}

// Sets a pointer to the selected words of each row, and pads the pointers to whole tiles. The words
// are read in place if they are aligned, and otherwise copied to `staged`.
void point_at_words(const matrix *X, selection rows, selection words, float *staged,
                    const float **pointers) PER_ISA(point_at_words);

// Transposes the selected words of at most PANEL rows, as `pack_panel` does features.
void pack_words(const matrix *X, selection rows, selection words, float *panel) PER_ISA(pack_words);

// Where a formula gives 0 / 0, the rows are equal or nested, and their distance is 0.
INLINE double ratio_of_counts(double top, double bottom) { return top / (top > 0 ? bottom : 1); }

INLINE double bit_distance(metric_kind kind, double n, double a, double b, double c) {
    double n_unequal = a + b - 2 * c, discordant = (a - c) * (b - c);
    switch (kind) {
    case JACCARD: return ratio_of_counts(n_unequal, n_unequal + c);
    case DICE: return ratio_of_counts(n_unequal, a + b);
    case ROGERS_TANIMOTO: return 2 * n_unequal / (n + n_unequal);
    case RUSSELL_RAO: return (n - c) / n;
    case SOKAL_SNEATH: return ratio_of_counts(2 * n_unequal, 2 * n_unequal + c);
    case YULE: return ratio_of_counts(2 * discordant, c * (n - n_unequal - c) + discordant);
    default: return n_unequal / n;
    }
}
