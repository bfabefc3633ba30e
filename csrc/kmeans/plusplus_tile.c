// Bounds the gains of k-means++ trials in the rows' own precision. The trials lie across the tile's
// lanes, and the rows are read in place.
//
// A row's squared differences are taken off its squared distance c to its seed. With u the unit
// roundoff, a positive remainder errs by at most (d + 4) u c, plus d times the least normal number
// for underflow. So c is first raised by more than that.
#include "kmeans/plusplus.h"
#include "simd/pack.h"

// Up to this width the triangle inequality leaves few rows, and measuring them all is quicker.
#define WIDEST_MEASURED 3
// The slack grows with the width, and beyond this it would leave the bounds little use.
#define WIDEST 8192
// Sums of squares of such values stay far within the range of floats.
#define LARGEST_VALUE 1e12
#define SMALLEST_MAGNITUDE 1e-12
// Rows whose gains are summed as `real` at a time.
#define RUN 240
// It covers the rounding of that sum too.
#define RELATIVE_SLACK(d) ((double)((d) + RUN + 8) * 0x1p-23)
#define ABSOLUTE_SLACK (4 * WIDEST * FLT_MIN)

bool fits_the_tile(const seeding *s) {
    const matrix *X = &s->distances.rows;
    return s->distances.kind == SQEUCLIDEAN && X->type == REAL_TYPE && !is_sparse(X) &&
           !X->row_scale && !s->weights && X->n_cols > WIDEST_MEASURED && X->n_cols <= WIDEST &&
           s->magnitude > SMALLEST_MAGNITUDE && s->magnitude < LARGEST_VALUE &&
           s->trials.count <= PANEL && s->n_tasks > 1;
}

// The hardware cannot follow a tile's rows, which are several short streams. So a wide row fetches
// the same line of the row that comes a tile later.
INLINE void subtract_distances(tile left, tile_shape shape, const real *panel,
                               const real *const *rows, int64_t d) {
    const int64_t line = CACHE_LINE / sizeof(real);
    int64_t j = 0;
    for (; d > 2 * line && j + line <= d; j += line) {
        const real *from[TILE_ROWS];
        FOR_TILE_ROWS(r) {
            from[r] = rows[r] + j;
            __builtin_prefetch(rows[TILE_ROWS + r] + j);
        }
        tile_accumulate(left, subtract_squared_difference, NULL, shape, panel + j * PANEL, from,
                        line);
    }
    const real *rest[TILE_ROWS];
    FOR_TILE_ROWS(r) rest[r] = rows[r] + j;
    tile_accumulate(left, subtract_squared_difference, NULL, shape, panel + j * PANEL, rest, d - j);
}

// Adds the gains of at most RUN rows, and marks the trials that may win each.
INLINE void bound_run(int n_vecs, const seeding *s, const real *panel, selection rows,
                      double *gains, uint32_t *may_win) {
    const tile_shape shape = {TILE_ROWS, n_vecs};
    const real *values = s->distances.rows.values, *pointers[RUN + 2 * TILE_ROWS];
    const double *closest = s->closest;
    int64_t d = s->distances.rows.n_cols;
    real raised[RUN + TILE_ROWS];
    for (int64_t i = 0; i < rows.count; i++) {
        raised[i] = (real)(closest[selected(rows, i)] * (1 + RELATIVE_SLACK(d)) + ABSOLUTE_SLACK);
        pointers[i] = values + selected(rows, i) * d;
    }
    FOR_TILE_ROWS(r) {
        raised[rows.count + r] = -1;
        pointers[rows.count + r] = pointers[rows.count + TILE_ROWS + r] = values;
    }
    vec totals[TILE_VECS] = {0};
    for (int64_t first = 0; first < rows.count; first += TILE_ROWS) {
        tile left;
        FOR_TILE(shape, r, v) left[r][v] = splat(raised[first + r]);
        subtract_distances(left, shape, panel, pointers + first, d);
        FOR_TILE_ROWS(r) {
            uint64_t bits = 0;
            FOR_UNROLLED(v, n_vecs) {
                bits |= (uint64_t)mask_bits(lanes_less(splat(0), left[r][v])) << v * LANES;
                totals[v] += vec_max(left[r][v], splat(0));
            }
            may_win[first + r] = (uint32_t)bits;
        }
    }
    real each[PANEL];
    memcpy(each, totals, sizeof each);
    for (int64_t t = 0; t < s->trials.count; t++) gains[t] += each[t];
}

status bound_gains_on_tile(void *argument, int64_t task, int worker) {
    seeding *s = argument;
    const matrix *X = &s->distances.rows;
    SCOPED_ARENA(memory);
    real *panel = s->scratch[worker].panel;
    if (X->n_cols > PACK_FEATURES) ALLOCATE(&memory, panel, X->n_cols * PANEL);
    int32_t listed[TASK_ROWS + 16];
    selection exposed = rows_to_bound(s, task, listed);
    double *gains = memset(s->gains + task * MOST_TRIALS, 0, MOST_TRIALS * sizeof(double));
    contested_row *contested = s->contested + task * TASK_ROWS, *end = contested;
    uint32_t used = UINT32_MAX >> (32 - s->trials.count);
    if (s->trials.count > LANES) memset(panel, 0, X->n_cols * PANEL * sizeof *panel);
    pack_panel(X, s->trials, all_features(X), NULL, panel);
    for (int64_t first = 0; first < exposed.count; first += RUN) {
        selection rows = slice(exposed, first, RUN);
        uint32_t may_win[RUN + TILE_ROWS];
        if (X->n_cols > PACK_FEATURES) TRY(checkpoint(s->ctx));
        if (s->trials.count <= LANES) bound_run(1, s, panel, rows, gains, may_win);
        else bound_run(TILE_VECS, s, panel, rows, gains, may_win);
        for (int64_t i = 0; i < rows.count; i++) {
            *end = (contested_row){(int32_t)selected(rows, i), may_win[i]};
            end += (may_win[i] & used) != 0;
        }
    }
    s->n_contested[task] = (int32_t)(end - contested);
    return OK;
}
