// One pass of a linear model over the rows: their scores, a factor r for each score, and the sum of
// r (x, 1). That is a gradient or a Hessian's product, for one reading of X.
#include "linear/linear.h"
#include "linear/row.h"
#include "runtime/memory.h"
#include "simd/exp_log.h"

// Rows that stay in the cache between their scores and their sums.
#define CHUNK 32
#define MOST_BLOCKS 128
#define LEAST_BLOCK_VALUES 32768

typedef struct {
    double *staged, *z, *h; // z and h hold CHUNK values for each output.
} pass_scratch;

typedef struct {
    const context *ctx;
    linear_pass *pass;
    const frame *coordinates;
    const double *weights; // Dense rows: the model, padded with zeros to `stride`.
    int64_t stride, block_rows, partial_size;
    double *partials; // For each block: the sums, the diagonal if it is wanted, and last the loss.
    pass_scratch *scratch;
} pass_job;

static void score_rows(const pass_job *job, selection rows, pass_scratch *own) {
    const linear_pass *pass = job->pass;
    int64_t d = pass->X.n_cols, stride = job->stride;
    for (int64_t c = 0; c < pass->n_outputs; c++) {
        const double *w = pass->model + c * (d + 1);
        double *z = own->z + c * CHUNK;
        if (is_sparse(&pass->X)) {
            for (int64_t i = 0; i < rows.count; i++)
                z[i] = row_dot(&pass->X, selected(rows, i), w) + w[d];
            continue;
        }
        for (int64_t i = 0; i < rows.count; i += LANES) {
            vec sums[LANES] = {0}, total = splat(w[d]);
            for (int64_t j = 0; j < d; j += LANES) {
                vec weights = vec_load(job->weights + c * stride + j);
                FOR_UNROLLED(r, LANES)
                    sums[r] =
                        vec_fma(sums[r], weights, vec_load(own->staged + (i + r) * stride + j));
            }
            vec_transpose(sums, LANES);
            FOR_UNROLLED(r, LANES) total += sums[r];
            vec_store(z + i, total);
        }
    }
}

// log(1 + x) for x in [0, 1], with the digits that the sum loses put back.
INLINE vec log_of_one_plus(vec x) {
    vec sum = 1 + x;
    return vec_log(sum) + (x - (sum - 1)) / sum;
}

// The losses are given consecutive rows. They replace z by r, fill h, and return their sum.
static double binary_loss(const linear_pass *pass, selection rows, pass_scratch *own) {
    double signs[CHUNK] = {0};
    for (int64_t i = 0; i < rows.count; i++) signs[i] = pass->labels[rows.first + i] == 1 ? 1 : -1;
    vec loss = {0};
    for (int64_t i = 0; i < rows.count; i += LANES) {
        int64_t count = min_int(LANES, rows.count - i);
        vec cost = vec_load_first(pass->costs + rows.first + i, count), sign = vec_load(signs + i);
        vec margin = sign * vec_load_first(own->z + i, count), slope, curvature;
        if (pass->kind == PASS_SQUARED_HINGE) {
            vec slack = vec_max(1 - margin, splat(0));
            loss += cost * slack * slack;
            slope = 2 * slack;
            curvature = vec_where(lanes_less(margin, splat(1)), splat(2), splat(0));
        } else {
            vec odds = vec_exp(-vec_abs(margin)), likelier = 1 / (1 + odds);
            loss += cost * (log_of_one_plus(odds) + vec_max(-margin, splat(0)));
            slope = vec_where(lanes_less(margin, splat(0)), likelier, odds * likelier);
            curvature = odds * likelier * likelier;
        }
        vec_store(own->z + i, -cost * sign * slope);
        vec_store(own->h + i, cost * curvature);
        vec_store_first(pass->table + rows.first + i, cost * curvature, count);
    }
    return sum_of_lanes(loss);
}

static double softmax_loss(const linear_pass *pass, selection rows, pass_scratch *own) {
    int64_t k = pass->n_outputs;
    double log_totals[CHUNK], loss = 0, *z = own->z, *p = own->h;
    for (int64_t i = 0; i < rows.count; i += LANES) {
        vec top = vec_load(z + i), total = {0};
        for (int64_t c = 1; c < k; c++) top = vec_max(top, vec_load(z + c * CHUNK + i));
        for (int64_t at = i; at < k * CHUNK; at += CHUNK) {
            vec_store(z + at, vec_load(z + at) - top);
            vec_store(p + at, vec_exp(vec_load(z + at)));
            total += vec_load(p + at);
        }
        for (int64_t at = i; at < k * CHUNK; at += CHUNK)
            vec_store(p + at, vec_load(p + at) / total);
        vec_store(log_totals + i, vec_log(total));
    }
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = rows.first + i, label = pass->labels[row];
        double cost = pass->costs[row];
        loss += cost * (log_totals[i] - z[label * CHUNK + i]);
        for (int64_t c = 0; c < k; c++) {
            double probability = pass->table[row * k + c] = p[c * CHUNK + i];
            z[c * CHUNK + i] = cost * (probability - (c == label));
            own->h[c * CHUNK + i] = cost * probability * (1 - probability);
        }
    }
    return loss;
}

static void apply_curvature(const linear_pass *pass, selection rows, double *z) {
    int64_t k = pass->n_outputs;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = selected(rows, i);
        const double *p = pass->table + row * k;
        if (k == 1) {
            z[i] *= *p;
            continue;
        }
        double mean = 0;
        for (int64_t c = 0; c < k; c++) mean += p[c] * z[c * CHUNK + i];
        for (int64_t c = 0; c < k; c++)
            z[c * CHUNK + i] = pass->costs[row] * p[c] * (z[c * CHUNK + i] - mean);
    }
}

INLINE void add_columns(const double *staged, int64_t stride, int64_t count, const double *factors,
                        bool squared, int n_vecs, double *sums) {
    vec totals[4] = {0};
    for (int64_t i = 0; i < count; i++)
        FOR_UNROLLED(v, n_vecs) {
            vec x = vec_load(staged + i * stride + v * LANES);
            totals[v] = vec_fma(totals[v], squared ? x * x : x, splat(factors[i]));
        }
    FOR_UNROLLED(v, n_vecs) vec_store(sums + v * LANES, vec_load(sums + v * LANES) + totals[v]);
}

// Each output's sums take `stride` places, and then one vector for the intercept's.
INLINE void add_rows(const pass_job *job, selection rows, const double *staged,
                     const double *factors, bool squared, double *sums) {
    const matrix *X = &job->pass->X;
    int64_t stride = job->stride;
    for (int64_t c = 0; c < job->pass->n_outputs; c++, factors += CHUNK, sums += stride + LANES) {
        double total = 0;
        for (int64_t i = 0; i < rows.count; i++) total += factors[i];
        sums[stride] += total;
        if (!is_sparse(X)) {
            int64_t j = 0;
            for (; j + 4 * LANES <= stride; j += 4 * LANES)
                add_columns(staged + j, stride, rows.count, factors, squared, 4, sums + j);
            for (; j < stride; j += LANES)
                add_columns(staged + j, stride, rows.count, factors, squared, 1, sums + j);
            continue;
        }
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t row = selected(rows, i);
            if (factors[i] == 0) continue;
            if (!squared) add_row(X, row, factors[i], sums);
            else
                for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++)
                    sums[X->columns[at]] += factors[i] * stored_value(X, at) * stored_value(X, at);
        }
    }
}

static void run_chunk(const pass_job *job, selection rows, pass_scratch *own, double *partial) {
    const linear_pass *pass = job->pass;
    int64_t k = pass->n_outputs;
    if (!is_sparse(&pass->X))
        stage_rows(&pass->X, rows, all_features(&pass->X), job->coordinates, own->staged,
                   job->stride);
    if (pass->kind != PASS_COMBINE) score_rows(job, rows, own);
    if (pass->kind == PASS_SCORES || pass->kind == PASS_COMBINE) {
        for (int64_t i = 0; i < rows.count; i++)
            for (int64_t c = 0; c < k; c++) {
                double *cell = pass->table + (rows.first + i) * k + c;
                if (pass->kind == PASS_SCORES) *cell = own->z[c * CHUNK + i];
                else own->z[c * CHUNK + i] = *cell;
            }
        if (pass->kind == PASS_SCORES) return;
    } else if (pass->kind == PASS_CURVATURE) {
        apply_curvature(pass, rows, own->z);
    } else {
        partial[job->partial_size - 1] +=
            (pass->kind == PASS_SOFTMAX ? softmax_loss : binary_loss)(pass, rows, own);
    }
    add_rows(job, rows, own->staged, own->z, false, partial);
    if (pass->diagonal)
        add_rows(job, rows, own->staged, own->h, true, partial + k * (job->stride + LANES));
}

static status run_block(void *argument, int64_t block, int worker) {
    const pass_job *job = argument;
    const linear_pass *pass = job->pass;
    selection rows = block_of(pass->X.n_rows, job->block_rows, block);
    double *partial = job->partials + block * job->partial_size;
    memset(partial, 0, job->partial_size * sizeof *partial);
    int64_t chunk_values = CHUNK * mean_row_length(&pass->X) * pass->n_outputs, unchecked = 0;
    for (int64_t from = 0; from < rows.count; from += CHUNK) {
        run_chunk(job, slice(rows, from, CHUNK), &job->scratch[worker], partial);
        if ((unchecked += chunk_values) < VALUES_PER_CHECKPOINT) continue;
        TRY(checkpoint(job->ctx));
        unchecked = 0;
    }
    return OK;
}

static void merge_blocks(const pass_job *job, int64_t n_blocks, const double *first, double *out) {
    int64_t d = job->pass->X.n_cols, k = job->pass->n_outputs;
    memset(out, 0, k * (d + 1) * sizeof *out);
    for (int64_t block = 0; block < n_blocks; block++)
        for (int64_t c = 0; c < k; c++) {
            const double *sums = first + block * job->partial_size + c * (job->stride + LANES);
            for (int64_t j = 0; j < d; j++) out[c * (d + 1) + j] += sums[j];
            out[c * (d + 1) + d] += sums[job->stride];
        }
}

status run_linear_pass(const context *ctx, linear_pass *pass) {
    SCOPED_ARENA(memory);
    const matrix *X = &pass->X;
    int64_t d = X->n_cols, k = pass->n_outputs, stride = round_up(d, LANES);
    int64_t n_sums = pass->kind == PASS_SCORES ? 0 : k * (stride + LANES);
    pass_job job = {.ctx = ctx, .pass = pass, .stride = stride};
    job.partial_size = round_up(n_sums * (pass->diagonal ? 2 : 1) + 1, CACHE_LINE / 8);
    // A block has to read several times as much as its own sums hold.
    int64_t n_blocks = n_stored(X) * k / max_int(LEAST_BLOCK_VALUES, 4 * n_sums * k);
    job.block_rows = round_up(ceil_div(X->n_rows, clamp_int(n_blocks, 1, MOST_BLOCKS)), CHUNK);
    n_blocks = ceil_div(X->n_rows, job.block_rows);
    ALLOCATE(&memory, job.partials, n_blocks * job.partial_size);

    frame coordinates = {.scale = 1};
    if (!is_sparse(X)) {
        double *origin, *weights;
        ALLOCATE_ZEROS(&memory, origin, stride);
        ALLOCATE_ZEROS(&memory, weights, k * stride);
        if (pass->origin) memcpy(origin, pass->origin, d * sizeof *origin);
        for (int64_t c = 0; pass->model && c < k; c++)
            memcpy(weights + c * stride, pass->model + c * (d + 1), d * sizeof *weights);
        coordinates.origin = origin;
        job.coordinates = pass->origin ? &coordinates : NULL;
        job.weights = weights;
    }
    ALLOCATE(&memory, job.scratch, workers_for(ctx, n_blocks));
    for (int worker = 0; worker < workers_for(ctx, n_blocks); worker++) {
        pass_scratch *own = &job.scratch[worker];
        ALLOCATE_ZEROS(&memory, own->staged, is_sparse(X) ? 1 : CHUNK * stride);
        ALLOCATE_ZEROS(&memory, own->z, k * CHUNK);
        ALLOCATE_ZEROS(&memory, own->h, k * CHUNK);
    }
    TRY(parallel_for(ctx, n_blocks, run_block, &job));

    if (n_sums) merge_blocks(&job, n_blocks, job.partials, pass->sums);
    if (pass->diagonal) merge_blocks(&job, n_blocks, job.partials + n_sums, pass->diagonal);
    pass->loss = 0;
    for (int64_t block = 1; block <= n_blocks; block++)
        pass->loss += job.partials[block * job.partial_size - 1];
    return OK;
}
