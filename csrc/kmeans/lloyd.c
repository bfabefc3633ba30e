// Lloyd's algorithm: assign each row to its nearest center, move each center to its rows' mean.
// Bounds only skip rows whose label provably holds, so every iteration is the plain one's.
#include "kmeans/lloyd.h"

// A scan is the first assignment under Hamerly's bounds, which skips nothing.
static const bounds_method *const METHODS[N_KMEANS_ROUTES] = {[KMEANS_SCAN] = &hamerly_bounds,
                                                              [KMEANS_HAMERLY] = &hamerly_bounds,
                                                              [KMEANS_BUNDLES] = &bundle_bounds,
                                                              [KMEANS_ELKAN] = &elkan_bounds,
                                                              [KMEANS_SCREEN] = &screen_bounds};

static status take_route(lloyd_state *km, arena *memory, kmeans_route route) {
    note_kmeans_route(km->ctx, route);
    km->method = METHODS[route];
    return km->method->init(km, memory);
}

// Copies the centers. Those of a spherical problem are scaled to unit length.
static status copy_centers(arena *memory, const kmeans_problem *problem, const double *centers,
                           double **copy) {
    int64_t k = problem->n_clusters, d = problem->X.n_cols;
    ALLOCATE(memory, *copy, k * d);
    memcpy(*copy, centers, k * d * sizeof *centers);
    for (int64_t c = 0; problem->spherical && c < k; c++) make_unit(*copy + c * d, d);
    return OK;
}

// The caller sets the context, problem and labels of `km`.
static status start(lloyd_state *km, arena *memory, arena *changing, const double *centers,
                    int64_t n_assignments) {
    km->n = km->problem->X.n_rows;
    km->d = km->problem->X.n_cols;
    km->k = km->problem->n_clusters;
    km->is_one_step = n_assignments == 1;
    TRY(copy_centers(memory, km->problem, centers, &km->centers));
    TRY(plan_kmeans(km->ctx, memory, km->problem, km->centers, n_assignments, &km->plan));
    TRY(search_init(&km->search, km->ctx, memory, changing, km->problem, km->centers));
    TRY(sums_init(km, memory));
    ALLOCATE(memory, km->moves, km->n);
    ALLOCATE(memory, km->n_moves, km->search.n_tasks);
    ALLOCATE_ZEROS(memory, km->drift, km->k);
    TRY(take_route(km, memory, km->plan.route == KMEANS_BUNDLES ? KMEANS_HAMERLY : km->plan.route));
    return search_update(&km->search);
}

static status assign_task(void *argument, int64_t task, int worker) {
    lloyd_state *km = argument;
    selection rows = block_of(km->n, km->search.rows_per_task, task);
    if (km->n_assignments == 0)
        for (int64_t i = 0; i < rows.count; i++) km->labels[rows.first + i] = NO_CLUSTER;
    move *end = km->moves + rows.first;
    TRY(km->method->assign(km, rows, worker, &end));
    km->n_moves[task] = (int32_t)(end - (km->moves + rows.first));
    return OK;
}

static status assign_rows(lloyd_state *km) {
    TRY(km->method->loosen(km));
    TRY(parallel_for(km->ctx, km->search.n_tasks, assign_task, km));
    km->n_assignments++;
    return apply_moves(km);
}

// Computes the features' mean weighted variance, as the variance within the clusters plus that
// between them. The centers must be at their means.
static status mean_variance(lloyd_state *km, double *variance) {
    SCOPED_ARENA(memory);
    if (km->problem->spherical) {
        *variance = 1 / (double)km->d; // The mean square: directions have no mean to subtract.
        return OK;
    }
    double *mean, squares, total = 0;
    ALLOCATE_ZEROS(&memory, mean, km->d);
    TRY(total_error(&km->search, km->labels, km->problem->weights, NULL, &squares));
    for (int64_t c = 0; c < km->k; c++) {
        if (count_members(km, c) == 0) continue;
        double weight = read_cluster(km, c, NULL), share = weight / (total + weight);
        for (int64_t j = 0; j < km->d; j++) {
            double gap = km->centers[c * km->d + j] - mean[j];
            mean[j] += gap * share;
            squares += gap * gap * total * share;
        }
        total += weight;
    }
    *variance = total > 0 ? squares / total / (double)km->d : 0;
    return OK;
}

static double total_shift(const lloyd_state *km) {
    double shift = 0;
    for (int64_t c = 0; c < km->k; c++) shift += km->drift[c] * km->drift[c];
    return shift;
}

static bool is_time_to_bundle(const lloyd_state *km) {
    if (km->plan.route != KMEANS_BUNDLES || km->method == &bundle_bounds) return false;
    return km->plan.is_forced ||
           (km->n_assignments <= km->plan.last_chance && margins_are_thin(km));
}

static int64_t count_occupied(const lloyd_state *km) {
    int64_t count = 0;
    for (int64_t c = 0; c < km->k; c++) count += count_members(km, c) > 0;
    return count;
}

static status iterate(lloyd_state *km, arena *memory, const lloyd_options *options,
                      int64_t *n_iter) {
    double variance = 0;
    for (*n_iter = 1;; ++*n_iter) {
        int64_t n_refilled;
        TRY(assign_rows(km));
        km->has_given_up = km->may_not_refill && count_occupied(km) < km->k;
        if (km->has_given_up) return OK;
        TRY(refill_empty_clusters(km, &n_refilled));
        TRY(move_centers(km));
        TRY(search_update(&km->search));
        if (*n_iter == 1 && options->tol > 0) TRY(mean_variance(km, &variance));
        if (*n_iter == options->max_iter) return OK;
        if (has_settled(n_refilled, total_shift(km), options->tol * variance)) return OK;
        if (is_time_to_bundle(km)) TRY(take_route(km, memory, KMEANS_BUNDLES));
        report_progress(km->ctx, (double)*n_iter / (double)options->max_iter);
    }
}

// Rounds the centers to the data's type, and prepares them exactly as a later `nearest_center`
// will, so that predictions agree with the labels.
static status publish_centers(lloyd_state *km, double *published) {
    for (int64_t c = 0; c < km->k; c++) {
        double *center = km->centers + c * km->d, *out = published + c * km->d, moved = 0;
        for (int64_t j = 0; j < km->d; j++) {
            out[j] = km->problem->X.type == FLOAT32 ? (float)center[j] : center[j];
            moved += (out[j] - center[j]) * (out[j] - center[j]);
            center[j] = out[j];
        }
        km->drift[c] += sqrt(moved);
        if (km->problem->spherical && make_unit(center, km->d)) km->drift[c] += FLT_EPSILON;
    }
    return search_update(&km->search);
}

status run_lloyd(lloyd_state *km, const lloyd_options *options, double *centers,
                 lloyd_result *result) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    TRY(start(km, &memory, &changing, centers, min_int(options->max_iter, INT32_MAX) + 1));
    TRY(iterate(km, &memory, options, &result->n_iter));
    if (km->has_given_up) return OK;
    TRY(publish_centers(km, centers));
    TRY(assign_rows(km));
    result->n_occupied = count_occupied(km);
    return total_error(&km->search, km->labels, km->problem->weights, NULL, &result->inertia);
}

status lloyd(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
             double *centers, int32_t *labels, lloyd_result *result) {
    bool may_collapse, is_done = false;
    TRY(plan_collapsing(ctx, problem, options->max_iter, &may_collapse));
    if (may_collapse) {
        TRY(lloyd_on_distinct_rows(ctx, problem, options, centers, labels, result, &is_done));
        note_route(ctx, "kmeans_rows", is_done ? "distinct" : "all");
    }
    if (is_done) return OK;
    return run_lloyd(&(lloyd_state){ctx, problem, .labels = labels}, options, centers, result);
}

status lloyd_step(context *ctx, const kmeans_problem *problem, const double *centers,
                  int32_t *labels, const cluster_totals *totals, double *inertia) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    lloyd_state km = {ctx, problem, .labels = labels};
    TRY(start(&km, &memory, &changing, centers, 1));
    TRY(assign_rows(&km));
    read_totals(&km, totals);
    return total_error(&km.search, labels, problem->weights, NULL, inertia);
}

typedef struct {
    kmeans_route route;
    center_search search;
    center_screen wide;
    int32_t *labels;
    double *squared;
} nearest_job;

static status label_rows(void *argument, int64_t task, int worker) {
    nearest_job *job = argument;
    selection all = block_of(job->search.X->n_rows, job->search.rows_per_task, task);
    for (int64_t first = 0; first < all.count; first += SEARCH_ROWS) {
        selection rows = slice(all, first, SEARCH_ROWS);
        search_result found;
        if (job->route == KMEANS_SCREEN) {
            found.label[0] = NO_CLUSTER;
            round_queries(&job->wide.bands[worker], job->search.X, rows);
            TRY(search_by_screen(&job->search, &job->wide, worker, rows,
                                 row_range(0, job->search.centers.n_rows), found.label));
        } else {
            TRY(search_rows(&job->search, worker, rows, &found, NULL));
        }
        memcpy(job->labels + rows.first, found.label, rows.count * sizeof *job->labels);
        if (job->squared)
            squared_errors(&job->search, job->labels, rows, job->squared + rows.first);
    }
    return OK;
}

status nearest_center(context *ctx, const kmeans_problem *problem, const double *centers,
                      int32_t *labels, double *squared) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    if (problem->spherical) {
        double *units;
        TRY(copy_centers(&memory, problem, centers, &units));
        centers = units;
    }
    kmeans_plan plan;
    TRY(plan_kmeans(ctx, &memory, problem, centers, LABELS_ONLY, &plan));
    note_kmeans_route(ctx, plan.route);
    if (plan.route == KMEANS_DIRECT) {
        label_few_rows(&problem->X, centers, problem->n_clusters, labels, squared);
        return OK;
    }
    nearest_job job = {.route = plan.route, .labels = labels, .squared = squared};
    TRY(search_init(&job.search, ctx, &memory, &changing, problem, centers));
    TRY(search_update(&job.search));
    if (plan.route == KMEANS_SCREEN)
        TRY(open_center_screen(&job.search, &memory, &plan.map, &job.wide));
    return parallel_for(ctx, job.search.n_tasks, label_rows, &job);
}
