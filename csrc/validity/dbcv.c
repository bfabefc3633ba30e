// The distances behind DBCV (Moulavi and others 2014), in linear memory.
//
// A row's core distance is the mean of distance^-power over the others of its cluster, to the
// power -1 / power; duplicates add nothing to that mean. Under mutual reachability each cluster has
// a spanning tree, whose "internal" rows have two edges or more. Sparseness is the longest edge
// between those, and separation their least distance to another cluster's. Ties: the lowest row.
#include "hierarchy/frontier.h"
#include "simd/exp_log.h"
#include "validity/validity.h"

// Few enough that a middling cluster has tasks for several threads.
#define ROWS_PER_TASK 48

typedef struct {
    context *ctx;
    const pairs *source;
    block_scratch *scratch;
    double power;
    double *cores; // For each row of the source, as are the next two.
    int32_t *n_edges, *labels;
    selection rows;  // Those of one cluster; later, all internal ones.
    double *nearest; // For each internal row.
} dbcv_job;

// The sum of (least / distance)^power, where `least` is the least positive distance so far. Plain
// powers would overflow in a few hundred dimensions.
typedef struct {
    double least, sum;
} power_sum;

static void add_powers(power_sum *total, double power, double *distances, int64_t count) {
    vec least = splat(total->least), sums = {0};
    for (int64_t j = count; j % LANES; j++) distances[j] = 0;
    for (int64_t j = 0; j < count; j += LANES) {
        vec x = vec_load(distances + j);
        least = vec_where(lanes_less(splat(0), x), vec_min(least, x), least);
    }
    double unit = min_of_lanes(least);
    if (unit == INFINITY) return;
    for (int64_t j = 0; j < count; j += LANES) {
        vec x = vec_load(distances + j),
            ratio = vec_max(unit / vec_max(x, splat(unit)), splat(DBL_MIN));
        sums += vec_where(lanes_less(splat(0), x), vec_exp(power * vec_log(ratio)), splat(0));
    }
    *total = (power_sum){unit, total->sum * pow(unit / total->least, power) + sum_of_lanes(sums)};
}

static status find_cores(void *argument, int64_t task, int worker) {
    const dbcv_job *job = argument;
    block_scratch *block = &job->scratch[worker];
    selection rows = slice(job->rows, task * ROWS_PER_TASK, ROWS_PER_TASK);
    power_sum totals[ROWS_PER_TASK];
    for (int64_t i = 0; i < rows.count; i++) totals[i] = (power_sum){INFINITY, 0};
    for (int64_t first = 0; first < job->rows.count; first += BLOCK_COLUMNS) {
        selection columns = slice(job->rows, first, BLOCK_COLUMNS);
        TRY(checkpoint(job->ctx));
        TRY(distance_block(job->source, rows, columns, block));
        for (int64_t i = 0; i < rows.count; i++)
            add_powers(&totals[i], job->power, block->doubles + i * block->stride, columns.count);
    }
    for (int64_t i = 0; i < rows.count; i++) {
        double mean = totals[i].sum / (double)(job->rows.count - 1);
        job->cores[rows.index[i]] = mean > 0 ? totals[i].least * pow(mean, -1 / job->power) : 0;
    }
    return OK;
}

// Appends the cluster's internal rows. If its tree has no internal edge, all edges count. If it has
// no internal row, its first row is used.
static status measure_cluster(dbcv_job *job, double *sparseness, int32_t **internal) {
    SCOPED_ARENA(memory);
    merge_list edges;
    TRY(parallel_for(job->ctx, ceil_div(job->rows.count, ROWS_PER_TASK), find_cores, job));
    // Which rows are internal depends on how the tree's many ties fall.
    context quiet = {.n_threads = job->ctx->n_threads, .root = job->ctx->root};
    TRY(merges_init(&edges, &memory, job->rows.count));
    TRY(prim(&quiet, job->source, job->scratch, job->rows, 1, job->cores, &edges));
    for (int64_t i = 0; i < edges.count; i++) {
        job->n_edges[edges.first[i]]++;
        job->n_edges[edges.second[i]]++;
    }
    double longest = 0, longest_internal = -1;
    for (int64_t i = 0; i < edges.count; i++) {
        longest = larger(longest, edges.heights[i]);
        if (job->n_edges[edges.first[i]] > 1 && job->n_edges[edges.second[i]] > 1)
            longest_internal = larger(longest_internal, edges.heights[i]);
    }
    *sparseness = longest_internal < 0 ? longest : longest_internal;
    for (int64_t i = 0; i < job->rows.count; i++)
        if (job->n_edges[job->rows.index[i]] > 1 || (i == 0 && job->rows.count == 2))
            *(*internal)++ = job->rows.index[i];
    return OK;
}

static status find_nearest_others(void *argument, int64_t task, int worker) {
    const dbcv_job *job = argument;
    block_scratch *block = &job->scratch[worker];
    selection rows = slice(job->rows, task * BLOCK_ROWS, BLOCK_ROWS);
    double *nearest = job->nearest + task * BLOCK_ROWS;
    for (int64_t i = 0; i < rows.count; i++) nearest[i] = INFINITY;
    for (int64_t first = 0; first < job->rows.count; first += BLOCK_COLUMNS) {
        selection columns = slice(job->rows, first, BLOCK_COLUMNS);
        double cores[BLOCK_COLUMNS], labels[BLOCK_COLUMNS];
        for (int64_t j = 0; j < round_up(columns.count, LANES); j++) {
            cores[j] = j < columns.count ? job->cores[columns.index[j]] : INFINITY;
            labels[j] = job->labels[columns.index[min_int(j, columns.count - 1)]];
        }
        bool is_one_cluster = labels[0] == job->labels[rows.index[rows.count - 1]] &&
                              labels[columns.count - 1] == job->labels[rows.index[0]];
        if (is_one_cluster) continue;
        TRY(checkpoint(job->ctx));
        TRY(distance_block(job->source, rows, columns, block));
        for (int64_t i = 0; i < rows.count; i++) {
            vec least = splat(nearest[i]), own = splat(job->labels[rows.index[i]]);
            for (int64_t j = 0; j < columns.count; j += LANES) {
                vec distance = vec_load_first(block->doubles + i * block->stride + j,
                                              min_int(LANES, columns.count - j));
                vec reach = vec_max(distance, vec_load(cores + j));
                least =
                    vec_where(lanes_equal(vec_load(labels + j), own), least, vec_min(least, reach));
            }
            nearest[i] = min_of_lanes(least);
        }
    }
    return OK;
}

status density_distances(context *ctx, const pairs *source, const sorted_clusters *clusters,
                         int64_t n_clusters, double power, double *sparseness,
                         double *separations) {
    SCOPED_ARENA(memory);
    int64_t n = source->rows.n_rows, n_clustered = clusters->starts[n_clusters];
    dbcv_job job = {ctx, source, .power = power};
    int32_t *internal, *end;
    TRY(allocate_block_scratch(ctx, &memory, source, ctx->n_threads, &job.scratch));
    ALLOCATE(&memory, job.cores, n);
    ALLOCATE_ZEROS(&memory, job.n_edges, n);
    ALLOCATE(&memory, job.labels, n);
    ALLOCATE(&memory, job.nearest, n);
    ALLOCATE(&memory, internal, n);
    end = internal;
    for (int64_t at = 0; at < n_clustered; at++)
        job.labels[clusters->order[at]] = clusters->labels[at];
    for (int64_t c = 0; c < n_clusters; c++) {
        job.rows = row_list(clusters->order + clusters->starts[c],
                            clusters->starts[c + 1] - clusters->starts[c]);
        TRY(measure_cluster(&job, &sparseness[c], &end));
        separations[c] = INFINITY;
        report_progress(ctx, 0.7 * (double)clusters->starts[c + 1] / (double)n_clustered);
    }
    job.rows = row_list(internal, end - internal);
    TRY(parallel_for(ctx, ceil_div(job.rows.count, BLOCK_ROWS), find_nearest_others, &job));
    for (int64_t i = 0; i < job.rows.count; i++) {
        double *least = &separations[job.labels[internal[i]]];
        *least = smaller(*least, larger(job.nearest[i], job.cores[internal[i]]));
    }
    return OK;
}
