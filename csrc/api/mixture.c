// The C API's function for Gaussian mixtures.
#include "mixture/mixture.h"

#include "api/entries.h"

// Returns whether the factors are finite and upper triangular, with positive diagonals.
static bool are_cholesky_factors(const mixture *model) {
    int64_t side = has_matrices(model->kind) ? model->d : 1;
    const double *value = model->factors, *end = value + covariance_size(model);
    bool valid = true;
    while (value < end)
        for (int64_t i = 0; i < side; i++)
            for (int64_t j = 0; j < side; j++, value++)
                valid &= j < i ? *value == 0 : isfinite(*value) && (j > i || *value > 0);
    return valid;
}

coterie_status api_responsibilities(const coterie_context *given, const coterie_matrix *X,
                                    const coterie_mixture *parts, void *probabilities,
                                    double *log_densities) {
    static const covariance_kind kinds[] = {
        [COTERIE_FULL] = FULL,
        [COTERIE_TIED] = TIED,
        [COTERIE_DIAG] = DIAGONAL,
        [COTERIE_SPHERICAL] = SPHERICAL,
    };
    context ctx;
    matrix rows;
    double magnitude = 0, farthest_mean = 0;
    REQUIRE(parts && parts->weights && IS_ARRAY(parts->precisions_cholesky));
    REQUIRE(parts->covariance_type >= COTERIE_FULL && parts->covariance_type <= COTERIE_SPHERICAL);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_matrix(&ctx, X, &rows, &magnitude));
    REQUIRE(is_aligned(probabilities, item_size(rows.type)) && IS_OPTIONAL_ARRAY(log_densities));
    PASS_ON(read_doubles(&ctx, parts->means, parts->n_components, rows.n_cols, &farthest_mean));
    PASS_ON(check_weights(parts->weights, parts->n_components, 0));
    // Scoring only reads the model.
    mixture model = {
        .kind = kinds[parts->covariance_type],
        .k = parts->n_components,
        .d = rows.n_cols,
        .weights = (double *)parts->weights,
        .means = (double *)parts->means,
        .factors = (double *)parts->precisions_cholesky,
    };
    REQUIRE_OF_DATA(can_be_squared(magnitude) && are_cholesky_factors(&model));
    return DISPATCH(score_rows)(&ctx, &rows, &model, NULL, log_densities, probabilities);
}
