// The line search: Newton's method on the slope, within a bracket. Margins are linear in the step's
// length, so those at its two ends give all others.
#include "linear/loss.h"
#include "linear/newton.h"

// The search ends once the slope has fallen to this fraction of the initial slope. A smaller value
// saves Newton steps, but needs more trial lengths.
#define FLAT_ENOUGH 0.01
#define MOST_TRIALS 20
// While no upper bound is known, a trial is at most this many times the last.
#define MOST_GROWTH 4
// Blocks are long enough to be worth a thread.
#define LINE_BLOCKS 64
#define LEAST_BLOCK_ROWS 8192

typedef struct {
    double slope, curvature;
} derivatives;

typedef struct {
    const objective *goal;
    const double *first, *last; // Margins at the lengths 0 and 1.
    double length;
    int64_t block_rows;
    derivatives blocks[LINE_BLOCKS];
} line_job;

static status differentiate_block(void *argument, int64_t block, int worker) {
    (void)worker;
    line_job *job = argument;
    const newton_problem *problem = job->goal->problem;
    selection rows = block_of(problem->X.n_rows, job->block_rows, block);
    vec slope = {0}, curvature = {0};
    for (int64_t i = rows.first, end = i + rows.count; i < end; i += LANES) {
        int64_t count = min_int(LANES, end - i);
        vec first = vec_load_first(job->first + i, count);
        vec change = vec_load_first(job->last + i, count) - first;
        vec weighted = change * vec_load_first(job->goal->costs + i, count);
        loss_terms loss = loss_at(problem->loss, vec_fma(first, change, splat(job->length)));
        slope = vec_fnma(slope, weighted, loss.fall);
        curvature = vec_fma(curvature, weighted * change, loss.curvature);
    }
    job->blocks[block] = (derivatives){sum_of_lanes(slope), sum_of_lanes(curvature)};
    return OK;
}

status best_length(const objective *goal, const newton_point *from, const newton_point *to,
                   const double *step, double promised, double *length) {
    int64_t n = goal->problem->X.n_rows;
    line_job job = {goal, from->margins, to->margins, .length = 1};
    job.block_rows = round_up(max_int(LEAST_BLOCK_ROWS, ceil_div(n, LINE_BLOCKS)), LANES);
    int64_t n_blocks = ceil_div(n, job.block_rows);
    derivatives penalty = {0};
    for (int64_t j = 0; j < goal->size; j++) {
        penalty.slope += goal->problem->ridge[j] * from->model[j] * step[j];
        penalty.curvature += goal->problem->ridge[j] * step[j] * step[j];
    }
    double low = 1, high = INFINITY;
    for (int trial = 0; trial < MOST_TRIALS; trial++) {
        TRY(parallel_for(goal->ctx, n_blocks, differentiate_block, &job));
        derivatives sum = {penalty.slope + job.length * penalty.curvature, penalty.curvature};
        for (int64_t block = 0; block < n_blocks; block++) {
            sum.slope += job.blocks[block].slope;
            sum.curvature += job.blocks[block].curvature;
        }
        if (fabs(sum.slope) <= FLAT_ENOUGH * promised || (trial == 0 && !(sum.slope < 0))) break;
        if (sum.slope < 0) low = job.length;
        else high = job.length;
        double next = job.length - sum.slope / sum.curvature;
        if (high == INFINITY) job.length = fmin(next, MOST_GROWTH * low);
        else job.length = low < next && next < high ? next : (low + high) / 2;
    }
    *length = job.length;
    return OK;
}
