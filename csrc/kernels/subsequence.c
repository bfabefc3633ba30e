// The gap-weighted subsequence kernel (Lodhi et al. 2002). With m the match of characters a and b,
// B[0] = 1 and the common factor decay^(2 length) left to the end:
//
//     C[i](a, b) = decay C[i](a, b - 1) + m B[i - 1](a - 1, b - 1)
//     B[i](a, b) = decay B[i](a - 1, b) + C[i](a, b)
//     K          = the sum of m B[length - 1](a - 1, b - 1)
//
// One string is compared with a panel of others, one in each lane. Only one row of each B is kept.
#include "kernels/kernels.h"
#include "simd/tile.h"

#define NO_CHARACTER -1
#define CELLS_PER_CHECKPOINT (1 << 18)

static int64_t longest_string(const matrix *strings, selection which) {
    int64_t longest = 0;
    for (int64_t i = 0; i < which.count; i++) {
        const int64_t *start = strings->starts + selected(which, i);
        longest = max_int(longest, start[1] - start[0]);
    }
    return longest;
}

int64_t subsequence_scratch_size(const kernel_factor *factor) {
    const matrix *strings = &factor->source.columns;
    int64_t longest = longest_string(strings, row_range(0, strings->n_rows));
    return (min_int(factor->length, longest) + 1) * (longest + 1) * PANEL;
}

// B(a, b) is stored at index b + 1, so index b holds what the next level needs.
INLINE void advance_level(int n_vecs, const double *text, int64_t width, vec character, vec decay,
                          const double *below, double *level) {
    vec carried[TILE_VECS] = {0};
    for (int64_t b = 0; b < width; b++)
        FOR_UNROLLED(v, n_vecs) {
            int64_t at = b * PANEL + v * LANES;
            vec found = vec_where(lanes_equal(vec_load(text + at), character),
                                  below ? vec_load(below + at) : splat(1), splat(0));
            carried[v] = vec_fma(found, carried[v], decay);
            vec_store(level + at + PANEL, vec_fma(carried[v], vec_load(level + at + PANEL), decay));
        }
}

INLINE status compare_string(int n_vecs, const kernel_factor *factor, int64_t row, int64_t width,
                             kernel_scratch *scratch, int64_t *unchecked, double *out) {
    const matrix *strings = &factor->source.rows;
    const double *text = scratch->strings;
    int64_t size = (width + 1) * PANEL, top = factor->length - 1;
    double *levels = scratch->strings; // Level i starts at i * size; the text stands for level 0.
    vec decay = splat(factor->decay), totals[TILE_VECS] = {0};
    for (int64_t i = 1; i <= top; i++) {
        memset(levels + i * size, 0, size * sizeof *levels);
        TRY(check_after(scratch->ctx, size, unchecked));
    }
    for (int64_t a = strings->starts[row]; a < strings->starts[row + 1]; a++) {
        vec character = splat(strings->columns[a]);
        for (int64_t b = 0; b < width; b++)
            FOR_UNROLLED(v, n_vecs) {
                int64_t at = b * PANEL + v * LANES;
                totals[v] +=
                    vec_where(lanes_equal(vec_load(text + at), character),
                              top ? vec_load(levels + top * size + at) : splat(1), splat(0));
            }
        for (int64_t i = top; i > 1; i--)
            advance_level(n_vecs, text, width, character, decay, levels + (i - 1) * size,
                          levels + i * size);
        if (top) advance_level(n_vecs, text, width, character, decay, NULL, levels + size);
        if ((*unchecked += width * factor->length) < CELLS_PER_CHECKPOINT) continue;
        TRY(checkpoint(scratch->ctx));
        *unchecked = 0;
    }
    FOR_UNROLLED(v, n_vecs) vec_store(out + v * LANES, totals[v]);
    return OK;
}

status subsequence_block(const kernel_factor *factor, selection rows, selection columns,
                         kernel_scratch *scratch, double *out) {
    const matrix *strings = &factor->source.columns;
    // The caller passes the common factor, or 1 where it cancels and could only underflow.
    double common = factor->gamma;
    int64_t unchecked = 0;
    for (int64_t first = 0; first < columns.count; first += PANEL) {
        selection points = slice(columns, first, PANEL);
        int64_t width = longest_string(strings, points);
        for (int64_t at = 0; width >= factor->length && at < width * PANEL; at++)
            scratch->strings[at] = NO_CHARACTER;
        for (int64_t lane = 0; width >= factor->length && lane < points.count; lane++) {
            const int64_t *start = strings->starts + selected(points, lane);
            for (int64_t b = 0; b < start[1] - start[0]; b++)
                scratch->strings[b * PANEL + lane] = strings->columns[start[0] + b];
        }
        for (int64_t i = 0; i < rows.count; i++) {
            double sums[PANEL] = {0};
            if (width >= factor->length)
                TRY(points.count > LANES ? compare_string(TILE_VECS, factor, selected(rows, i),
                                                          width, scratch, &unchecked, sums)
                                         : compare_string(1, factor, selected(rows, i), width,
                                                          scratch, &unchecked, sums));
            for (int64_t lane = 0; lane < round_up(points.count, LANES); lane++)
                out[i * scratch->stride + first + lane] = common * sums[lane];
        }
    }
    return OK;
}
