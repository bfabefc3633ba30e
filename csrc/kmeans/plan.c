// Every size at which k-means changes its route is in this file. bench/thresholds.py measures them.
#include "kmeans/plan.h"

#include "containers/equal_rows.h"
#include "kmeans/bundles.h"

// Up to so many rows, and so many coordinates of centers, preparing the filter does not pay.
#define MOST_DIRECT_ROWS 4
#define MOST_DIRECT_COORDINATES (1 << 20)

// With fewer centers, the screen's work for each row outweighs that for each pair.
#define SCREEN_CLUSTERS 48
// Bounds also make later assignments cheap, so the screen counts each of those as half an
// assignment, and all together as at most this many.
#define MOST_LATER_WORTH 8

// Elkan's bounds measure single distances, which only pays when those are long and many.
#define ELKAN_FEATURES 160
#define ELKAN_CLUSTERS 16
#define ELKAN_COORDINATES 4096
// With fewer clusters than this, they are also faster than the screen.
#define ELKAN_BEATS_SCREEN 160

// With fewer centers, a bundle's candidates are too large a share of them all.
#define BUNDLE_CLUSTERS 48
// Bundling takes 2 bytes a value. That is more than X itself if X is bytes, so rows of bytes with
// more than this many features are bundled only among so many centers that it saves most of the
// time.
#define WIDEST_BUNDLED_BYTES 24
#define BUNDLE_CLUSTERS_FOR_BYTES 256

// Elkan's bounds and bundles need this many further assignments to repay setting them up.
#define ASSIGNMENTS_TO_REPAY 4

// Finding equal rows costs about as much as six assignments among 64 centers. So it needs many
// rows, iterations and centers. The distinct rows are copied, so they must be short, and few
// enough.
#define COLLAPSED_ROWS 65536
#define COLLAPSED_ITERATIONS 20
#define COLLAPSED_CLUSTERS 16
#define LONGEST_COLLAPSED_BYTES 32
#define MOST_DISTINCT_SHARE 0.6
// Rows repeat enough if FEWEST_REPEATED different rows occur twice or more in a sample, or at most
// half of the sample is distinct. So one common row does not count for much.
#define SAMPLED_ROWS 4096
#define FEWEST_REPEATED 64

static const char *const NAMES[N_KMEANS_ROUTES] = {"direct",  "scan",  "hamerly",
                                                   "bundles", "elkan", "screen"};

void note_kmeans_route(const context *ctx, kmeans_route route) {
    note_route(ctx, "kmeans", "%s", NAMES[route]);
}

// Whether a screen is possible is for `plan_screen` to say.
static bool is_possible(kmeans_route route, const kmeans_problem *problem, int64_t n_assignments) {
    const matrix *X = &problem->X;
    bool is_dense = !is_sparse(X), iterates = n_assignments > 1;
    switch (route) {
    case KMEANS_DIRECT:
        return n_assignments == LABELS_ONLY && is_dense && !is_compact(X->type) &&
               !problem->spherical && X->n_rows <= SEARCH_ROWS;
    case KMEANS_SCAN: return !iterates;
    case KMEANS_HAMERLY: return iterates;
    case KMEANS_BUNDLES: return iterates && is_dense && problem->n_clusters <= MOST_BUNDLE_CLUSTERS;
    case KMEANS_ELKAN: return iterates && is_dense;
    default: return is_dense;
    }
}

// Returns the best of the routes other than the screen, which takes a trial to judge.
static kmeans_route route_by_shape(const kmeans_problem *problem, int64_t n_assignments) {
    int64_t n = problem->X.n_rows, d = problem->X.n_cols, k = problem->n_clusters;
    int64_t value_size = item_size(problem->X.type);
    if (is_possible(KMEANS_DIRECT, problem, n_assignments) && n <= MOST_DIRECT_ROWS &&
        k * d <= MOST_DIRECT_COORDINATES)
        return KMEANS_DIRECT;
    if (n_assignments <= 1) return KMEANS_SCAN;
    if (is_sparse(&problem->X) || n_assignments <= ASSIGNMENTS_TO_REPAY) return KMEANS_HAMERLY;
    bool elkan_is_lean = round_up(k, LANES) * (int64_t)sizeof(float) <= d * value_size;
    if (elkan_is_lean && d >= ELKAN_FEATURES && k >= ELKAN_CLUSTERS && k * d >= ELKAN_COORDINATES)
        return KMEANS_ELKAN;
    bool bundles_are_lean = value_size > 1 || d <= WIDEST_BUNDLED_BYTES;
    if (is_possible(KMEANS_BUNDLES, problem, n_assignments) &&
        k >= (bundles_are_lean ? BUNDLE_CLUSTERS : BUNDLE_CLUSTERS_FOR_BYTES))
        return KMEANS_BUNDLES;
    return KMEANS_HAMERLY;
}

static bool screen_may_win(kmeans_route other, int64_t k) {
    return other != KMEANS_DIRECT &&
           k >= (other == KMEANS_ELKAN ? ELKAN_BEATS_SCREEN : SCREEN_CLUSTERS);
}

static screen_job describe_job(const matrix *X, const matrix *centers, int64_t n_assignments) {
    double n = (double)X->n_rows, k = (double)centers->n_rows;
    double n_passes = 1 + fmin((double)max_int(n_assignments - 1, 0) / 2, MOST_LATER_WORTH);
    return (screen_job){.queries = X,
                        .columns = centers,
                        .n_pairs = n * k * n_passes,
                        .n_rows = n + k * n_passes,
                        .n_nearest = 1,
                        .plain_cost = COST_IN_FLOATS,
                        .of_means = n_assignments > 1};
}

status plan_kmeans(const context *ctx, arena *memory, const kmeans_problem *problem,
                   const double *centers, int64_t n_assignments, kmeans_plan *plan) {
    int forced = forced_route_index(ctx, "kmeans", NAMES, N_KMEANS_ROUTES);
    if (forced < 0 && is_screen_forced(ctx)) forced = KMEANS_SCREEN;
    *plan = (kmeans_plan){.route = route_by_shape(problem, n_assignments),
                          .last_chance = n_assignments - ASSIGNMENTS_TO_REPAY};
    if (forced >= 0 && forced != KMEANS_SCREEN && is_possible(forced, problem, n_assignments)) {
        *plan = (kmeans_plan){.route = forced, .is_forced = true};
        return OK;
    }
    if (forced != KMEANS_SCREEN && !screen_may_win(plan->route, problem->n_clusters)) return OK;
    matrix given = dense_matrix(centers, FLOAT64, problem->n_clusters, problem->X.n_cols);
    screen_job job = describe_job(&problem->X, &given, n_assignments);
    job.is_forced = forced == KMEANS_SCREEN;
    TRY(plan_screen(ctx, memory, &job, &plan->map));
    if (plan->map.depth) plan->route = KMEANS_SCREEN;
    return OK;
}

static status sample_has_repeats(const context *ctx, const matrix *X, bool *has_repeats) {
    SCOPED_ARENA(memory);
    int64_t size = X->n_cols * item_size(X->type), n_distinct, n_repeated = 0;
    char *values;
    int32_t *numbers, *counts;
    ALLOCATE(&memory, values, SAMPLED_ROWS * size);
    ALLOCATE(&memory, numbers, SAMPLED_ROWS);
    ALLOCATE_ZEROS(&memory, counts, SAMPLED_ROWS);
    for (int64_t i = 0; i < SAMPLED_ROWS; i++)
        memcpy(values + i * size, dense_row(X, i * X->n_rows / SAMPLED_ROWS), size);
    matrix sample = dense_matrix(values, X->type, SAMPLED_ROWS, X->n_cols);
    TRY(number_distinct_rows(ctx, &sample, numbers, &n_distinct));
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) n_repeated += ++counts[numbers[i]] == 2;
    *has_repeats = n_repeated >= FEWEST_REPEATED || n_distinct <= SAMPLED_ROWS / 2;
    return OK;
}

status plan_collapsing(const context *ctx, const kmeans_problem *problem, int64_t max_iter,
                       bool *may_collapse) {
    static const char *const ROUTES[] = {"all", "distinct"};
    const matrix *X = &problem->X;
    int forced = forced_route_index(ctx, "kmeans_rows", ROUTES, 2);
    *may_collapse = !is_sparse(X) && !X->row_scale && !problem->weights && forced != 0;
    if (forced == 0) note_route(ctx, "kmeans_rows", "all");
    if (!*may_collapse || forced > 0) return OK;
    *may_collapse = X->n_rows >= COLLAPSED_ROWS && max_iter >= COLLAPSED_ITERATIONS &&
                    problem->n_clusters >= COLLAPSED_CLUSTERS &&
                    X->n_cols * item_size(X->type) <= LONGEST_COLLAPSED_BYTES;
    return *may_collapse ? sample_has_repeats(ctx, X, may_collapse) : OK;
}

bool collapsing_pays(const kmeans_problem *problem, int64_t n_distinct) {
    return n_distinct >= problem->n_clusters &&
           (double)n_distinct <= MOST_DISTINCT_SHARE * (double)problem->X.n_rows;
}
