// Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007): minimize
// D(A, prior) + gamma sum D(xi[c], target[c]), with D the LogDet divergence, subject to
// v' A v <= xi[c] for the difference v of each similar pair and >= xi[c] for each dissimilar one.
//
// Each Bregman projection starts from the last one's matrix, so the pairs are taken in turn on one
// thread.
#include "metric_learning/metric_learning.h"
#include "runtime/memory.h"
#include "simd/vec.h"

#define GOLDEN_SECTION 0.6180339887498949
#define VALUES_BETWEEN_CHECKS (1 << 20)

// w = A v, as a sum of the rows of the symmetric A. Returns v' A v.
static double multiply(const double *A, int64_t d, int64_t stride, const double *v, double *w) {
    vec total = {0};
    for (int64_t j = 0; j < d; j += LANES) vec_store(w + j, splat(0));
    int64_t i = 0;
    for (; i + 4 <= d; i += 4)
        for (int64_t j = 0; j < d; j += LANES) {
            vec sum = vec_load(w + j);
            FOR_UNROLLED(r, 4)
                sum = vec_fma(sum, splat(v[i + r]), vec_load(A + (i + r) * stride + j));
            vec_store(w + j, sum);
        }
    for (; i < d; i++)
        for (int64_t j = 0; j < d; j += LANES)
            vec_store(w + j, vec_fma(vec_load(w + j), splat(v[i]), vec_load(A + i * stride + j)));
    for (int64_t j = 0; j < d; j += LANES)
        total = vec_fma(total, vec_load(w + j), vec_load_first(v + j, min_int(LANES, d - j)));
    return sum_of_lanes(total);
}

// A += beta w w'. Both factors take the root of beta, which keeps A symmetric to the bit.
static void add_outer(double *A, int64_t d, int64_t stride, double beta, double *w) {
    double root = sqrt(fabs(beta)), sign = copysign(1, beta);
    for (int64_t j = 0; j < d; j += LANES) vec_store(w + j, vec_load(w + j) * root);
    for (int64_t i = 0; i < d; i++) {
        vec factor = splat(sign * w[i]);
        for (double *at = A + i * stride, *from = w; from < w + d; at += LANES, from += LANES)
            vec_store(at, vec_fma(vec_load(at), factor, vec_load(from)));
    }
}

// Each sweep visits the m pairs with a different stride. In a fixed order, the corrections of
// similar pairs keep undoing each other, and convergence takes many times as long.
static int64_t step_of_sweep(int64_t sweep, int64_t m) {
    int64_t step = (int64_t)(fmod((double)(sweep + 1) * GOLDEN_SECTION, 1) * (double)m);
    while (common_divisor(m, step) != 1) step++;
    return step;
}

status itml(context *ctx, const itml_problem *problem, double *A, itml_result *fit) {
    SCOPED_ARENA(memory);
    int64_t m = problem->differences.n_rows, d = problem->differences.n_cols;
    int64_t stride = round_up(d, LANES),
            between_checks = ceil_div(VALUES_BETWEEN_CHECKS, d * stride);
    double *padded, *w, *lambda, *xi = problem->targets, gamma = problem->gamma;
    ALLOCATE_ZEROS(&memory, padded, d * stride);
    ALLOCATE_ZEROS(&memory, lambda, m);
    ALLOCATE(&memory, w, stride);
    for (int64_t i = 0; i < d; i++) memcpy(padded + i * stride, A + i * d, d * sizeof *A);
    for (*fit = (itml_result){0}; fit->n_iter < problem->max_iter && !fit->converged;
         fit->n_iter++) {
        double change = 0, size = 0;
        int64_t step = step_of_sweep(fit->n_iter, m);
        for (int64_t i = 0, c = 0; i < m; i++, c += step - (c + step >= m ? m : 0)) {
            if (i % between_checks == 0) TRY(checkpoint(ctx));
            double p = multiply(padded, d, stride, dense_row(&problem->differences, c), w);
            if (!(p > 0)) continue; // The rows are equal, so no metric can separate them.
            double s = c < problem->n_similar ? 1 : -1;
            double alpha = fmin(lambda[c], s * gamma / (gamma + 1) * (1 / p - 1 / xi[c]));
            lambda[c] -= alpha;
            change += fabs(alpha);
            size += lambda[c];
            if (alpha == 0) continue;
            xi[c] = 1 / (1 / xi[c] + s * alpha / gamma);
            add_outer(padded, d, stride, s * alpha / (1 - s * alpha * p), w);
        }
        if (!isfinite(change)) return OVERFLOWED;
        fit->converged = change <= problem->tol * size;
        report_progress(ctx, (double)(fit->n_iter + 1) / (double)problem->max_iter);
    }
    for (int64_t i = 0; i < d; i++) memcpy(A + i * d, padded + i * stride, d * sizeof *A);
    return OK;
}
