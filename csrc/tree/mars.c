// The knot search of MARS (Friedman 1991). For a parent term p and a feature x, the pair of hinges
// at a knot t spans the same as b = p x and c = p max(0, x - t). What they take off the sum of
// squares follows from their products with the residuals and with an orthonormal basis of the
// model, and as t moves down the sorted rows, each product changes by the step times a running sum.
// Ties: the highest knot.
#include "simd/pack.h"
#include "tree/tree.h"

// A column of which less than this share lies outside the model adds nothing but rounding.
#define DEPENDENT 1e-9
#define PREFETCH_AHEAD 12

typedef struct {
    const context *ctx;
    const knot_search *search;
    double *results;
} knot_job;

// The hinge at the value reached so far, over the rows above it.
typedef struct {
    double *slopes, *products;  // Sums of p z, and of c z, for each column z of `rows`.
    double mass, first, square; // Sums of p^2, p c and c^2.
} hinge;

INLINE void lower_knot(hinge *h, int64_t width, double step, double parent, const double *row) {
    for (int64_t k = 0; k < width; k += LANES) {
        vec slope = vec_load(h->slopes + k);
        vec_store(h->products + k, vec_fma(vec_load(h->products + k), slope, splat(step)));
        vec_store(h->slopes + k, vec_fma(slope, vec_load(row + k), splat(parent)));
    }
    h->square += step * (2 * h->first + step * h->mass);
    h->first += step * h->mass;
    h->mass += parent * parent;
}

static double dot(const double *a, const double *b, int64_t count) {
    vec sums = {0};
    for (int64_t k = 0; k < count; k += LANES)
        sums = vec_fma(sums, vec_load_first(a + k, min_int(LANES, count - k)), vec_load(b + k));
    return sum_of_lanes(sums);
}

// What is kept of the hinge at each allowed knot, until the linear term is known at the end.
typedef struct {
    int64_t count, size;
    double *values; // For each: the knot, its sums of p c and c^2, and its products.
} knot_list;

static void weigh_knots(const knot_search *search, const knot_list *knots, const hinge *linear,
                        double lowest, double *result) {
    int64_t n_outputs = search->n_outputs, n_basis = search->n_basis;
    const double *b = linear->products;
    double b_outside = linear->square - dot(b + n_outputs, b + n_outputs, n_basis);
    bool has_linear = b_outside > DEPENDENT * linear->square;
    result[0] = result[2] = has_linear ? dot(b, b, n_outputs) / b_outside : 0, result[1] = lowest;
    for (const double *knot = knots->values; knot < knots->values + knots->count * knots->size;
         knot += knots->size) {
        const double *c = knot + 3;
        // Above the knot b = c + p (knot - lowest), which gives their product.
        double shared =
            knot[2] + (knot[0] - lowest) * knot[1] - dot(c + n_outputs, b + n_outputs, n_basis);
        double along = has_linear ? shared / b_outside : 0, gain = 0;
        double outside = knot[2] - dot(c + n_outputs, c + n_outputs, n_basis) - along * shared;
        if (!(outside > DEPENDENT * knot[2])) continue;
        for (int64_t k = 0; k < n_outputs; k++)
            gain += (c[k] - along * b[k]) * (c[k] - along * b[k]) / outside;
        if (result[2] + gain > result[0] * (1 + 1e-10))
            result[0] = result[2] + gain, result[1] = knot[0];
    }
}

static status search_candidate(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    const knot_job *job = argument;
    const knot_search *search = job->search;
    const int64_t *candidate = search->candidates + 4 * task, n = search->n,
                  min_span = candidate[2], end_span = candidate[3];
    const double *parents = search->terms + candidate[0] * n,
                 *values = search->values + candidate[1] * n;
    const int32_t *order = search->orders + candidate[1] * n;
    int64_t width = round_up(search->n_outputs + search->n_basis, LANES), n_support = 0, rank = 0;
    for (int64_t row = 0; row < n; row++) n_support += parents[row] != 0;
    hinge h = {0};
    knot_list knots = {0, 3 + width};
    ALLOCATE_ZEROS(&memory, h.slopes, width);
    ALLOCATE_ZEROS(&memory, h.products, width);
    ALLOCATE(&memory, knots.values, (n_support / min_span + 1) * knots.size);
    // Knots are min_span rows apart, and centred between the two ends that are kept clear.
    int64_t last = n_support - 1 - end_span,
            next = end_span + max_int(0, last - end_span) % min_span / 2;
    double at = 0;
    for (int64_t i = n - 1; i >= 0; i--) {
        if (i % 65536 == 65535) TRY(checkpoint(job->ctx));
        int64_t ahead = order[max_int(i - PREFETCH_AHEAD, 0)];
        __builtin_prefetch(parents + order[max_int(i - 2 * PREFETCH_AHEAD, 0)]);
        if (parents[ahead] != 0)
            prefetch_bytes(search->rows + ahead * search->stride, width * sizeof(double));
        if (parents[order[i]] == 0) continue;
        lower_knot(&h, width, rank ? at - values[i] : 0, parents[order[i]],
                   search->rows + order[i] * search->stride);
        at = values[i];
        if (rank++ != next || next > last) continue;
        double *knot = knots.values + knots.count++ * knots.size;
        knot[0] = at, knot[1] = h.first, knot[2] = h.square;
        memcpy(knot + 3, h.products, width * sizeof *knot);
        next += min_span;
    }
    weigh_knots(search, &knots, &h, at, job->results + 3 * task);
    return OK;
}

status best_knots(const context *ctx, const knot_search *search, double *results) {
    return parallel_for(ctx, search->n_candidates, search_candidate,
                        &(knot_job){ctx, search, results});
}
