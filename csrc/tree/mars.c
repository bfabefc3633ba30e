// The knot search of MARS (Friedman 1991). For a parent term p and a feature x, the pair of hinges
// at a knot t spans the same space as b = p x and either one of the hinges, c. Their reduction of
// the sum of squares follows from their products with the residuals and with an orthonormal basis
// of the model. As t moves along the sorted rows, each product changes by the step times a running
// sum.
//
// One sweep runs from each end of the range to its middle, so c is always the smaller hinge. With
// an outlier, the other would be almost equal to b. Ties: the highest knot.
#include "simd/pack.h"
#include "tree/tree.h"

// If less than this fraction of a column lies outside the model's span, it adds only rounding
// error.
#define DEPENDENT 1e-9
#define PREFETCH_AHEAD 12

typedef struct {
    const context *ctx;
    const knot_search *search;
    double *results;
} knot_job;

// The hinge at the value reached so far, over the rows that have been passed.
typedef struct {
    double *slopes, *products;  // Sums of p z, and of c z, for each column z of `rows`.
    double mass, first, square; // Sums of p^2, p c and c^2.
} hinge;

INLINE void move_knot(hinge *h, int64_t width, double step, double parent, const double *row) {
    for (int64_t k = 0; k < width; k += LANES) {
        vec slope = vec_load(h->slopes + k);
        vec_store(h->products + k, vec_fma(vec_load(h->products + k), slope, splat(step)));
        vec_store(h->slopes + k, vec_fma(slope, vec_load(row + k), splat(parent)));
    }
    h->square += step * (2 * h->first + step * h->mass);
    h->first += step * h->mass;
    h->mass += parent * parent;
}

// What is kept of the hinge at each allowed knot, until the linear term is known at the end.
typedef struct {
    int64_t count, size;
    double *values; // For each: the knot, its sums of p c and c^2, and its products.
} knot_list;

// Computes the gain of each knot, and keeps the best in `result`. `linear` is b = p (x - middle).
static void weigh_knots(const knot_search *search, const knot_list *knots, const hinge *linear,
                        double middle, double *result) {
    int64_t n_outputs = search->n_outputs, n_basis = search->n_basis;
    const double *b = linear->products;
    double b_outside = linear->square - dot(b + n_outputs, b + n_outputs, n_basis);
    bool has_linear = b_outside > DEPENDENT * linear->square;
    result[0] = result[2] = has_linear ? dot(b, b, n_outputs) / b_outside : 0;
    for (const double *knot = knots->values; knot < knots->values + knots->count * knots->size;
         knot += knots->size) {
        const double *c = knot + 3;
        // Where c is not 0, b = +-c + p (knot - middle), which gives their product.
        double shared = (knot[0] > middle ? knot[2] : -knot[2]) + (knot[0] - middle) * knot[1] -
                        dot(c + n_outputs, b + n_outputs, n_basis);
        double along = has_linear ? shared / b_outside : 0, gain = 0;
        double outside = knot[2] - dot(c + n_outputs, c + n_outputs, n_basis) - along * shared;
        if (!(outside > DEPENDENT * knot[2])) continue;
        for (int64_t k = 0; k < n_outputs; k++)
            gain += (c[k] - along * b[k]) * (c[k] - along * b[k]) / outside;
        if (result[2] + gain > result[0] * (1 + 1e-10)) {
            result[0] = result[2] + gain;
            result[1] = knot[0];
        }
    }
}

// One parent and feature. Rows where the parent is 0 do not count.
typedef struct {
    const knot_job *job;
    const double *parents, *values;
    const int32_t *order;
    int64_t width, n_support;
    int64_t first_knot, min_span; // In rows from the highest.
    double middle;
    knot_list knots;
} sweep;

// Moves the knot from the highest value (direction -1) or the lowest (1) to the middle.
static status run_sweep(const sweep *s, int direction, hinge *h) {
    const knot_search *search = s->job->search;
    int64_t n = search->n, passed = 0,
            last_knot = s->first_knot + (s->knots.count - 1) * s->min_span;
    int64_t position = direction < 0 ? 0 : s->knots.count - 1;
    int64_t due = direction < 0 ? s->first_knot : s->n_support - 1 - last_knot;
    double at = s->middle;
    for (int64_t i = direction < 0 ? n - 1 : 0;
         i >= 0 && i < n && (s->values[i] > s->middle) == (direction < 0); i += direction) {
        if (i % 65536 == 65535) TRY(checkpoint(s->job->ctx));
        int64_t row = s->order[i],
                ahead = s->order[clamp_int(i + direction * PREFETCH_AHEAD, 0, n - 1)];
        __builtin_prefetch(s->parents +
                           s->order[clamp_int(i + 2 * direction * PREFETCH_AHEAD, 0, n - 1)]);
        if (s->parents[ahead] != 0)
            prefetch_bytes(search->rows + ahead * search->stride, s->width * sizeof(double));
        if (s->parents[row] == 0) continue;
        move_knot(h, s->width, fabs(at - s->values[i]), s->parents[row],
                  search->rows + row * search->stride);
        at = s->values[i];
        if (passed++ != due || position < 0 || position >= s->knots.count) continue;
        double *knot = s->knots.values + position * s->knots.size;
        knot[0] = at;
        knot[1] = h->first;
        knot[2] = h->square;
        memcpy(knot + 3, h->products, s->width * sizeof *knot);
        due += s->min_span;
        position -= direction;
    }
    move_knot(h, s->width, fabs(at - s->middle), 0, search->rows);
    return OK;
}

static status search_candidate(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    const knot_job *job = argument;
    const knot_search *search = job->search;
    const int64_t *candidate = search->candidates + 4 * task, n = search->n,
                  end_span = candidate[3];
    sweep s = {job,
               search->terms + candidate[0] * n,
               search->values + candidate[1] * n,
               search->orders + candidate[1] * n,
               round_up(search->n_outputs + search->n_basis, LANES),
               .min_span = candidate[2]};
    for (int64_t row = 0; row < n; row++) s.n_support += s.parents[row] != 0;
    int64_t low = 0, high = n - 1;
    while (low < high && s.parents[s.order[low]] == 0) low++;
    while (low < high && s.parents[s.order[high]] == 0) high--;
    s.middle = s.values[low] / 2 + s.values[high] / 2;
    // Knots are min_span rows apart, and centered between the two ends that are kept clear. A row
    // that is left over goes to the upper end, as in R's earth.
    int64_t room = s.n_support - 1 - end_span - end_span;
    s.first_knot = end_span + (max_int(0, room) % s.min_span + 1) / 2;
    s.knots = (knot_list){room < 0 ? 0 : room / s.min_span + 1, 3 + s.width};
    ALLOCATE(&memory, s.knots.values, s.knots.count * s.knots.size);
    hinge hinges[2] = {0};
    for (int side = 0; side < 2; side++) {
        ALLOCATE_ZEROS(&memory, hinges[side].slopes, s.width);
        ALLOCATE_ZEROS(&memory, hinges[side].products, s.width);
        TRY(run_sweep(&s, 2 * side - 1, &hinges[side]));
    }
    for (int64_t k = 0; k < s.width; k++) hinges[0].products[k] -= hinges[1].products[k];
    hinges[0].square += hinges[1].square;
    job->results[3 * task + 1] = s.values[low];
    weigh_knots(search, &s.knots, &hinges[0], s.middle, job->results + 3 * task);
    return OK;
}

status best_knots(const context *ctx, const knot_search *search, double *results) {
    return parallel_for(ctx, search->n_candidates, search_candidate,
                        &(knot_job){ctx, search, results});
}
