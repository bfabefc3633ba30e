// Bounds the gains of k-means++ trials in the rows' own precision. The rows lie across the tile's
// lanes, so that any number of trials fills them.
//
// A row's squared differences are taken off its squared distance c to its seed. With u the unit
// roundoff, a positive remainder errs by at most (d + 4) u c, plus d times the least normal number
// for underflow. So c is first raised by more than that.
#include "kmeans/plusplus.h"
#include "simd/pack.h"

// The slack grows with the width, and beyond this it would make the bounds too loose to use.
#define WIDEST 8192
// Sums of squares of such values stay far within the range of floats.
#define LARGEST_VALUE 1e12
#define SMALLEST_MAGNITUDE 1e-12
// It also covers the rounding of a lane's sum of gains over a task.
#define RELATIVE_SLACK(d) ((double)((d) + TASK_ROWS / LANES + 8) * 0x1p-23)
// The tile compares a panel with this many trials at a time.
#define ABREAST 4
#define ABSOLUTE_SLACK (4 * WIDEST * FLT_MIN)
// Transposing the rows takes half of a pass. So a table of at most this many bytes is transposed
// only once, if there are enough seeds to repay the copy.
#define MOST_KEPT_BYTES (16 << 20)
#define FEWEST_SEEDS_TO_KEEP 32

bool fits_the_tile(const seeding *s) {
    const matrix *X = &s->distances.rows;
    return X->type == REAL_TYPE && !is_sparse(X) && !X->row_scale && !s->weights &&
           X->n_cols <= WIDEST && s->magnitude > SMALLEST_MAGNITUDE && s->magnitude < LARGEST_VALUE;
}

// A panel of rows, and what is known of them.
typedef struct {
    const real *panel;
    vec raised[TILE_VECS];
    ivec may_win[TILE_VECS]; // A bit for each trial.
} row_panel;

// `rows` must fill a whole panel. The hardware cannot follow several short streams, so each load
// prefetches the same features of the row one panel later.
INLINE void load_panel(const matrix *X, selection rows, int64_t d, real *panel) {
    FOR_TILE_VECS(v) {
        const real *from[LANES];
        FOR_UNROLLED(lane, LANES)
            from[lane] = (const real *)X->values + selected(rows, v * LANES + lane) * d;
        for (int64_t j = 0; j < d; j += LANES) {
            vec x[LANES];
            FOR_UNROLLED(lane, LANES) {
                if (d > 2 * LANES) prefetch_beyond(from[lane] + j, PANEL * d * sizeof(real));
                x[lane] = j + LANES <= d ? vec_load(from[lane] + j)
                                         : vec_load_first(from[lane] + j, d - j);
            }
            vec_transpose(x, LANES);
            FOR_UNROLLED(i, LANES) vec_store(panel + (j + i) * PANEL + v * LANES, x[i]);
        }
    }
}

static status pack_task(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const seeding *s = argument;
    const matrix *X = &s->distances.rows;
    selection rows = block_of(s->n, TASK_ROWS, task);
    real *panels = (real *)s->panels + rows.first * X->n_cols;
    for (int64_t first = 0; first + PANEL <= rows.count; first += PANEL)
        pack_panel(X, slice(rows, first, PANEL), all_features(X), NULL, panels + first * X->n_cols);
    return OK;
}

status keep_panels(seeding *s, arena *memory, int64_t n_clusters) {
    int64_t size = s->n * s->distances.rows.n_cols;
    if (n_clusters < FEWEST_SEEDS_TO_KEEP || size * sizeof(real) > MOST_KEPT_BYTES) return OK;
    real *panels;
    ALLOCATE(memory, panels, size);
    s->panels = panels;
    return parallel_for(s->ctx, s->n_tasks, pack_task, s);
}

INLINE void meet_trials(int n_trials, row_panel *rows, int64_t d, const real *const *trials,
                        int64_t first, vec *gains) {
    const tile_shape shape = {n_trials, TILE_VECS};
    tile left;
    FOR_TILE(shape, r, v) left[r][v] = rows->raised[v];
    tile_accumulate(left, subtract_squared_difference, NULL, shape, rows->panel, trials + first, d);
    FOR_UNROLLED(r, n_trials) {
        vec sum = gains[first + r], bit = (vec)splat_int((lane_int)(1u << (first + r)));
        FOR_TILE_VECS(v) {
            sum += vec_max(left[r][v], splat(0));
            rows->may_win[v] |= (ivec)vec_where(lanes_less(splat(0), left[r][v]), bit, splat(0));
        }
        gains[first + r] = sum;
    }
}

// These are a task's results, indexed by position in its list of exposed rows.
typedef struct {
    lane_int may_win[TASK_ROWS + PANEL];
    int32_t contested[TASK_ROWS + PANEL + 16], *end;
    vec gains[MOST_TRIALS];
} findings;

INLINE void bound_panel(const seeding *s, selection exposed, int64_t first, int64_t d, real *panel,
                        const real *const *trials, findings *found) {
    selection rows = slice(exposed, first, PANEL);
    vec *gains = found->gains;
    int32_t filled[PANEL];
    double gathered[PANEL];
    const double *closest = s->closest + rows.first;
    row_panel met = {panel};
    if (rows.index || rows.count < PANEL) {
        for (int64_t i = 0; i < PANEL; i++) {
            filled[i] = (int32_t)selected(rows, min_int(i, rows.count - 1));
            gathered[i] = i < rows.count ? s->closest[filled[i]] : -INFINITY;
        }
        closest = gathered;
        load_panel(&s->distances.rows, row_list(filled, PANEL), d, panel);
    } else if (s->panels) {
        met.panel = (const real *)s->panels + rows.first * d;
    } else {
        load_panel(&s->distances.rows, row_range(rows.first, PANEL), d, panel);
    }
    FOR_TILE_VECS(v) {
        vec rounded = {0};
        FOR_UNROLLED(lane, LANES) rounded[lane] = (real)closest[v * LANES + lane];
        met.raised[v] = rounded * (real)(1 + RELATIVE_SLACK(d)) + ABSOLUTE_SLACK;
    }
    int64_t t = 0, n_trials = s->trials.count;
    for (; t + ABREAST <= n_trials; t += ABREAST) meet_trials(ABREAST, &met, d, trials, t, gains);
    if (n_trials - t == 3) meet_trials(3, &met, d, trials, t, gains);
    else if (n_trials - t == 2) meet_trials(2, &met, d, trials, t, gains);
    else if (n_trials - t == 1) meet_trials(1, &met, d, trials, t, gains);
    FOR_TILE_VECS(v) {
        store_ints(found->may_win + first + v * LANES, met.may_win[v]);
        vec masks = __builtin_convertvector(met.may_win[v], vec);
        unsigned lost = mask_bits(lanes_equal(masks, splat(0)));
        found->end = append_lanes(found->end, ~lost & first_lanes(LANES), first + v * LANES);
    }
}

status bound_gains_on_tile(void *argument, int64_t task, __attribute__((unused)) int worker) {
    SCOPED_ARENA(memory);
    seeding *s = argument;
    const matrix *X = &s->distances.rows;
    int64_t d = X->n_cols, unchecked = 0;
    real *panel;
    ALLOCATE(&memory, panel, round_up(d, LANES) * PANEL);
    int32_t listed[TASK_ROWS + 16];
    selection exposed = rows_to_bound(s, task, listed);
    const real *trials[MOST_TRIALS];
    findings found;
    found.end = found.contested;
    memset(found.gains, 0, sizeof found.gains);
    for (int64_t t = 0; t < s->trials.count; t++) trials[t] = dense_row(X, s->trials.index[t]);
    for (int64_t first = 0; first < exposed.count; first += PANEL) {
        TRY(check_after(s->ctx, d * PANEL, &unchecked));
        bound_panel(s, exposed, first, d, panel, trials, &found);
    }
    for (int64_t t = 0; t < s->trials.count; t++)
        s->gains[task * MOST_TRIALS + t] = sum_of_lanes(found.gains[t]);
    s->n_contested[task] = (int32_t)(found.end - found.contested);
    contested_row *contested = s->contested + task * TASK_ROWS;
    for (const int32_t *i = found.contested; i < found.end; i++)
        *contested++ = (contested_row){(int32_t)selected(exposed, *i), (uint32_t)found.may_win[*i]};
    return OK;
}
