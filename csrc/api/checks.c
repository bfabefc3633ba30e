// Checks the caller's arguments, and turns them into the views that kernels take.
#include "api/entries.h"

static atomic_int default_threads = 1;

void set_default_threads(int n_threads) { default_threads = n_threads; }

coterie_status open_context(const coterie_context *given, context *ctx) {
    REQUIRE(!given || HAS_KNOWN_SIZE(given));
    coterie_context wanted = given ? *given : (coterie_context){0};
    REQUIRE(wanted.n_threads >= 0);
    int n_threads = wanted.n_threads ? wanted.n_threads : coterie_get_thread_limit();
    if (!n_threads) n_threads = default_threads;
    context_init(ctx, (int)min_int(n_threads, MAX_THREADS), wanted.poll, wanted.user);
    return COTERIE_OK;
}

coterie_status read_dtype(coterie_dtype given, dtype *type) {
    REQUIRE(given == COTERIE_FLOAT32 || given == COTERIE_FLOAT64);
    *type = given == COTERIE_FLOAT32 ? FLOAT32 : FLOAT64;
    return COTERIE_OK;
}

coterie_status view_matrix(const coterie_matrix *given, matrix *X) {
    dtype type = FLOAT16;
    REQUIRE(given && given->values && is_length(given->n_rows) && is_length(given->n_cols));
    if (given->dtype != COTERIE_FLOAT16) PASS_ON(read_dtype(given->dtype, &type));
    REQUIRE(is_aligned(given->values, item_size(type)));
    *X = dense_matrix(given->values, type, given->n_rows, given->n_cols);
    return COTERIE_OK;
}

coterie_status read_matrix(const context *ctx, const coterie_matrix *given, matrix *X,
                           double *magnitude) {
    double largest;
    PASS_ON(view_matrix(given, X));
    PASS_ON(largest_magnitude_for(X->type)(ctx, X, &largest));
    REQUIRE_OF_DATA(isfinite(largest));
    if (largest > *magnitude) *magnitude = largest;
    return COTERIE_OK;
}

coterie_status read_doubles(const context *ctx, const double *values, int64_t n_rows,
                            int64_t n_cols, double *magnitude) {
    matrix unused;
    return read_matrix(ctx, &(coterie_matrix){values, n_rows, n_cols, COTERIE_FLOAT64}, &unused,
                       magnitude);
}

coterie_status check_weights(const double *weights, int64_t n, int allowed) {
    if (!weights) return COTERIE_OK;
    REQUIRE(IS_ARRAY(weights));
    double least = allowed & MAY_BE_NEGATIVE ? -LARGEST_VALUE : 0;
    bool in_range = true, any = allowed & MAY_ALL_BE_ZERO;
    for (int64_t i = 0; i < n; i++) {
        in_range &= (weights[i] >= least) & (weights[i] <= LARGEST_VALUE);
        any |= weights[i] != 0;
    }
    REQUIRE_OF_DATA(in_range && any);
    return COTERIE_OK;
}
