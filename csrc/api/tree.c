// The C API's function for the best split: the root of a CART tree of depth one.
#include "api/entries.h"
#include "tree/node.h"

// NaN is a missing value, and hides any infinity from the quick scan.
static coterie_status refuse_infinity(const context *ctx, const matrix *X) {
    double magnitude;
    PASS_ON(largest_magnitude_for(X->type)(ctx, X, &magnitude));
    for (int64_t at = 0; !isfinite(magnitude) && at < n_stored(X); at++)
        REQUIRE_OF_DATA(!isinf(stored_value(X, at)));
    return COTERIE_OK;
}

static coterie_status read_classes(const int32_t *classes, training_set *data) {
    REQUIRE(IS_ARRAY(classes));
    for (int64_t i = 0; i < data->X.n_rows; i++) {
        REQUIRE_OF_DATA(classes[i] >= 0 && classes[i] < data->X.n_rows);
        data->n_classes = max_int(data->n_classes, classes[i] + 1);
    }
    data->classes = classes;
    return COTERIE_OK;
}

static coterie_status read_targets(const context *ctx, const double *targets, training_set *data) {
    double magnitude = 0;
    PASS_ON(read_doubles(ctx, targets, data->X.n_rows, 1, &magnitude));
    REQUIRE_OF_DATA(can_be_squared(magnitude));
    // Poisson targets have the same rule as weights: none is negative, and not all are 0.
    if (data->loss == POISSON) PASS_ON(check_weights(targets, data->X.n_rows, 0));
    data->targets = targets;
    return COTERIE_OK;
}

coterie_status api_best_split(const coterie_context *given, const coterie_matrix *X,
                              const double *weights, const int32_t *classes, const double *targets,
                              coterie_criterion loss, int64_t min_samples_leaf, uint64_t seed,
                              coterie_split *out) {
    static const criterion losses[] = {
        [COTERIE_GINI] = GINI,
        [COTERIE_ENTROPY] = ENTROPY,
        [COTERIE_SQUARED_ERROR] = SQUARED_ERROR,
        [COTERIE_ABSOLUTE_ERROR] = ABSOLUTE_ERROR,
        [COTERIE_POISSON] = POISSON,
    };
    SCOPED_ARENA(memory);
    context ctx;
    REQUIRE(X && X->dtype != COTERIE_FLOAT16);
    REQUIRE(loss >= COTERIE_GINI && loss <= COTERIE_POISSON && min_samples_leaf >= 1 && out);
    training_set data = {.loss = losses[loss], .n_outputs = 1, .n_classes = 1, .weights = weights};
    PASS_ON(open_context(given, &ctx));
    PASS_ON(view_matrix(X, &data.X));
    PASS_ON(refuse_infinity(&ctx, &data.X));
    PASS_ON(check_weights(weights, X->n_rows, 0));
    PASS_ON(is_classification(data.loss) ? read_classes(classes, &data)
                                         : read_targets(&ctx, targets, &data));
    ALLOCATE_ZEROS(&memory, data.is_categorical, X->n_cols);
    growth_rules rules = {
        .max_depth = 1,
        .min_samples_split = 2,
        .min_samples_leaf = min_int(min_samples_leaf, X->n_rows),
        .max_features = X->n_cols,
        .seed = seed,
    };
    cart_node *root;
    flat_tree sizes;
    PASS_ON(DISPATCH(grow_cart)(&ctx, &memory, &data, &rules, &root, &sizes));
    *out = (coterie_split){.feature = -1};
    if (!root->children[0]) return COTERIE_OK;
    double gain = root->weight * root->impurity;
    for (int side = 0; side < 2; side++)
        gain -= root->children[side]->weight * root->children[side]->impurity;
    *out = (coterie_split){root->best.feature, root->best.threshold, gain, root->best.missing_left};
    return COTERIE_OK;
}
