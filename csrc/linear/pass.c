// One pass of a linear model over the rows: their scores, a factor r for each score, and the sum of
// r (x, 1). That is a gradient or a Hessian's product, for one reading of X.
#include "linear/pass.h"
#include "linalg/products.h"
#include "linear/row.h"

// A chunk of rows stays in the cache from computing its scores to adding its sums. It has CHUNK
// rows, or as few as LEAST_CHUNK if it would otherwise hold more than CHUNK_VALUES values.
#define LEAST_CHUNK 16
#define CHUNK_VALUES 2048
// From this many outputs on, their weights and sums are larger than a chunk, so it is not shrunk.
#define MANY_OUTPUTS 16
// This many rows at a time are scanned for nonzero curvature.
#define SPAN 1024
#define MOST_BLOCKS 128
#define LEAST_BLOCK_VALUES 32768
// A block reads at least this many values for each sum that it has to clear and merge. A larger
// number leaves fewer blocks for the threads.
#define READS_PER_SUM(X) (is_sparse(X) ? 4 : 16)

typedef struct {
    const context *ctx;
    linear_pass *pass;
    const frame *coordinates;
    const double *weights; // Dense rows: the model, padded with zeros to `stride`.
    int64_t stride, chunk_rows, block_rows, partial_size;
    double *partials; // For each block: the sums, and the diagonal if it is wanted.
    tally tallies[MOST_BLOCKS];
    pass_scratch *scratch;
} pass_job;

static void score_dense(const pass_job *job, int64_t count, pass_scratch *own, lookahead ahead) {
    int64_t d = job->pass->X.n_cols, k = job->pass->n_outputs, stride = job->stride;
    for (int64_t c = 0; c < k; c++) {
        vec intercept = splat(job->pass->model[c * (d + 1) + d]);
        for (int64_t i = 0; i < count; i += LANES) vec_store(own->z + c * CHUNK + i, intercept);
    }
    dot_products terms = {own->staged, count, stride, stride, job->weights, k, ahead};
    add_dot_products(&terms, own->z, CHUNK);
}

static void score_sparse(const linear_pass *pass, selection rows, double *z) {
    int64_t d = pass->X.n_cols;
    for (int64_t c = 0; c < pass->n_outputs; c++) {
        const double *w = pass->model + c * (d + 1);
        for (int64_t i = 0; i < rows.count; i++)
            z[c * CHUNK + i] = row_dot(&pass->X, selected(rows, i), w) + w[d];
    }
}

INLINE void add_sparse(const matrix *X, selection rows, const double *factors, bool squared,
                       double *sums) {
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = selected(rows, i);
        if (factors[i] == 0) continue;
        if (!squared) add_row(X, row, factors[i], sums);
        else
            for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++)
                sums[X->columns[at]] += factors[i] * stored_value(X, at) * stored_value(X, at);
    }
}

// Each output's sums take `stride` elements, followed by one vector for the intercept's. With
// `squared`, the staged rows are squared in place.
INLINE void add_rows(const pass_job *job, selection rows, double *staged, const double *factors,
                     bool squared, double *sums, lookahead ahead) {
    const matrix *X = &job->pass->X;
    int64_t stride = job->stride, k = job->pass->n_outputs;
    for (int64_t c = 0; c < k; c++) {
        double *own = sums + c * (stride + LANES);
        vec total = vec_load(own + stride);
        for (int64_t i = 0; i < rows.count; i += LANES)
            total += vec_load_first(factors + c * CHUNK + i, min_int(LANES, rows.count - i));
        vec_store(own + stride, total);
        if (is_sparse(X)) add_sparse(X, rows, factors + c * CHUNK, squared, own);
    }
    if (is_sparse(X)) return;
    for (int64_t at = 0; squared && at < rows.count * stride; at += LANES)
        vec_store(staged + at, vec_load(staged + at) * vec_load(staged + at));
    add_products(&(products){staged, rows.count, stride, stride, factors, 1, CHUNK, k, ahead}, 1,
                 sums, stride + LANES);
}

// Returns the range of memory that holds these rows. If they fill less than half of it, it
// prefetches them at once instead.
static lookahead stretch_of(const matrix *X, selection rows) {
    if (is_sparse(X) || rows.count == 0) return (lookahead){0};
    int64_t first = selected(rows, 0), n_spanned = selected(rows, rows.count - 1) + 1 - first;
    if (n_spanned <= 2 * rows.count)
        return (lookahead){(uintptr_t)dense_row(X, first),
                           n_spanned * X->n_cols * item_size(X->type)};
    prefetch_rows(X, rows);
    return (lookahead){0};
}

static void run_chunk(const pass_job *job, selection rows, selection next, pass_scratch *own,
                      double *partial, tally *found) {
    const linear_pass *pass = job->pass;
    int64_t k = pass->n_outputs;
    lookahead early = stretch_of(&pass->X, next);
    early.bytes /= 2; // Half of the next rows come during the scores, and half during the sums.
    lookahead late = {early.next + early.bytes, early.bytes};
    if (!is_sparse(&pass->X)) {
        stage_rows(&pass->X, rows, all_features(&pass->X), job->coordinates, own->staged,
                   job->stride);
        if (pass->model) score_dense(job, rows.count, own, early);
    } else if (pass->model) {
        score_sparse(pass, rows, own->z);
    }
    if (pass->kind == PASS_SCORES || pass->kind == PASS_COMBINE) {
        for (int64_t i = 0; i < rows.count; i++)
            for (int64_t c = 0; c < k; c++) {
                double *cell = pass->table + (rows.first + i) * k + c;
                if (pass->kind == PASS_SCORES) *cell = own->z[c * CHUNK + i];
                else own->z[c * CHUNK + i] = *cell;
            }
        if (pass->kind == PASS_SCORES) return;
    } else {
        find_factors(pass, rows, own, found);
    }
    add_rows(job, rows, own->staged, own->z, false, partial, late);
    if (pass->diagonal)
        add_rows(job, rows, own->staged, own->h, true, partial + k * (job->stride + LANES),
                 (lookahead){0});
}

// Returns the rows that contribute. Under the squared hinge, those beyond the margin are not in the
// Hessian.
static selection rows_to_read(const linear_pass *pass, selection rows, int32_t *list) {
    if (pass->kind != PASS_CURVATURE || pass->n_outputs > 1) return rows;
    int32_t *end = list;
    for (int64_t i = 0; i < rows.count; i += LANES) {
        vec curvature =
            vec_load_first(pass->table + rows.first + i, min_int(LANES, rows.count - i));
        end = append_lanes(end, mask_bits(lanes_less(splat(0), curvature)), rows.first + i);
    }
    return end - list == rows.count ? rows : row_list(list, end - list);
}

static status run_block(void *argument, int64_t block, int worker) {
    pass_job *job = argument;
    const linear_pass *pass = job->pass;
    selection all = block_of(pass->X.n_rows, job->block_rows, block);
    double *partial = job->partials + block * job->partial_size;
    for (int64_t first = 0; first < job->partial_size; first += WIDE_MODEL) {
        if (first) TRY(checkpoint(job->ctx));
        memset(partial + first, 0,
               min_int(WIDE_MODEL, job->partial_size - first) * sizeof *partial);
    }
    int64_t chunk_values = job->chunk_rows * mean_row_length(&pass->X) * pass->n_outputs;
    int32_t list[SPAN + 16];
    tally found = {0};
    for (int64_t first = 0, unchecked = 0; first < all.count; first += SPAN) {
        selection rows = rows_to_read(pass, slice(all, first, SPAN), list);
        for (int64_t from = 0; from < rows.count; from += job->chunk_rows) {
            selection chunk = slice(rows, from, job->chunk_rows);
            selection next = slice(rows, from + chunk.count, job->chunk_rows);
            run_chunk(job, chunk, next, &job->scratch[worker], partial, &found);
            TRY(check_after(job->ctx, chunk_values, &unchecked));
        }
    }
    job->tallies[block] = found;
    return OK;
}

static status merge_blocks(const pass_job *job, int64_t n_blocks, const double *first,
                           double *out) {
    int64_t d = job->pass->X.n_cols, k = job->pass->n_outputs;
    for (int64_t c = 0; c < k; c++, out += d + 1) {
        memset(out, 0, (d + 1) * sizeof *out);
        for (int64_t block = 0; block < n_blocks; block++) {
            if (k * d >= WIDE_MODEL) TRY(checkpoint(job->ctx));
            const double *sums = first + block * job->partial_size + c * (job->stride + LANES);
            for (int64_t j = 0; j < d; j++) out[j] += sums[j];
            out[d] += sum_of_lanes(vec_load(sums + job->stride));
        }
    }
    return OK;
}

status run_linear_pass(const context *ctx, linear_pass *pass) {
    if (suits_pass_by_features(pass)) return run_pass_by_features(ctx, pass);
    SCOPED_ARENA(memory);
    const matrix *X = &pass->X;
    int64_t d = X->n_cols, k = pass->n_outputs, stride = round_up(d, LANES);
    int64_t n_sums = pass->kind == PASS_SCORES ? 0 : k * (stride + LANES);
    pass_job job = {.ctx = ctx, .pass = pass, .stride = stride};
    job.partial_size = round_up(n_sums * (pass->diagonal ? 2 : 1), CACHE_LINE / 8);
    job.chunk_rows = CHUNK;
    int64_t least_rows = k >= MANY_OUTPUTS && stride <= CHUNK_VALUES ? CHUNK : LEAST_CHUNK;
    while (!is_sparse(X) && job.chunk_rows > least_rows && job.chunk_rows * stride > CHUNK_VALUES)
        job.chunk_rows /= 2;
    int64_t n_blocks = n_stored(X) * k / max_int(LEAST_BLOCK_VALUES, READS_PER_SUM(X) * n_sums * k);
    job.block_rows =
        round_up(ceil_div(X->n_rows, clamp_int(n_blocks, 1, MOST_BLOCKS)), job.chunk_rows);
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
        ALLOCATE_ZEROS(&memory, own->staged, is_sparse(X) ? 1 : job.chunk_rows * stride);
        ALLOCATE_ZEROS(&memory, own->z, k * CHUNK);
        ALLOCATE_ZEROS(&memory, own->h, k * CHUNK);
    }
    TRY(parallel_for(ctx, n_blocks, run_block, &job));

    if (n_sums) TRY(merge_blocks(&job, n_blocks, job.partials, pass->sums));
    if (pass->diagonal) TRY(merge_blocks(&job, n_blocks, job.partials + n_sums, pass->diagonal));
    pass->loss = 0;
    pass->n_curved = 0;
    for (int64_t block = 0; block < n_blocks; block++) {
        pass->loss += job.tallies[block].loss;
        pass->n_curved += job.tallies[block].n_curved;
    }
    return OK;
}
