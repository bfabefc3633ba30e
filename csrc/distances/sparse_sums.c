// Computes one block of sums between sparse rows. A panel of columns is made dense over just the
// features that it uses. Each stored value of a row is then combined with the whole panel at once:
//
//     |a - b|^2 = |b|^2 + sum over a's features of a (a - 2 b)
//     |a - b|_1 = |b|_1 + sum over a's features of |a - b| - |b|
//
// Both formulas suffer cancellation for close rows, so such pairs are recomputed directly.
#include "distances/block.h"

double sparse_difference(const matrix *A, int64_t a, const matrix *B, int64_t b, bool squared) {
    int64_t i = A->starts[a], a_end = A->starts[a + 1], j = B->starts[b], b_end = B->starts[b + 1];
    double a_scale = scale_of(A, a), b_scale = scale_of(B, b), sum = 0;
    while (i < a_end || j < b_end) {
        int32_t in_a = i < a_end ? A->columns[i] : INT32_MAX;
        int32_t in_b = j < b_end ? B->columns[j] : INT32_MAX;
        double difference = 0;
        if (in_a <= in_b) difference += stored_value(A, i++) * a_scale;
        if (in_b <= in_a) difference -= stored_value(B, j++) * b_scale;
        sum += squared ? difference * difference : fabs(difference);
    }
    return sum;
}

TERM(add_squared_excess) { return sum + b * (b - 2 * a); }
TERM(add_absolute_excess) { return sum + (vec_abs(a - b) - vec_abs(a)); }

// Makes the panel dense, and returns the length of its longest row. Slot 0 stands for every feature
// that the panel lacks.
static int64_t scatter_panel(const matrix *B, selection points, bool squared, int32_t *slots,
                             double *panel, double norms[PANEL]) {
    int32_t n_slots = 1;
    int64_t longest = 0;
    memset(panel, 0, PANEL * sizeof *panel);
    memset(norms, 0, PANEL * sizeof *norms);
    for (int64_t lane = 0; lane < points.count; lane++) {
        int64_t b = selected(points, lane);
        longest = max_int(longest, B->starts[b + 1] - B->starts[b]);
        for (int64_t at = B->starts[b]; at < B->starts[b + 1]; at++) {
            int32_t *slot = &slots[B->columns[at]];
            if (!*slot) {
                *slot = n_slots++;
                memset(panel + (int64_t)*slot * PANEL, 0, PANEL * sizeof *panel);
            }
            double value = stored_value(B, at) * scale_of(B, b);
            panel[(int64_t)*slot * PANEL + lane] = value;
            norms[lane] += squared ? value * value : fabs(value);
        }
    }
    return longest;
}

static void clear_slots(const matrix *B, selection points, int32_t *slots) {
    for (int64_t lane = 0; lane < points.count; lane++) {
        int64_t b = selected(points, lane);
        for (int64_t at = B->starts[b]; at < B->starts[b + 1]; at++) slots[B->columns[at]] = 0;
    }
}

INLINE void sum_row(vec sums[TILE_VECS], tile_term term, const matrix *A, int64_t a,
                    const int32_t *slots, const double *panel) {
    double scale = scale_of(A, a);
    for (int64_t at = A->starts[a]; at < A->starts[a + 1]; at++) {
        const double *points = panel + (int64_t)slots[A->columns[at]] * PANEL;
        vec value = splat(stored_value(A, at) * scale);
        FOR_TILE_VECS(v)
            sums[v] = term(sums[v], vec_load(points + v * LANES), value, (term_site){0});
    }
}

void sum_sparse_terms(const pairs *source, selection rows, selection columns,
                      block_scratch *scratch) {
    matrix A = source->rows, B = source->columns;
    bool products = source->kind == COSINE || source->kind == DOT;
    bool squared = source->kind != MANHATTAN;
    if (source->kind == COSINE) A.row_scale = B.row_scale = NULL;
    for (int64_t first = 0; first < columns.count; first += PANEL) {
        selection points = slice(columns, first, PANEL);
        double norms[PANEL];
        int64_t longest = scatter_panel(&B, points, squared, scratch->slots, scratch->panel, norms);
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t a = selected(rows, i);
            vec sums[TILE_VECS];
            FOR_TILE_VECS(v) sums[v] = products ? splat(0) : vec_load(norms + v * LANES);
            if (products) sum_row(sums, add_rounded_product, &A, a, scratch->slots, scratch->panel);
            else if (squared)
                sum_row(sums, add_squared_excess, &A, a, scratch->slots, scratch->panel);
            else sum_row(sums, add_absolute_excess, &A, a, scratch->slots, scratch->panel);

            // Every term can add a rounding error of one unit in the last place of |b|.
            double n_terms = (double)(longest + A.starts[a + 1] - A.starts[a]);
            double canceled = fmax(1e-3, 4 * n_terms * DBL_EPSILON / SPARSE_SLACK);
            double *out = scratch->doubles + i * scratch->stride + first;
            FOR_TILE_VECS(v)
                if (v * LANES < points.count) {
                    vec_store(out + v * LANES, sums[v]);
                    if (products) continue;
                    mask close = lanes_less(sums[v], vec_load(norms + v * LANES) * canceled);
                    FOR_EACH_BIT(lane, mask_bits(close) & first_lanes(points.count - v * LANES)) {
                        int64_t j = v * LANES + lane;
                        out[j] = sparse_difference(&A, a, &B, selected(points, j), squared);
                    }
                }
        }
        clear_slots(&B, points, scratch->slots);
    }
}
