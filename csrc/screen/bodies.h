// The bounds that two bodies give, for the screen's own files.
//
// With x a row, b its body and e >= |x - b|, the product b.b' is exact, and
//
//     |D - |b - b'||                      <= e + e'
//     |D^2 - (|x|^2 + |x'|^2 - 2 b.b')|   <= 2 (e |x'| + e' |x| + e e').
//
// The first bound is tighter for near rows, and the second where one row has a small norm, as a
// mean does. The squared norms are float sums, with a relative error of at most (d / 4 + 16) 2^-24.
// Allowing twice that covers all the arithmetic here.
#pragma once

#include "screen/rounding.h"

#define ROUND_UP (1 + 0x1p-20f)
#define ROUND_DOWN (1 - 0x1p-20f)

// The `body_sizes` of a vector of rows.
typedef struct {
    vec step, error, row_norm, squared_norm;
} body_lanes;

typedef struct {
    vec floors, ceilings;
} distance_bounds;

INLINE body_lanes gather_sizes(const screened_rows *table, const int32_t *rows) {
    const float *sizes[LANES];
    vec fields[4];
    FOR_UNROLLED(lane, LANES) sizes[lane] = (const float *)&table->rows[rows[lane]].body;
    load_fours(sizes, fields);
    return (body_lanes){fields[0], fields[1], fields[2], fields[3]};
}

INLINE body_lanes splat_sizes(body_sizes row) {
    return (body_lanes){splat(row.step), splat(row.error), splat(row.row_norm),
                        splat(row.squared_norm)};
}

INLINE ivec gather_corrections(const screened_rows *table, const int32_t *rows) {
    ivec corrections = {0};
    FOR_UNROLLED(lane, LANES) corrections[lane] = table->rows[rows[lane]].body_correction;
    return corrections;
}

// Returns the dot products of LANES pairs, before the correction for the offset.
INLINE ivec multiply_bodies(const int8_t *const *plain, const int8_t *const *offset, int64_t size) {
    vec sums[LANES];
    FOR_UNROLLED(part, LANES / BYTE_DOTS) {
        int first = part * BYTE_DOTS;
        byte_dots(plain + first, offset + first, size, sums + first);
    }
    return (ivec)fold_each(sums, add_as_ints);
}

// Returns bounds on the distances. Swapping a and b gives the same bits.
INLINE distance_bounds bounds_from(const screen *map, body_lanes a, body_lanes b, ivec products) {
    float sum_slack = (float)(map->d / 4 + 16) * 0x1p-23f;
    vec twice = 2 * __builtin_convertvector(products, vec) * (a.step * b.step);
    vec errors = a.error + b.error, zero = {0};

    vec bodies = a.squared_norm + b.squared_norm, slack = bodies * sum_slack;
    vec floor = vec_sqrt(vec_max(bodies - twice - slack, zero)) - errors;
    vec ceiling = vec_sqrt(vec_max(bodies - twice + slack, zero)) + errors;

    vec squares = a.row_norm * a.row_norm + b.row_norm * b.row_norm;
    vec doubt = 2.002f * (a.error * b.row_norm + b.error * a.row_norm + a.error * b.error) +
                squares * sum_slack;
    floor = vec_max(floor, vec_sqrt(vec_max(squares - twice - doubt, zero)));
    ceiling = vec_min(ceiling, vec_sqrt(vec_max(squares - twice + doubt, zero)));

    mask is_bounded = lanes_less(errors, splat(INFINITY));
    return (distance_bounds){vec_where(is_bounded, floor * ROUND_DOWN, zero),
                             vec_where(is_bounded, ceiling * ROUND_UP, splat(INFINITY))};
}

// A whole batch of pairs is multiplied before any is bounded. The bounds are a long chain of
// dependent operations, which would delay the next products.
#define PAIRS_PER_BATCH 128

// Returns the dot products of LANES pairs. Each pair has one offset body and one plain body.
INLINE ivec multiply_listed(int64_t size, const screened_rows *offset_table,
                            const int32_t *offset_rows, const screened_rows *table,
                            const int32_t *rows) {
    const int8_t *plain[LANES], *offset[LANES];
    FOR_UNROLLED(lane, LANES) {
        plain[lane] = table->bodies + rows[lane] * size;
        offset[lane] = offset_table->bodies + offset_rows[lane] * size;
    }
    return multiply_bodies(plain, offset, size);
}

INLINE distance_bounds bound_listed(const screen *map, const screened_rows *offset_table,
                                    const int32_t *offset_rows, const screened_rows *table,
                                    const int32_t *rows, const int32_t *products) {
    return bounds_from(map, gather_sizes(offset_table, offset_rows), gather_sizes(table, rows),
                       load_ints(products) + gather_corrections(table, rows));
}
