// The C API's function for two-class SVMs.
#include "svm/svm.h"

#include <string.h>

#include "api/entries.h"

// This asymmetry, relative to the largest value, allows for a table that was computed in float32.
#define MOST_ASYMMETRY 1e-4
// This many rows are compared with their columns together, to use all of each cache line.
#define MIRRORED_ROWS 16

static coterie_status read_options(const coterie_smo_options *options, kernel_factor *factor) {
    static const struct {
        factor_kind kind;
        metric_kind source;
    } kinds[] = {
        [COTERIE_LINEAR] = {KERNEL_PLAIN, DOT},
        [COTERIE_POLYNOMIAL] = {KERNEL_POWER, DOT},
        [COTERIE_RBF] = {KERNEL_EXPONENTIAL, SQEUCLIDEAN},
        [COTERIE_SIGMOID] = {KERNEL_TANH, DOT},
        [COTERIE_LAPLACIAN] = {KERNEL_EXPONENTIAL, MANHATTAN},
        [COTERIE_PRECOMPUTED] = {KERNEL_PLAIN, PRECOMPUTED},
    };
    REQUIRE(options && HAS_KNOWN_SIZE(options));
    REQUIRE(options->kernel >= COTERIE_LINEAR && options->kernel <= COTERIE_PRECOMPUTED);
    REQUIRE(options->C > 0 && options->tol > 0 && isfinite(options->tol));
    REQUIRE(options->max_iter >= 1 && options->cache_bytes >= 0);
    factor_kind kind = kinds[options->kernel].kind;
    *factor = (kernel_factor){
        .kind = kind,
        .source.kind = kinds[options->kernel].source,
        .gamma = kind == KERNEL_PLAIN ? 1 : options->gamma,
        .coef0 = kind == KERNEL_POWER || kind == KERNEL_TANH ? options->coef0 : 0,
        .degree = kind == KERNEL_POWER ? options->degree : 1,
        .starts_term = true,
        .weight = 1,
    };
    // A gamma or a degree that was left at 0 would make the kernel a constant.
    REQUIRE(factor->gamma > 0 && isfinite(factor->gamma) && isfinite(factor->coef0));
    REQUIRE(factor->degree >= 1);
    return COTERIE_OK;
}

static coterie_status check_gram_table(const context *ctx, const matrix *K, double magnitude) {
    int64_t n = K->n_rows;
    REQUIRE(K->n_cols == n);
    for (int64_t first = 0; first < n; first += MIRRORED_ROWS) {
        double gap = 0;
        PASS_ON(checkpoint(ctx));
        for (int64_t j = first; j < n; j++)
            for (int64_t i = first; i < min_int(first + MIRRORED_ROWS, j); i++) {
                double own = fabs(stored_value(K, i * n + j) - stored_value(K, j * n + i));
                gap = own > gap ? own : gap;
            }
        REQUIRE_OF_DATA(gap <= MOST_ASYMMETRY * magnitude);
    }
    return COTERIE_OK;
}

// The solver's points are the rows with a positive cost, with the positive class first.
static coterie_status list_points(const int32_t *classes, const double *weights, int64_t n,
                                  double C, int64_t starts[3], int32_t *rows, double *costs) {
    int64_t count = starts[0] = 0;
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < n; i++) {
            REQUIRE_OF_DATA(classes[i] == 0 || classes[i] == 1);
            double cost = weight_of(weights, i) > 0 ? C * weight_of(weights, i) : 0;
            if (isinf(cost) && !isinf(C)) return COTERIE_OVERFLOW;
            if (classes[i] != side && cost > 0) {
                rows[count] = (int32_t)i;
                costs[count++] = cost;
            }
        }
        REQUIRE_OF_DATA(count > starts[side]);
        starts[side + 1] = count;
    }
    return COTERIE_OK;
}

// The linear dual does not depend on the origin, but products of rows far from it lose precision.
// So X is replaced by a copy that is centered on the mean of the points.
static status center_rows(const context *ctx, arena *memory, selection points, matrix *X,
                          double **origin) {
    int64_t n = X->n_rows, d = X->n_cols;
    double *mean, *moved;
    ALLOCATE_ZEROS(memory, mean, d);
    ALLOCATE(memory, moved, n * d);
    for (int64_t i = 0; i < points.count; i++)
        for (int64_t j = 0; j < d; j++) mean[j] += dense_value(X, selected(points, i), j);
    for (int64_t j = 0; j < d; j++) mean[j] /= (double)points.count;
    for (int64_t i = 0; i < n; i++) {
        if (i % BLOCK_ROWS == 0) TRY(checkpoint(ctx));
        for (int64_t j = 0; j < d; j++) moved[i * d + j] = dense_value(X, i, j) - mean[j];
    }
    *X = dense_matrix(moved, FLOAT64, n, d);
    *origin = mean;
    return OK;
}

// Subtracts w . origin from the intercept. w is summed first, because its terms cancel.
static status restore_origin(arena *memory, const matrix *moved, const double *dual_coef,
                             const double *origin, double *intercept) {
    double *w;
    ALLOCATE_ZEROS(memory, w, moved->n_cols);
    for (int64_t i = 0; i < moved->n_rows; i++)
        for (int64_t j = 0; dual_coef[i] != 0 && j < moved->n_cols; j++)
            w[j] += dual_coef[i] * dense_value(moved, i, j);
    for (int64_t j = 0; j < moved->n_cols; j++) *intercept -= w[j] * origin[j];
    return OK;
}

coterie_status api_smo(const coterie_context *given, const coterie_matrix *X, const double *weights,
                       const int32_t *classes, const coterie_smo_options *options,
                       double *dual_coef, coterie_smo_result *result) {
    SCOPED_ARENA(memory);
    context ctx;
    kernel_factor factor;
    matrix rows;
    double magnitude = 0;
    REQUIRE(X && X->dtype != COTERIE_FLOAT16);
    REQUIRE(IS_ARRAY(classes) && IS_ARRAY(dual_coef) && result);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_options(options, &factor));
    PASS_ON(read_matrix(&ctx, X, &rows, &magnitude));
    if (options->kernel == COTERIE_PRECOMPUTED) PASS_ON(check_gram_table(&ctx, &rows, magnitude));
    else REQUIRE_OF_DATA(can_be_squared(magnitude));
    PASS_ON(check_weights(weights, rows.n_rows, 0));

    int64_t n = rows.n_rows, starts[3];
    int32_t *points;
    double *costs, *coefficients, *origin = NULL;
    ALLOCATE(&memory, points, n);
    ALLOCATE(&memory, costs, n);
    ALLOCATE_ZEROS(&memory, coefficients, n);
    PASS_ON(list_points(classes, weights, n, options->C, starts, points, costs));
    if (options->kernel == COTERIE_LINEAR)
        PASS_ON(center_rows(&ctx, &memory, row_list(points, starts[2]), &rows, &origin));
    factor.source.rows = factor.source.columns = rows;

    smo_outcome outcome = {0};
    svm_problem problem = {
        .settings = {.kernel = &(mercer_kernel){&factor, 1, n, n},
                     .tol = options->tol,
                     .cache_bytes = (double)options->cache_bytes,
                     .max_iter = options->max_iter,
                     .shrinking = options->shrinking != 0},
        .n_classes = 2,
        .class_starts = starts,
        .rows = points,
        .costs = costs,
        .coefficients = coefficients,
        .outcomes = &outcome,
    };
    PASS_ON(DISPATCH(fit_pairs)(&ctx, &problem));
    if (outcome.ending == SMO_INSEPARABLE) return COTERIE_INSEPARABLE;

    memset(dual_coef, 0, (size_t)n * sizeof *dual_coef);
    for (int64_t i = 0; i < starts[2]; i++) dual_coef[points[i]] = coefficients[i];
    if (origin) PASS_ON(restore_origin(&memory, &rows, dual_coef, origin, &outcome.intercept));
    *result = (coterie_smo_result){
        outcome.intercept, outcome.squared_norm,    outcome.primal,
        outcome.dual,      (int64_t)outcome.n_iter, outcome.ending == SMO_CONVERGED,
    };
    return COTERIE_OK;
}
