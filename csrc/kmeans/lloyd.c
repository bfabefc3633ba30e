// Lloyd's algorithm: assign each row to its nearest center, move each center to its rows' mean.
// Bounds only skip rows whose label provably holds, so every iteration is the plain one's.
#include "kmeans/bundles.h"

// Each kind of bounds starts to save time at these sizes. bench/thresholds.py measures them.
#define ELKAN_FEATURES 160
#define ELKAN_CLUSTERS 16
#define ELKAN_COORDINATES 8192
#define ELKAN_BEATS_SCREEN 160 // This is a number of clusters.
#define YINYANG_CLUSTERS(d) ((d) <= 8 ? 512 : 256)
#define BUNDLE_CLUSTERS 48
#define MOST_BUNDLE_CLUSTERS 1024 // A bundle's scores have to stay in the cache.
#define BUNDLE_ITERATIONS 3
// However narrow a row is, its quantised copy may take this many bytes, and so may its bounds.
#define FREE_BYTES 48

static bool suits_bundles(const kmeans_problem *problem) {
    int64_t k = problem->n_clusters, d = problem->X.n_cols, size = d * item_size(problem->X.type);
    return k >= BUNDLE_CLUSTERS && k <= MOST_BUNDLE_CLUSTERS &&
           2 * d <= max_int(FREE_BYTES, size) &&
           k * (int64_t)sizeof(float) <= BUNDLE_ROWS * max_int(FREE_BYTES, size / 2);
}

static const bounds_method *choose_bounds(const kmeans_problem *problem, bounds_kind wanted) {
    const matrix *X = &problem->X;
    int64_t k = problem->n_clusters;
    if (is_sparse(X) || wanted == BOUNDS_HAMERLY || wanted == BOUNDS_BUNDLES)
        return &hamerly_bounds;
    if (wanted != BOUNDS_AUTO) return wanted == BOUNDS_ELKAN ? &elkan_bounds : &yinyang_bounds;
    bool no_larger_than_x =
        round_up(k, LANES) * (int64_t)sizeof(float) <= X->n_cols * item_size(X->type);
    if (X->n_cols >= ELKAN_FEATURES && k >= ELKAN_CLUSTERS && k * X->n_cols >= ELKAN_COORDINATES &&
        no_larger_than_x)
        return &elkan_bounds;
    return k >= YINYANG_CLUSTERS(X->n_cols) && !suits_bundles(problem) ? &yinyang_bounds
                                                                       : &hamerly_bounds;
}

// The caller sets the context, problem, centers, labels and method of `km`. The screen replaces
// that method if it would save time over `n_screened` assignments, which may be 0.
static status start(lloyd_state *km, arena *memory, arena *changing, int64_t n_screened) {
    km->n = km->problem->X.n_rows;
    km->d = km->problem->X.n_cols;
    km->k = km->problem->n_clusters;
    for (int64_t c = 0; km->problem->spherical && c < km->k; c++)
        make_unit(km->centers + c * km->d, km->d);
    if (n_screened)
        TRY(plan_center_screen(km->ctx, memory, km->problem, km->centers, n_screened, &km->wide));
    if (km->wide.map.depth) km->method = &screen_bounds;
    TRY(search_init(&km->search, km->ctx, memory, changing, km->problem, km->centers));
    TRY(sums_init(km, memory));
    ALLOCATE(memory, km->moves, km->n);
    ALLOCATE(memory, km->n_moves, km->search.n_tasks);
    ALLOCATE_ZEROS(memory, km->drift, km->k);
    TRY(km->method->init(km, memory));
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

// Bundles take over from Hamerly's bounds once those prove weak, unless the end is near.
static bool turns_to_bundles(const lloyd_state *km, const lloyd_options *options) {
    if (km->method != &hamerly_bounds || is_sparse(&km->problem->X)) return false;
    if (options->bounds != BOUNDS_AUTO) return options->bounds == BOUNDS_BUNDLES;
    return suits_bundles(km->problem) &&
           options->max_iter - km->n_assignments >= BUNDLE_ITERATIONS && margins_are_thin(km);
}

static status iterate(lloyd_state *km, arena *memory, const lloyd_options *options,
                      int64_t *n_iter) {
    double variance = 0;
    for (*n_iter = 1;; ++*n_iter) {
        int64_t n_refilled;
        TRY(assign_rows(km));
        TRY(refill_empty_clusters(km, &n_refilled));
        TRY(move_centers(km));
        TRY(search_update(&km->search));
        if (*n_iter == 1 && options->tol > 0) TRY(mean_variance(km, &variance));
        if (*n_iter == options->max_iter) return OK;
        if (has_settled(n_refilled, total_shift(km), options->tol * variance)) return OK;
        if (turns_to_bundles(km, options)) {
            km->method = &bundle_bounds;
            TRY(km->method->init(km, memory));
        }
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

static status copy_centers(arena *memory, const kmeans_problem *problem, const double *centers,
                           double **copy) {
    int64_t size = problem->n_clusters * problem->X.n_cols;
    ALLOCATE(memory, *copy, size);
    memcpy(*copy, centers, size * sizeof *centers);
    return OK;
}

status lloyd(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
             double *centers, int32_t *labels, lloyd_result *result) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    lloyd_state km = {ctx, problem, .labels = labels,
                      .method = choose_bounds(problem, options->bounds)};
    TRY(copy_centers(&memory, problem, centers, &km.centers));
    bool keeps_bounds = options->bounds != BOUNDS_AUTO ||
                        (km.method == &elkan_bounds && problem->n_clusters < ELKAN_BEATS_SCREEN &&
                         !is_screen_forced(ctx));
    TRY(start(&km, &memory, &changing, keeps_bounds ? 0 : options->max_iter + 1));
    TRY(iterate(&km, &memory, options, &result->n_iter));
    TRY(publish_centers(&km, centers));
    TRY(assign_rows(&km));
    result->n_occupied = 0;
    for (int64_t c = 0; c < km.k; c++) result->n_occupied += count_members(&km, c) > 0;
    return total_error(&km.search, labels, problem->weights, NULL, &result->inertia);
}

status lloyd_step(context *ctx, const kmeans_problem *problem, const double *centers,
                  int32_t *labels, const cluster_totals *totals, double *inertia) {
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    lloyd_state km = {ctx, problem, .labels = labels, .method = &hamerly_bounds,
                      .is_one_step = true};
    TRY(copy_centers(&memory, problem, centers, &km.centers));
    TRY(start(&km, &memory, &changing, 1));
    TRY(assign_rows(&km));
    read_totals(&km, totals);
    return total_error(&km.search, labels, problem->weights, NULL, inertia);
}

typedef struct {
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
        if (job->wide.map.depth) {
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

// Up to so many rows, and so many coordinates of centers, a direct search beats the filter.
#define FEW_ROWS 4
#define FEW_COORDINATES (1 << 20)

status nearest_center(context *ctx, const kmeans_problem *problem, const double *centers,
                      int32_t *labels, double *squared) {
    const matrix *X = &problem->X;
    if (X->n_rows <= FEW_ROWS && problem->n_clusters * X->n_cols <= FEW_COORDINATES &&
        !is_sparse(X) && !is_compact(X->type) && !problem->spherical) {
        label_few_rows(X, centers, problem->n_clusters, labels, squared);
        return OK;
    }
    SCOPED_ARENA(memory);
    SCOPED_ARENA(changing);
    nearest_job job = {.labels = labels, .squared = squared};
    if (problem->spherical) {
        double *units;
        int64_t d = problem->X.n_cols;
        TRY(copy_centers(&memory, problem, centers, &units));
        for (int64_t c = 0; c < problem->n_clusters; c++) make_unit(units + c * d, d);
        centers = units;
    }
    TRY(search_init(&job.search, ctx, &memory, &changing, problem, centers));
    TRY(search_update(&job.search));
    TRY(plan_center_screen(ctx, &memory, problem, centers, 1, &job.wide));
    if (job.wide.map.depth) TRY(open_center_screen(&job.search, &memory, &job.wide));
    return parallel_for(ctx, job.search.n_tasks, label_rows, &job);
}
