// The weights from each row to its neighbors. Each lane finds one row's sigma, by bisection of its
// logarithm.
#include "manifold/manifold.h"

#include "runtime/memory.h"
#include "simd/exp_log.h"

#define VALUES_PER_TASK 4096
// Sigma lies between the row's mean distance divided by this and multiplied by it.
#define SIGMA_RANGE 1e3
// This leaves sigma with a relative error of 1e-5.
#define N_HALVINGS 20

typedef struct {
    const double *distances, *offsets;
    int64_t n, k, rows_per_task;
    double total;
    float *weights;
    vec *scratch; // k vectors for each worker.
} weight_job;

// Writes each distance's excess over the offset, in units of the row's mean finite distance.
static void load_excesses(const weight_job *job, selection rows, vec *excesses) {
    for (int lane = 0; lane < LANES; lane++) {
        int64_t row = rows.first + min_int(lane, rows.count - 1);
        const double *distances = job->distances + row * job->k;
        double mean = 0;
        for (int64_t j = 0; j < job->k; j++)
            mean += distances[j] < INFINITY ? distances[j] / (double)job->k : 0;
        for (int64_t j = 0; j < job->k; j++) {
            double excess = distances[j] - job->offsets[row];
            excesses[j][lane] = excess > 0 ? excess / mean : 0;
        }
    }
}

static status weigh_rows(void *argument, int64_t task, int worker) {
    const weight_job *job = argument;
    selection all = block_of(job->n, job->rows_per_task, task);
    vec *excesses = job->scratch + worker * job->k;
    for (int64_t done = 0; done < all.count; done += LANES) {
        selection rows = slice(all, done, LANES);
        load_excesses(job, rows, excesses);
        vec inverse_sigma = splat(1);
        double factor = SIGMA_RANGE;
        for (int halving = 0; halving < N_HALVINGS; halving++) {
            vec sum = {0};
            for (int64_t j = 0; j < job->k; j++) sum += vec_exp(-excesses[j] * inverse_sigma);
            factor = sqrt(factor);
            mask is_low = lanes_less(sum, splat(job->total));
            inverse_sigma *= vec_where(is_low, splat(1 / factor), splat(factor));
        }
        for (int64_t j = 0; j < job->k; j++) {
            vec weights = vec_exp(-excesses[j] * inverse_sigma);
            for (int64_t lane = 0; lane < rows.count; lane++)
                job->weights[(rows.first + lane) * job->k + j] = (float)weights[lane];
        }
    }
    return OK;
}

status neighbor_weights(const context *ctx, const double *distances, const double *offsets,
                        int64_t n, int64_t k, double total, float *weights) {
    SCOPED_ARENA(memory);
    int64_t rows_per_task = round_up(ceil_div(VALUES_PER_TASK, max_int(k, 1)), LANES);
    int64_t n_tasks = ceil_div(n, rows_per_task);
    weight_job job = {distances, offsets, n, k, rows_per_task, total, weights};
    ALLOCATE(&memory, job.scratch, workers_for(ctx, n_tasks) * k);
    return parallel_for(ctx, n_tasks, weigh_rows, &job);
}
