// Keeps one bound for each row (Hamerly 2010), for few centers or few features. Only the difference
// of the lower and upper bound is stored. It is the margin by which the row's center beats all
// others.
//
// In each iteration a margin shrinks by a loss: the drift of the row's center plus the largest
// drift of any other.
#include "kmeans/lloyd.h"

typedef struct {
    float *margins;
    float *losses; // This is how much the last drift shrinks each cluster's margins.
} hamerly;

static status init(lloyd_state *km, arena *memory) {
    hamerly *bounds;
    ALLOCATE(memory, bounds, 1);
    ALLOCATE(memory, bounds->margins, km->n);
    ALLOCATE(memory, bounds->losses, km->k);
    km->bounds = bounds;
    return OK;
}

static status loosen(lloyd_state *km) {
    hamerly *bounds = km->bounds;
    int64_t fastest = 0;
    double runner_up = 0;
    for (int64_t c = 1; c < km->k; c++) {
        runner_up = fmax(runner_up, fmin(km->drift[c], km->drift[fastest]));
        if (km->drift[c] > km->drift[fastest]) fastest = c;
    }
    for (int64_t c = 0; c < km->k; c++) {
        double other_drift = c == fastest ? runner_up : km->drift[fastest];
        bounds->losses[c] = bound_above(&km->search, km->drift[c] + other_drift);
    }
    return OK;
}

// Subtracts the loss from each margin, and lists the rows that have none left.
static int64_t list_unsure(const lloyd_state *km, selection rows, int32_t *unsure) {
    const hamerly *bounds = km->bounds;
    float *margins = bounds->margins;
    const float *losses = bounds->losses;
    const int32_t *labels = km->labels;
    int32_t *end = unsure;
    int64_t row = rows.first, last = rows.first + rows.count;
    for (; row + LANES <= last; row += LANES) {
        vec left = (vec_load(margins + row) - vec_lookup(losses, labels + row)) * ROUND_DOWN;
        vec_store(margins + row, left);
        end = append_lanes(end, ~mask_bits(lanes_less(splat(0), left)) & first_lanes(LANES), row);
    }
    for (; row < last; row++) {
        margins[row] = (margins[row] - losses[labels[row]]) * ROUND_DOWN;
        if (!(margins[row] > 0)) *end++ = (int32_t)row;
    }
    return end - unsure;
}

static status assign(lloyd_state *km, selection all, int worker, move **moves) {
    hamerly *bounds = km->bounds;
    float *margins = bounds->margins;
    int32_t listed[MOST_ROWS_PER_TASK + 16], *labels = km->labels;
    selection rows = km->n_assignments ? row_list(listed, list_unsure(km, all, listed)) : all;
    move *end = *moves;
    for (int64_t first = 0; first < rows.count; first += SEARCH_ROWS) {
        selection batch = slice(rows, first, SEARCH_ROWS);
        search_result found;
        TRY(search_rows(&km->search, worker, batch, &found, NULL));
        if (rows.index) prefetch_rows(km->search.X, slice(rows, first + batch.count, PANEL));
        int32_t moved[SEARCH_ROWS + 16], *last = moved;
        for (int64_t i = 0; i < batch.count; i += LANES) {
            unsigned changed = 0;
            for (int64_t lane = 0; lane < min_int(LANES, batch.count - i); lane++) {
                int64_t row = selected(batch, i + lane);
                margins[row] = found.lower[i + lane] - found.upper[i + lane];
                changed |= (unsigned)(labels[row] != found.label[i + lane]) << lane;
            }
            last = append_lanes(last, changed, i);
        }
        for (int32_t *i = moved; i < last; i++)
            relabel(labels, &end, selected(batch, *i), found.label[*i]);
    }
    *moves = end;
    return OK;
}

bool margins_are_thin(const lloyd_state *km) {
    const int64_t n_sampled = 256, n_allowed = n_sampled / 16;
    int64_t n_thin = 0;
    for (int64_t i = 0; i < n_sampled; i++) {
        int64_t row = i * km->n / n_sampled;
        n_thin += ((hamerly *)km->bounds)->margins[row] <
                  bound_above(&km->search, 2 * km->drift[km->labels[row]]);
    }
    return n_thin > n_allowed;
}

static void forget(lloyd_state *km, int64_t row) { ((hamerly *)km->bounds)->margins[row] = 0; }

const bounds_method hamerly_bounds = {init, loosen, assign, forget};
