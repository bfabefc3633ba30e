// The costs of centroid, median and Bregman linkage, from each cluster's size and mean alone.
// Merging can bring a cluster nearer to a third, so only the greedy method is valid for them.
//
// The Bregman cost is what the merge adds to the total divergence from the means:
//     n_a D(a, m) + n_b D(b, m) = n_a phi(a) + n_b phi(b) - (n_a + n_b) phi(m).
#include "hierarchy/merges.h"
#include "simd/exp_log.h"

#define VALUES_PER_TASK (1 << 14)
// If cancellation shrinks the right-hand form below this share of its terms, the left is used.
#define CANCELED 1e-4

typedef struct {
    cost_model model;
    linkage_method method;
    const divergence *phi;
    int64_t d, stride;
    double *high, *low; // Feature by feature.
    double *sizes;
    double *potentials, *magnitudes; // phi of each mean, and the size of the terms that make it up.
    double *merged;                  // A task's merged means, row by row, for a custom phi.
} centroids;

static status squared_costs(cost_model *model, int64_t slot, selection others, bool is_new,
                            const double *closed, double *out) {
    (void)is_new;
    (void)closed;
    const centroids c = *(centroids *)model;
    for (int64_t j = others.first, end = j + others.count; j < end; j += LANES) {
        vec sums = {0};
        for (int64_t at = 0; at < c.d * c.stride; at += c.stride) {
            vec gap = (vec_load(c.high + at + j) - c.high[at + slot]) +
                      (vec_load(c.low + at + j) - c.low[at + slot]);
            sums += gap * gap;
        }
        vec_store_first(out + j, sums, min_int(LANES, end - j));
    }
    return OK;
}

INLINE vec potential_terms(divergence_kind kind, vec x) {
    return kind == BREGMAN_KL ? vec_where(lanes_less(splat(0), x), x * vec_log(x), splat(0))
                              : -vec_log(x);
}

static double careful_cost(const centroids *c, int64_t a, int64_t b) {
    double cost = 0, share = c->sizes[a] / (c->sizes[a] + c->sizes[b]);
    for (int64_t at = 0; at < c->d * c->stride; at += c->stride) {
        double x = c->high[at + a], y = c->high[at + b],
               mean = x == y ? x : x * share + y * (1 - share);
        cost += c->sizes[a] * divergence_term(c->phi->kind, x, mean) +
                c->sizes[b] * divergence_term(c->phi->kind, y, mean);
    }
    return cost;
}

static status logarithmic_costs(cost_model *model, int64_t slot, selection others, bool is_new,
                                const double *closed, double *out) {
    (void)is_new;
    const centroids c = *(centroids *)model;
    for (int64_t j = others.first, end = j + others.count; j < end; j += LANES) {
        unsigned open =
            mask_bits(lanes_equal(vec_load(closed + j), splat(0))) & first_lanes(end - j);
        if (!open) continue;
        vec sizes = vec_load(c.sizes + j), total = sizes + c.sizes[slot], merged = {0};
        vec own_share = c.sizes[slot] / total, share = sizes / total;
        for (int64_t at = 0; at < c.d * c.stride; at += c.stride)
            merged += potential_terms(c.phi->kind, vec_load(c.high + at + j) * share +
                                                       c.high[at + slot] * own_share);
        vec costs = sizes * vec_load(c.potentials + j) + c.sizes[slot] * c.potentials[slot] -
                    total * merged;
        vec noise =
            (sizes * vec_load(c.magnitudes + j) + c.sizes[slot] * c.magnitudes[slot]) * CANCELED;
        vec_store_first(out + j, costs, min_int(LANES, end - j));
        FOR_EACH_BIT(lane, mask_bits(lanes_at_most(costs, noise)) & open)
            out[j + lane] = careful_cost(&c, slot, j + lane);
    }
    return OK;
}

static status custom_costs(cost_model *model, int64_t slot, selection others, bool is_new,
                           const double *closed, double *out) {
    (void)is_new;
    const centroids c = *(centroids *)model;
    for (int64_t first = 0; first < others.count; first += model->slots_per_task) {
        selection part = slice(others, first, model->slots_per_task);
        double *values = c.merged + model->slots_per_task * c.d;
        int64_t count = 0;
        for (int64_t j = part.first; j < part.first + part.count; j++) {
            double share = c.sizes[j] / (c.sizes[j] + c.sizes[slot]);
            for (int64_t f = 0; !closed[j] && f < c.d; f++) {
                double own = c.high[f * c.stride + slot];
                c.merged[count * c.d + f] = own + (c.high[f * c.stride + j] - own) * share;
            }
            count += !closed[j];
        }
        if (count && c.phi->potentials(c.phi->user, c.merged, count, values)) return INTERRUPTED;
        for (int64_t j = part.first; j < part.first + part.count; j++) {
            if (closed[j]) continue;
            out[j] = larger(0, c.sizes[j] * (c.potentials[j] - *values) +
                                   c.sizes[slot] * (c.potentials[slot] - *values));
            values++;
        }
    }
    return OK;
}

static status set_potential(centroids *c, int64_t slot) {
    if (c->method != BREGMAN) return OK;
    c->potentials[slot] = c->magnitudes[slot] = 0;
    for (int64_t f = 0; f < c->d; f++) {
        double x = c->high[f * c->stride + slot];
        if (c->phi->kind == BREGMAN_CUSTOM) {
            c->merged[f] = x;
            continue;
        }
        double term = potential_terms(c->phi->kind, splat(x))[0];
        c->potentials[slot] += term;
        c->magnitudes[slot] += fabs(term) + (c->phi->kind == BREGMAN_KL ? x : 1);
    }
    bool failed = c->phi->kind == BREGMAN_CUSTOM &&
                  c->phi->potentials(c->phi->user, c->merged, 1, &c->potentials[slot]);
    return failed ? INTERRUPTED : OK;
}

static status merge(cost_model *model, int64_t a, int64_t b, double cost, double *height) {
    centroids *c = (centroids *)model;
    c->sizes[b] += c->sizes[a];
    double share = c->method == MEDIAN ? 0.5 : c->sizes[a] / c->sizes[b];
    for (int64_t at = 0; at < c->d * c->stride; at += c->stride)
        move_mean(&c->high[at + b], &c->low[at + b], c->high[at + a], c->low[at + a], share);
    *height = c->method == BREGMAN ? cost : sqrt(cost);
    return set_potential(c, b);
}

status centroid_linkage(context *ctx, linkage_method method, const matrix *X, const divergence *phi,
                        double *Z) {
    SCOPED_ARENA(memory);
    int64_t n = X->n_rows, d = X->n_cols;
    divergence_kind kind = method == BREGMAN ? phi->kind : BREGMAN_SQUARED;
    centroids c = {{n, round_up(ceil_div(VALUES_PER_TASK, d), LANES), NULL, squared_costs, merge},
                   method,
                   phi,
                   d,
                   tree_stride(n)};
    if (kind != BREGMAN_SQUARED)
        c.model.costs = kind == BREGMAN_CUSTOM ? custom_costs : logarithmic_costs;
    merge_list merges;
    TRY(merges_init(&merges, &memory, n));
    ALLOCATE_ZEROS(&memory, c.high, d * c.stride);
    ALLOCATE_ZEROS(&memory, c.low, d * c.stride);
    ALLOCATE_ZEROS(&memory, c.sizes, c.stride);
    ALLOCATE_ZEROS(&memory, c.potentials, c.stride);
    ALLOCATE_ZEROS(&memory, c.magnitudes, c.stride);
    if (kind == BREGMAN_CUSTOM) {
        ALLOCATE(&memory, c.merged, c.model.slots_per_task * (d + 1));
        ctx->n_threads = 1;
    }
    TRY(touch_pages(ctx, c.high, d * c.stride * sizeof *c.high));
    TRY(touch_pages(ctx, c.low, d * c.stride * sizeof *c.low));
    for (int64_t row = 0; row < n; row++) {
        if (row % BLOCK_ROWS == 0) TRY(checkpoint(ctx));
        for (int64_t f = 0; f < d; f++) c.high[f * c.stride + row] = dense_value(X, row, f);
        c.sizes[row] = 1;
        TRY(set_potential(&c, row));
    }
    TRY(merge_greedily(ctx, &c.model, &merges));
    return write_linkage(ctx, &merges, false, Z);
}
