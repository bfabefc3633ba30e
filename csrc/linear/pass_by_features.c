// A pass over sparse rows for several outputs. The model is transposed so that one cache line holds
// a feature's weights for a group of outputs, and each stored value then serves them all at once.
//
// Rows are processed in batches called waves. Threads first divide a wave by rows, to find their
// factors, and then by group and by part of the rows, to sum those. The intercept is one more
// feature, whose value is 1.
#include "linear/pass.h"
#include "simd/pack.h"

#define GROUP 8
#define GROUP_VECS (GROUP / LANES)
// A wave has about this many factors, so that no table grows with the rows.
#define WAVE_FACTORS (1 << 20)
#define ROWS_PER_TASK (8 * CHUNK)
#define FEATURES_PER_TASK 4096
// A part reads at least this many values for each sum that it has to clear and merge.
#define READS_PER_SUM 8
// Each part holds a copy of the model. Groups make tasks too, so with more of them fewer will do.
#define MOST_PARTS 16
#define ENOUGH_TASKS 64
// Below this many stored values, transposing the model costs more than it saves.
#define FEWEST_VALUES 4096

typedef struct {
    const context *ctx;
    linear_pass *pass;
    int64_t width, n_groups, n_parts, wave_rows;
    int n_kinds;     // The kinds of sums: 2 if the diagonal is wanted, and otherwise 1.
    double *weights; // For each group and feature.
    double *factors; // For each kind, group and row of the wave.
    double *sums;    // For each kind, group, part and feature.
    selection wave;
    tally *tallies; // For each task of the wave's rows.
    pass_scratch *scratch;
} feature_pass;

INLINE selection outputs_of(const feature_pass *job, int64_t group) {
    return block_of(job->pass->n_outputs, GROUP, group);
}

INLINE double *factors_of(const feature_pass *job, int64_t kind, int64_t group) {
    return job->factors + (kind * job->n_groups + group) * job->wave_rows * GROUP;
}

INLINE double *sums_of(const feature_pass *job, int64_t kind, int64_t group, int64_t part) {
    return job->sums + ((kind * job->n_groups + group) * job->n_parts + part) * job->width * GROUP;
}

static status turn_model(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const feature_pass *job = argument;
    int64_t group = task % job->n_groups;
    selection outputs = outputs_of(job, group),
              features = block_of(job->width, FEATURES_PER_TASK, task / job->n_groups);
    int64_t offset = features.first * GROUP, n_bytes = features.count * GROUP * sizeof(double);
    double *weights = job->weights + group * job->width * GROUP + offset;
    if (outputs.count < GROUP) memset(weights, 0, n_bytes);
    transpose(job->pass->model + outputs.first * job->width + features.first, job->width,
              outputs.count, features.count, weights, GROUP);
    for (int kind = 0; kind < job->n_kinds; kind++)
        for (int64_t part = 0; part < job->n_parts; part++)
            memset(sums_of(job, kind, group, part) + offset, 0, n_bytes);
    return OK;
}

INLINE void score_rows(dtype type, const matrix *X, selection rows, const double *weights,
                       double *scores) {
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        vec sums[GROUP_VECS];
        FOR_UNROLLED(v, GROUP_VECS) sums[v] = vec_load(weights + X->n_cols * GROUP + v * LANES);
        for (int64_t at = X->starts[row], end = X->starts[row + 1]; at < end; at++) {
            vec value = splat(typed_value(type, X->values, at));
            const double *own = weights + (int64_t)X->columns[at] * GROUP;
            FOR_UNROLLED(v, GROUP_VECS)
                sums[v] = vec_fma(sums[v], value, vec_load(own + v * LANES));
        }
        FOR_UNROLLED(v, GROUP_VECS)
            vec_store(scores + (row - rows.first) * GROUP + v * LANES, sums[v]);
    }
}

static status factor_rows(void *argument, int64_t task, int worker) {
    const feature_pass *job = argument;
    const matrix X = job->pass->X;
    pass_scratch *own = &job->scratch[worker];
    selection all = slice(job->wave, task * ROWS_PER_TASK, ROWS_PER_TASK);
    tally found = {0};
    for (int64_t first = 0, unchecked = 0; first < all.count; first += CHUNK) {
        selection rows = slice(all, first, CHUNK);
        for (int64_t group = 0; group < job->n_groups; group++) {
            const double *weights = job->weights + group * job->width * GROUP;
            if (X.type == FLOAT32) score_rows(FLOAT32, &X, rows, weights, own->staged);
            else score_rows(FLOAT64, &X, rows, weights, own->staged);
            transpose(own->staged, GROUP, rows.count, GROUP, own->z + group * GROUP * CHUNK, CHUNK);
            TRY(check_after(job->ctx, CHUNK * GROUP * mean_row_length(&X), &unchecked));
        }
        find_factors(job->pass, rows, own, &found);
        for (int kind = 0; kind < job->n_kinds; kind++)
            for (int64_t group = 0; group < job->n_groups; group++)
                transpose(
                    (kind ? own->h : own->z) + group * GROUP * CHUNK, CHUNK, GROUP, rows.count,
                    factors_of(job, kind, group) + (rows.first - job->wave.first) * GROUP, GROUP);
    }
    job->tallies[task] = found;
    return OK;
}

INLINE void add_rows(dtype type, bool squared, const matrix *X, selection rows,
                     const double *factors, double *restrict sums) {
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        vec own[GROUP_VECS];
        FOR_UNROLLED(v, GROUP_VECS) {
            double *intercept = sums + X->n_cols * GROUP + v * LANES;
            own[v] = vec_load(factors + (row - rows.first) * GROUP + v * LANES);
            vec_store(intercept, vec_load(intercept) + own[v]);
        }
        for (int64_t at = X->starts[row], end = X->starts[row + 1]; at < end; at++) {
            vec value = splat(typed_value(type, X->values, at));
            double *to = sums + (int64_t)X->columns[at] * GROUP;
            FOR_UNROLLED(v, GROUP_VECS)
                vec_store(to + v * LANES, vec_fma(vec_load(to + v * LANES), value,
                                                  squared ? own[v] * value : own[v]));
        }
    }
}

static status sum_part(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const feature_pass *job = argument;
    const matrix X = job->pass->X;
    int64_t part = task % job->n_parts, group = task / job->n_parts % job->n_groups;
    int64_t kind = task / job->n_parts / job->n_groups, unchecked = 0;
    int64_t first = job->wave.count * part / job->n_parts;
    int64_t end = job->wave.count * (part + 1) / job->n_parts;
    double *sums = sums_of(job, kind, group, part);
    for (; first < end; first += CHUNK) {
        selection rows = row_range(job->wave.first + first, min_int(CHUNK, end - first));
        const double *factors = factors_of(job, kind, group) + first * GROUP;
        if (kind) add_rows(X.type, true, &X, rows, factors, sums);
        else if (X.type == FLOAT32) add_rows(FLOAT32, false, &X, rows, factors, sums);
        else add_rows(FLOAT64, false, &X, rows, factors, sums);
        TRY(check_after(job->ctx, CHUNK * GROUP * mean_row_length(&X), &unchecked));
    }
    return OK;
}

static status turn_sums(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const feature_pass *job = argument;
    int64_t group = task % job->n_groups;
    selection outputs = outputs_of(job, group),
              features = block_of(job->width, FEATURES_PER_TASK, task / job->n_groups);
    for (int kind = 0; kind < job->n_kinds; kind++) {
        double *total = sums_of(job, kind, group, 0) + features.first * GROUP;
        for (int64_t part = 1; part < job->n_parts; part++) {
            const double *sums = sums_of(job, kind, group, part) + features.first * GROUP;
            for (int64_t at = 0; at < features.count * GROUP; at++) total[at] += sums[at];
        }
        double *out = kind ? job->pass->diagonal : job->pass->sums;
        transpose(total, GROUP, features.count, outputs.count,
                  out + outputs.first * job->width + features.first, job->width);
    }
    return OK;
}

bool suits_pass_by_features(const linear_pass *pass) {
    const matrix *X = &pass->X;
    return is_sparse(X) && !is_compact(X->type) && pass->n_outputs > 1 &&
           (pass->kind == PASS_SOFTMAX || pass->kind == PASS_CURVATURE) &&
           n_stored(X) >= max_int(FEWEST_VALUES, X->n_cols);
}

static status allocate(feature_pass *job, arena *memory) {
    int64_t n_outputs = job->n_groups * GROUP, n_tasks = ceil_div(job->wave_rows, ROWS_PER_TASK);
    ALLOCATE(memory, job->weights, n_outputs * job->width);
    ALLOCATE(memory, job->factors, job->n_kinds * n_outputs * job->wave_rows);
    ALLOCATE(memory, job->sums, job->n_kinds * job->n_parts * n_outputs * job->width);
    ALLOCATE(memory, job->tallies, n_tasks);
    ALLOCATE(memory, job->scratch, workers_for(job->ctx, n_tasks));
    for (int worker = 0; worker < workers_for(job->ctx, n_tasks); worker++) {
        ALLOCATE(memory, job->scratch[worker].staged, CHUNK * GROUP);
        ALLOCATE_ZEROS(memory, job->scratch[worker].z, CHUNK * n_outputs);
        ALLOCATE_ZEROS(memory, job->scratch[worker].h, CHUNK * n_outputs);
    }
    return OK;
}

status run_pass_by_features(const context *ctx, linear_pass *pass) {
    SCOPED_ARENA(memory);
    int64_t n = pass->X.n_rows;
    feature_pass job = {ctx, pass, pass->X.n_cols + 1, ceil_div(pass->n_outputs, GROUP)};
    int64_t most_parts = clamp_int(ENOUGH_TASKS / job.n_groups, 1, MOST_PARTS);
    job.n_parts = clamp_int(n_stored(&pass->X) / (READS_PER_SUM * job.width), 1, most_parts);
    job.wave_rows = min_int(n, round_up(1 + WAVE_FACTORS / (job.n_groups * GROUP), ROWS_PER_TASK));
    job.n_kinds = pass->diagonal ? 2 : 1;
    TRY(allocate(&job, &memory));
    int64_t n_turns = job.n_groups * ceil_div(job.width, FEATURES_PER_TASK);
    TRY(parallel_for(ctx, n_turns, turn_model, &job));
    pass->loss = 0;
    pass->n_curved = 0;
    for (int64_t wave = 0; wave < ceil_div(n, job.wave_rows); wave++) {
        job.wave = block_of(n, job.wave_rows, wave);
        int64_t n_tasks = ceil_div(job.wave.count, ROWS_PER_TASK);
        TRY(parallel_for(ctx, n_tasks, factor_rows, &job));
        for (const tally *found = job.tallies; found < job.tallies + n_tasks; found++) {
            pass->loss += found->loss;
            pass->n_curved += found->n_curved;
        }
        TRY(parallel_for(ctx, job.n_kinds * job.n_groups * job.n_parts, sum_part, &job));
    }
    return parallel_for(ctx, n_turns, turn_sums, &job);
}
