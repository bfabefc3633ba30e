// Each row's mean distance to its own cluster and to the nearest other one: the a and b of
// Rousseeuw's silhouette. Ties: the lower cluster.
//
// Rows are sorted by cluster, so each row sees the clusters one after another and needs one running
// sum. A strip of rows is measured against its own and all later columns. Each such distance counts
// for its column at once, and for its row through a tally that is merged in column order.
#include "simd/vec.h"
#include "validity/validity.h"

// Column ranges of one strip. More of them balance the threads better, and take longer to merge.
#define MOST_RANGES 256

_Static_assert(BLOCK_ROWS == BLOCK_COLUMNS, "a strip meets itself in exactly one block");

// What one row has found in one range of columns.
typedef struct {
    double head;    // Its sum up to the end of the range's first cluster, if that is in the range.
    double running; // Its sum since the last end of a cluster.
    double within, between, farthest, closest;
    int32_t neighbor;
} tally;

typedef struct {
    context *ctx;
    const pairs *source;
    dtype precision;
    sorted_clusters clusters;
    row_distances out;
    double *running;
    block_scratch *scratch;
    tally *tallies;           // BLOCK_ROWS for each range.
    selection strip, columns; // These are positions in the sorted order.
    int64_t range_length;
} strip_job;

INLINE int64_t end_of(const strip_job *job, int32_t cluster) {
    return job->clusters.starts[cluster + 1];
}

INLINE double size_of(const strip_job *job, int32_t cluster) {
    return (double)(end_of(job, cluster) - job->clusters.starts[cluster]);
}

// Records the complete sum of distances from the row at `position` to one cluster.
INLINE void close_cluster(const strip_job *job, int64_t position, int32_t cluster, double sum,
                          double *within, double *between, int32_t *neighbor) {
    double size = size_of(job, cluster);
    if (cluster == job->clusters.labels[position]) *within = size > 1 ? sum / (size - 1) : 0;
    else if (sum / size < *between) {
        *between = sum / size;
        *neighbor = cluster;
    }
}

INLINE void close_running_sum(const strip_job *job, int64_t position, int32_t cluster) {
    close_cluster(job, position, cluster, job->running[position], job->out.within + position,
                  job->out.between + position, job->out.neighbors + position);
    job->running[position] = 0;
}

// Returns the sum of `count` distances. Unless `sums` is NULL, it also adds distance j to sums[j].
INLINE double add_up(dtype type, const void *values, int64_t offset, int64_t count, double *sums) {
    vec even = {0}, odd = {0};
    int64_t j = 0;
    for (; j + 2 * LANES <= count; j += 2 * LANES) {
        vec a = wide_load_as(type, values, offset + j);
        vec b = wide_load_as(type, values, offset + j + LANES);
        even += a;
        odd += b;
        if (!sums) continue;
        vec_store(sums + j, vec_load(sums + j) + a);
        vec_store(sums + j + LANES, vec_load(sums + j + LANES) + b);
    }
    for (; j < count; j += LANES) {
        int64_t lanes = min_int(LANES, count - j);
        vec a = wide_load_first_as(type, values, offset + j, lanes);
        even += a;
        if (sums) vec_store_first(sums + j, vec_load_first(sums + j, lanes) + a, lanes);
    }
    return sum_of_lanes(even + odd);
}

// The greatest or least of `best` and `count` distances. The same is kept for each of `others`.
INLINE double extreme(vec (*pick)(vec, vec), double best, const double *values, int64_t count,
                      double *others) {
    vec found = splat(best), numbers = real_lane_numbers();
    for (int64_t j = 0; j < count; j += LANES) {
        int64_t lanes = min_int(LANES, count - j);
        vec x = vec_load(values + j);
        found = vec_where(lanes_less(numbers, splat((double)lanes)), pick(found, x), found);
        if (others) vec_store_first(others + j, pick(vec_load_first(others + j, lanes), x), lanes);
    }
    FOR_UNROLLED(lane, LANES) found = pick(found, splat(found[lane]));
    return found[0];
}

static void note_extremes(const strip_job *job, int64_t position, const double *values,
                          selection columns, bool mirrored, tally *row) {
    int32_t own = job->clusters.labels[position];
    int64_t first = clamp_int(job->clusters.starts[own] - columns.first, 0, columns.count);
    int64_t end = clamp_int(end_of(job, own) - columns.first, 0, columns.count);
    double *farthest = mirrored ? job->out.farthest + columns.first + first : NULL;
    double *closest = mirrored ? job->out.closest + columns.first + end : NULL;
    row->closest = extreme(vec_min, row->closest, values, first, NULL);
    row->farthest = extreme(vec_max, row->farthest, values + first, end - first, farthest);
    row->closest = extreme(vec_min, row->closest, values + end, columns.count - end, closest);
}

INLINE void tally_block(dtype type, bool mirrored, const strip_job *job, const block_scratch *block,
                        selection columns, int32_t first_cluster, tally *tallies) {
    const int32_t *labels = job->clusters.labels;
    int64_t end = columns.first + columns.count;
    for (int64_t i = 0; i < job->strip.count; i++) {
        int64_t position = job->strip.first + i;
        tally *row = tallies + i;
        for (int64_t from = columns.first, to; from < end; from = to) {
            int32_t cluster = labels[from];
            to = min_int(end, end_of(job, cluster));
            row->running += add_up(type, block->values, i * block->stride + from - columns.first,
                                   to - from, mirrored ? job->running + from : NULL);
            if (to < end_of(job, cluster)) break;
            if (cluster == first_cluster) row->head = row->running;
            else
                close_cluster(job, position, cluster, row->running, &row->within, &row->between,
                              &row->neighbor);
            row->running = 0;
        }
        if (job->out.farthest)
            note_extremes(job, position, block->doubles + i * block->stride, columns, mirrored,
                          row);
        if (mirrored && position + 1 == end_of(job, labels[position]))
            for (int64_t column = columns.first; column < end; column++)
                close_running_sum(job, column, labels[position]);
    }
}

static status measure_range(void *argument, int64_t number, int worker) {
    const strip_job *job = argument;
    block_scratch *block = job->scratch + worker;
    selection range = slice(job->columns, number * job->range_length, job->range_length);
    selection rows = row_list(job->clusters.order + job->strip.first, job->strip.count);
    int32_t first_cluster = job->clusters.labels[range.first];
    tally *tallies = job->tallies + number * BLOCK_ROWS;
    for (int64_t i = 0; i < rows.count; i++)
        tallies[i] = (tally){.between = INFINITY, .closest = INFINITY};
    for (int64_t first = 0; first < range.count; first += BLOCK_COLUMNS) {
        if (first) TRY(checkpoint(job->ctx));
        selection columns = slice(range, first, BLOCK_COLUMNS);
        bool mirrored = job->source->same && columns.first != job->strip.first;
        pairs source = *job->source;
        source.same &= !mirrored; // This skips the search for a diagonal.
        TRY(distance_block_for(job->precision)(
            &source, rows, row_list(job->clusters.order + columns.first, columns.count), block));
        if (job->precision == FLOAT32)
            tally_block(FLOAT32, mirrored, job, block, columns, first_cluster, tallies);
        else tally_block(FLOAT64, mirrored, job, block, columns, first_cluster, tallies);
    }
    return OK;
}

static void merge_range(const strip_job *job, int64_t number) {
    selection range = slice(job->columns, number * job->range_length, job->range_length);
    int32_t first_cluster = job->clusters.labels[range.first];
    const row_distances *out = &job->out;
    for (int64_t i = 0; i < job->strip.count; i++) {
        const tally *row = job->tallies + number * BLOCK_ROWS + i;
        int64_t position = job->strip.first + i;
        job->running[position] += row->head;
        if (end_of(job, first_cluster) <= range.first + range.count)
            close_running_sum(job, position, first_cluster);
        job->running[position] += row->running;
        out->within[position] += row->within;
        if (row->between < out->between[position]) {
            out->between[position] = row->between;
            out->neighbors[position] = row->neighbor;
        }
        if (!out->farthest) continue;
        out->farthest[position] = fmax(out->farthest[position], row->farthest);
        out->closest[position] = fmin(out->closest[position], row->closest);
    }
}

status cluster_distances(context *ctx, const pairs *source, dtype precision,
                         const sorted_clusters *clusters, const row_distances *out) {
    SCOPED_ARENA(memory);
    int64_t n = source->rows.n_rows, n_strips = ceil_div(n, BLOCK_ROWS);
    int64_t most_ranges = min_int(n_strips, MOST_RANGES);
    strip_job job = {ctx, source, out->farthest ? FLOAT64 : precision, *clusters, *out};
    ALLOCATE_ZEROS(&memory, job.running, n);
    ALLOCATE(&memory, job.tallies, most_ranges * BLOCK_ROWS);
    TRY(allocate_block_scratch(ctx, &memory, source, workers_for(ctx, most_ranges), &job.scratch));
    for (int64_t position = 0; position < n; position++) {
        out->within[position] = 0;
        out->between[position] = INFINITY;
        out->neighbors[position] = -1;
        if (out->farthest) {
            out->farthest[position] = 0;
            out->closest[position] = INFINITY;
        }
    }
    for (int64_t strip = 0; strip < n_strips; strip++) {
        job.strip = block_of(n, BLOCK_ROWS, strip);
        job.columns = slice(row_range(0, n), source->same ? job.strip.first : 0, n);
        job.range_length = round_up(ceil_div(job.columns.count, MOST_RANGES), BLOCK_COLUMNS);
        int64_t n_ranges = ceil_div(job.columns.count, job.range_length);
        TRY(checkpoint(ctx));
        TRY(parallel_for(ctx, n_ranges, measure_range, &job));
        for (int64_t range = 0; range < n_ranges; range++) merge_range(&job, range);
        double done = (double)(strip + 1) / (double)n_strips;
        report_progress(ctx, source->same ? done * (2 - done) : done);
    }
    return OK;
}
