// Computes silhouettes, and labels new rows, for the fitted problems of a batch.
//
// Unlike validity/cluster_distances.c, this scores all labelings from one pass over the distances,
// and sorts nothing. For five labelings of 1,000 rows it is about 3 times as fast.
#include "batch/batch.h"
#include "prototypes/prototypes.h"

typedef struct {
    metric_kind metric;
    int64_t n_labelings;
    const int32_t *labelings;
    double *scores;
} silhouette_jobs;

// One labeling of one problem.
typedef struct {
    const int32_t *labels;
    int64_t k;     // 0 if it has no score.
    double *sizes; // Of its clusters.
    double *sums;  // For each cluster, the distances from each of a block of rows.
} labeling;

static status open_labeling(arena *memory, const int32_t *labels, int64_t n, labeling *own) {
    int64_t k = 0, n_used = 0;
    *own = (labeling){labels};
    for (int64_t row = 0; row < n; row++) {
        if (labels[row] < 0) return OK;
        k = max_int(k, labels[row] + 1);
    }
    ALLOCATE_ZEROS(memory, own->sizes, k);
    ALLOCATE(memory, own->sums, k * BLOCK_COLUMNS);
    for (int64_t row = 0; row < n; row++) n_used += own->sizes[labels[row]]++ == 0;
    own->k = n_used > 1 && n_used < n ? k : 0;
    return OK;
}

static double sum_silhouettes(const labeling *own, selection rows) {
    double total = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int32_t label = own->labels[rows.first + i];
        double within = own->sums[label * BLOCK_COLUMNS + i] / (own->sizes[label] - 1),
               between = INFINITY;
        for (int64_t c = 0; c < own->k; c++) {
            double mean = own->sums[c * BLOCK_COLUMNS + i] / own->sizes[c];
            if (c != label && mean < between) between = mean;
        }
        double larger = within > between ? within : between;
        if (own->sizes[label] > 1 && larger > 0) total += (between - within) / larger;
    }
    return total;
}

static void add_distances(const labeling *own, selection others, const block_scratch *block) {
    for (int64_t j = 0; own->k && j < others.count; j++) {
        double *restrict sums = own->sums + own->labels[others.first + j] * BLOCK_COLUMNS;
        const double *restrict distances = block->doubles + j * block->stride;
        for (int64_t i = 0, count = block->stride; i < count; i++) sums[i] += distances[i];
    }
}

// All labelings share each block of distances.
static status score_problem(void *argument, context *ctx, int64_t at, double magnitude,
                            outcome *result) {
    (void)magnitude;
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const silhouette_jobs *jobs = ((solver_input *)argument)->jobs;
    int64_t n = all->problems[at].n_rows, m = jobs->n_labelings;
    pairs source = pairs_within(&all->problems[at], jobs->metric);
    double *scores = jobs->scores + at * m;
    block_scratch *block;
    labeling *each;
    TRY(allocate_block_scratch(ctx, &memory, &source, 1, &block));
    ALLOCATE(&memory, each, m);
    for (int64_t l = 0; l < m; l++) {
        TRY(open_labeling(&memory,
                          jobs->labelings + l * all->row_starts[all->count] + all->row_starts[at],
                          n, &each[l]));
        scores[l] = each[l].k ? 0 : NAN;
    }
    for (int64_t first = 0; first < n; first += BLOCK_COLUMNS) {
        selection rows = slice(row_range(0, n), first, BLOCK_COLUMNS);
        for (int64_t l = 0; l < m; l++)
            if (each[l].k) memset(each[l].sums, 0, each[l].k * BLOCK_COLUMNS * sizeof(double));
        for (int64_t from = 0; from < n; from += BLOCK_ROWS) {
            selection others = slice(row_range(0, n), from, BLOCK_ROWS);
            TRY(checkpoint(ctx));
            TRY(distance_block(&source, others, rows, block));
            for (int64_t l = 0; l < m; l++) add_distances(&each[l], others, block);
        }
        for (int64_t l = 0; l < m; l++)
            if (each[l].k) scores[l] += sum_silhouettes(&each[l], rows) / (double)n;
    }
    *result = SOLVED;
    return OK;
}

status silhouette_batch(context *ctx, const batch *all, metric_kind metric, int64_t n_labelings,
                        const int32_t *labelings, double *scores) {
    silhouette_jobs jobs = {metric, n_labelings, labelings, scores};
    return solve_each(ctx, all, NULL, score_problem, &(solver_input){all, &jobs});
}

static status label_problem(void *argument, context *ctx, int64_t at, double magnitude,
                            outcome *result) {
    (void)magnitude;
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const labeled_points *known = ((solver_input *)argument)->jobs;
    const matrix *X = &all->problems[at];
    int64_t first = known->starts[2 * at], count = known->starts[2 * at + 1] - first;
    int32_t *labels = all->labels + all->row_starts[at];
    double *distances;
    ALLOCATE(&memory, distances, 2 * X->n_rows);
    pairs source = {.kind = known->metric, .columns = *X, .deciding = true};
    source.rows =
        dense_matrix(dense_row(&known->points, first), known->points.type, count, X->n_cols);
    if (count) TRY(two_nearest_centers(ctx, &source, labels, distances, distances + X->n_rows));
    for (int64_t row = 0; row < X->n_rows; row++)
        labels[row] =
            count && distances[row] <= known->reach ? known->labels[first + labels[row]] : -1;
    *result = SOLVED;
    return OK;
}

status nearest_batch(context *ctx, const batch *all, const labeled_points *known) {
    return solve_each(ctx, all, NULL, label_problem, &(solver_input){all, known});
}
