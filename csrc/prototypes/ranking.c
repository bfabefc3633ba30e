// Each point's nearest and second nearest center under any metric. Ties: the lowest center.
#include "prototypes/prototypes.h"
#include "simd/tile.h"

void clear_ranks(two_nearest *ranks) {
    for (int i = 0; i < BLOCK_COLUMNS; i++) {
        ranks->best[i] = ranks->second[i] = INFINITY;
        ranks->label[i] = 0;
    }
}

INLINE void rank_vectors(int n_vecs, two_nearest *ranks, const block_scratch *block,
                         selection centers, int64_t first) {
    vec best[TILE_VECS], second[TILE_VECS], label[TILE_VECS], here = splat((double)centers.first);
    FOR_UNROLLED(v, n_vecs) {
        best[v] = vec_load(ranks->best + first + v * LANES);
        second[v] = vec_load(ranks->second + first + v * LANES);
        label[v] = vec_load(ranks->label + first + v * LANES);
    }
    const double *costs = block->doubles + first;
    for (int64_t c = 0; c < centers.count; c++, costs += block->stride, here += 1)
        FOR_UNROLLED(v, n_vecs) {
            vec cost = vec_load(costs + v * LANES);
            label[v] = vec_where(lanes_less(cost, best[v]), here, label[v]);
            second[v] = vec_min(second[v], vec_max(cost, best[v]));
            best[v] = vec_min(cost, best[v]);
        }
    FOR_UNROLLED(v, n_vecs) {
        vec_store(ranks->best + first + v * LANES, best[v]);
        vec_store(ranks->second + first + v * LANES, second[v]);
        vec_store(ranks->label + first + v * LANES, label[v]);
    }
}

void rank_block(two_nearest *ranks, const block_scratch *block, selection centers,
                int64_t n_points) {
    int64_t i = 0;
    for (; i + PANEL <= n_points; i += PANEL) rank_vectors(TILE_VECS, ranks, block, centers, i);
    for (; i < n_points; i += LANES) rank_vectors(1, ranks, block, centers, i);
}

status rank_centers(const pairs *source, selection centers, selection points,
                    block_scratch *scratch, two_nearest *ranks) {
    clear_ranks(ranks);
    for (int64_t first = 0; first < centers.count; first += BLOCK_ROWS) {
        selection part = slice(centers, first, BLOCK_ROWS);
        if (first) TRY(checkpoint(scratch->ctx));
        TRY(distance_block(source, part, points, scratch));
        rank_block(ranks, scratch, row_range(first, part.count), points.count);
    }
    return OK;
}

typedef struct {
    const pairs *source;
    block_scratch *scratch;
    int32_t *labels;
    double *best, *second;
} ranking_job;

static status rank_points(void *argument, int64_t task, int worker) {
    ranking_job *job = argument;
    selection points = block_of(job->source->columns.n_rows, BLOCK_COLUMNS, task);
    two_nearest ranks;
    TRY(rank_centers(job->source, row_range(0, job->source->rows.n_rows), points,
                     &job->scratch[worker], &ranks));
    for (int64_t i = 0; i < points.count; i++)
        job->labels[points.first + i] = (int32_t)ranks.label[i];
    memcpy(job->best + points.first, ranks.best, points.count * sizeof(double));
    memcpy(job->second + points.first, ranks.second, points.count * sizeof(double));
    return OK;
}

status two_nearest_centers(context *ctx, const pairs *source, int32_t *labels, double *best,
                           double *second) {
    SCOPED_ARENA(memory);
    ranking_job job = {source, NULL, labels, best, second};
    int64_t n_tasks = ceil_div(source->columns.n_rows, BLOCK_COLUMNS);
    TRY(allocate_block_scratch(ctx, &memory, source, workers_for(ctx, n_tasks), &job.scratch));
    return parallel_for(ctx, n_tasks, rank_points, &job);
}
