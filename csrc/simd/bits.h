// Counts of the bits that two rows share, as a tile, for the float build. All that differs between
// CPUs stays in this file.
//
// 32 bits make a word, which stands in for one float in the tile's operands. The sums are 32-bit
// integers. Some CPUs count the bits of a whole lane, and the others those of each byte.
#pragma once

#include "runtime/context.h"
#include "runtime/cpu.h"
#include "simd/tile.h"

// Counting by bytes needs spare registers, so the tile has fewer rows where there are only 16.
#define BIT_TILE_ROWS (VEC_BYTES == 64 ? TILE_ROWS : 4)
// Each word adds at most 8 to the count of a byte, which overflows at 256.
#define WORDS_PER_BYTE_COUNT 31

typedef uint32_t unsigned_lanes __attribute__((vector_size(VEC_BYTES)));
// The sums have an integer type throughout, because GCC spills a tile to change its type.
typedef ivec count_tile[BIT_TILE_ROWS][TILE_VECS];

#if VEC_BYTES == 64
// Tests and benchmarks can force the route "popcount" to "bytes".
INLINE bool counts_by_lanes(const context *ctx) {
    const char *forced = forced_route(ctx, "popcount");
    return cpu_has_lane_popcount() && !(forced && strcmp(forced, "bytes") == 0);
}

INLINE ivec add_lane_counts(ivec sum, vec a, vec b) {
    // This is assembly, because the intrinsic would need a separate build for CPUs that have it.
    ivec shared;
    __asm__("vpandd %3, %2, %1; vpopcntd %1, %1; vpaddd %1, %0, %0"
            : "+v"(sum), "=v"(shared)
            : "v"(a), "v"(b));
    return sum;
}
#else
INLINE bool counts_by_lanes(__attribute__((unused)) const context *ctx) { return false; }
#endif

INLINE unsigned_lanes count_in_bytes(unsigned_lanes x) {
#if defined(__aarch64__)
    return (unsigned_lanes)vcntq_u8((uint8x16_t)x);
#elif VEC_BYTES > 16
    // Each half of a byte is looked up in a table of 16 counts (Mula, Kurz and Lemire 2018).
    X86_INTS table;
    FOR_UNROLLED(i, VEC_BYTES / 8) table[i] = i % 2 ? 0x0403030203020201 : 0x0302020102010100;
    X86_INTS low = (X86_INTS)(x & 0x0f0f0f0f), high = (X86_INTS)(x >> 4 & 0x0f0f0f0f);
    return (unsigned_lanes)JOIN(X86_PREFIX, shuffle_epi8)(table, low) +
           (unsigned_lanes)JOIN(X86_PREFIX, shuffle_epi8)(table, high);
#else
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    return (x + (x >> 4)) & 0x0f0f0f0f;
#endif
}

TERM(add_byte_counts) {
    return (vec)((unsigned_lanes)sum + count_in_bytes((unsigned_lanes)a & (unsigned_lanes)b));
}

INLINE unsigned_lanes sum_of_bytes(unsigned_lanes x) {
    x = (x & 0x00ff00ff) + (x >> 8 & 0x00ff00ff);
    return (x & 0xffff) + (x >> 16);
}

// Adds the number of bits that each point of the panel shares with each row. `n_words` is positive.
// `by_lanes` must be a constant, and may be true only if `counts_by_lanes` is.
INLINE void bit_tile(count_tile sums, __attribute__((unused)) bool by_lanes, tile_shape shape,
                     const float *panel, const float *const *rows, int64_t n_words) {
#if VEC_BYTES == 64
    if (by_lanes) {
        int64_t j = 0;
        do {
            FOR_TILE(shape, r, v)
                sums[r][v] = add_lane_counts(sums[r][v], vec_load(panel + j * PANEL + v * LANES),
                                             splat(rows[r][j]));
        } while (++j < n_words);
        return;
    }
#endif
    for (int64_t first = 0; first < n_words; first += WORDS_PER_BYTE_COUNT) {
        tile counts;
        const float *rest[TILE_ROWS];
        FOR_UNROLLED(r, shape.rows) rest[r] = rows[r] + first;
        tile_fill(counts, 0);
        tile_accumulate(counts, add_byte_counts, NULL, shape, panel + first * PANEL, rest,
                        min_int(WORDS_PER_BYTE_COUNT, n_words - first));
        FOR_TILE(shape, r, v) sums[r][v] += (ivec)sum_of_bytes((unsigned_lanes)counts[r][v]);
    }
}
