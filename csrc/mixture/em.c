// The M step, and the iterations around it.
#include "linalg/cholesky.h"
#include "mixture/mixture.h"

// A component keeps at least this share of the weight, so that its logarithm is finite.
#define LEAST_WEIGHT (DBL_EPSILON * DBL_EPSILON)
// If a mean's squared shift exceeds this many times its new variance, that variance has lost four
// digits.
#define LARGEST_SQUARED_SHIFT 1e4

typedef struct {
    const context *ctx;
    mixture *model;
    atomic_bool singular;
    double *scratch; // Two factors for each worker.
} factor_job;

// With R'R the covariance, the factor U is the inverse of R.
static status factor_matrix(void *argument, int64_t c, int worker) {
    factor_job *job = argument;
    int64_t d = job->model->d, stride = cholesky_stride(d);
    const double *covariance = job->model->covariances + c * d * d;
    double *R = job->scratch + worker * 2 * cholesky_size(d), *U = R + cholesky_size(d);
    memset(R, 0, cholesky_size(d) * sizeof *R);
    for (int64_t i = 0; i < d; i++) {
        memcpy(R + i * stride + i, covariance + i * d + i, (d - i) * sizeof *R);
        R[d * stride + i] = fmax(4 * DBL_EPSILON * covariance[i * d + i], DBL_MIN);
    }
    bool is_singular;
    TRY(cholesky(job->ctx, R, d, stride, &is_singular));
    if (is_singular) {
        job->singular = true;
        return OK;
    }
    TRY(invert_cholesky(job->ctx, R, d, stride, U));
    for (int64_t i = 0; i < d; i++)
        memcpy(job->model->factors + (c * d + i) * d, U + i * stride, d * sizeof *U);
    return OK;
}

static status factor_covariances(const context *ctx, mixture *model, bool *singular) {
    SCOPED_ARENA(memory);
    factor_job job = {ctx, model, false};
    if (has_matrices(model->kind)) {
        int64_t n_matrices = model->kind == TIED ? 1 : model->k;
        ALLOCATE(&memory, job.scratch, workers_for(ctx, n_matrices) * 2 * cholesky_size(model->d));
        TRY(parallel_for(ctx, n_matrices, factor_matrix, &job));
    } else {
        for (int64_t at = 0; at < covariance_size(model); at++) {
            if (!(model->covariances[at] >= DBL_MIN)) job.singular = true;
            model->factors[at] = 1 / sqrt(model->covariances[at]);
        }
    }
    *singular = job.singular;
    return OK;
}

static double total_weight(const moments *found, int64_t k) {
    double total = 0;
    for (int64_t c = 0; c < k; c++) total += found->weights[c];
    return total;
}

static bool is_alive(const moments *found, int64_t c, double total) {
    return found->weights[c] > LEAST_WEIGHT * total;
}

static void add_covariance(const moments *found, int64_t c, double total, mixture *model) {
    int64_t d = model->d;
    const double *sums = found->sums + c * d;
    double weight = found->weights[c];
    if (has_matrices(model->kind)) {
        const double *squares = found->squares + c * d * d;
        double *out = model->covariances + (model->kind == FULL) * c * d * d;
        double share = model->kind == TIED ? weight / total : 1;
        for (int64_t a = 0; a < d; a++)
            for (int64_t b = 0; b < d; b++)
                out[a * d + b] +=
                    share * (squares[a * d + b] / weight - sums[a] / weight * (sums[b] / weight));
        return;
    }
    for (int64_t a = 0; a < d; a++) {
        double shift = sums[a] / weight,
               variance = found->squares[c * d + a] / weight - shift * shift;
        if (model->kind == DIAGONAL) model->covariances[c * d + a] = variance;
        else model->covariances[c] += variance / (double)d;
    }
}

static void shift_means(const moments *found, const mixture *model, double *means) {
    double total = total_weight(found, model->k);
    for (int64_t c = 0; c < model->k; c++)
        for (int64_t at = c * model->d; is_alive(found, c, total) && at < (c + 1) * model->d; at++)
            means[at] = model->means[at] + found->sums[at] / found->weights[c];
}

// A component that no row belongs to keeps its mean, and has only the ridge for a covariance.
status maximize(const context *ctx, const moments *found, double ridge, mixture *model,
                bool *collapsed) {
    int64_t d = model->d, size = covariance_size(model);
    double total = total_weight(found, model->k);
    memset(model->covariances, 0, size * sizeof(double));
    for (int64_t c = 0; c < model->k; c++) {
        model->weights[c] = fmax(found->weights[c] / total, LEAST_WEIGHT);
        if (is_alive(found, c, total)) add_covariance(found, c, total, model);
        if (d >= 256) TRY(checkpoint(ctx));
    }
    shift_means(found, model, model->means);
    if (has_matrices(model->kind))
        for (int64_t row = 0; row < size / d; row++) model->covariances[row * d + row % d] += ridge;
    else
        for (int64_t at = 0; at < size; at++) model->covariances[at] += ridge;
    return factor_covariances(ctx, model, collapsed);
}

static bool has_canceled(const moments *found, const mixture *model, double ridge) {
    double total = total_weight(found, model->k);
    for (int64_t at = 0, d = model->d; at < model->k * d; at++) {
        if (!is_alive(found, at / d, total)) continue;
        double weight = found->weights[at / d], shift = found->sums[at] / weight;
        double square = found->squares[has_matrices(model->kind) ? at * d + at % d : at] / weight;
        if (shift * shift > LARGEST_SQUARED_SHIFT * (square - shift * shift + ridge)) return true;
    }
    return false;
}

bool find_safer_means(const moments *found, const mixture *model, double ridge, double *means) {
    if (!has_canceled(found, model, ridge)) return false;
    memcpy(means, model->means, model->k * model->d * sizeof *means);
    shift_means(found, model, means);
    return true;
}

status em_step(const context *ctx, const weighted_rows *data, const memberships *given,
               double ridge, mixture *model, double *log_likelihood, bool *collapsed) {
    SCOPED_ARENA(memory);
    int64_t k = model->k, d = model->d;
    moments found;
    double *anchors;
    ALLOCATE(&memory, found.weights, k * (1 + 2 * d + (has_matrices(model->kind) ? d * d : d)));
    found.sums = found.weights + k;
    anchors = found.sums + k * d;
    found.squares = anchors + k * d;
    TRY(gather_moments(ctx, data, model, given, model->means, &found));
    if (find_safer_means(&found, model, ridge, anchors)) {
        TRY(gather_moments(ctx, data, model, given, anchors, &found));
        memcpy(model->means, anchors, k * d * sizeof *anchors);
    }
    *log_likelihood = found.log_likelihood / total_weight(&found, k);
    return maximize(ctx, &found, ridge, model, collapsed);
}

status expectation_maximization(context *ctx, const weighted_rows *data, const em_options *options,
                                mixture *model, double *history, em_result *result) {
    *result = (em_result){result->lower_bound};
    while (result->n_iter < options->max_iter && !result->converged && !result->collapsed) {
        double previous = result->lower_bound;
        TRY(em_step(ctx, data, NULL, options->ridge, model, &result->lower_bound,
                    &result->collapsed));
        history[result->n_iter++] = result->lower_bound;
        result->converged = has_converged(previous, result->lower_bound, options->tol);
        report_progress(ctx, (double)result->n_iter / (double)options->max_iter);
    }
    return OK;
}
