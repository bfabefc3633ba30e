// Log-densities and responsibilities, with rows across the lanes.
#include "mixture/block.h"
#include "simd/exp_log.h"

#define LOG_TWO_PI 1.8378770664093454836

// From this width on, a factor's rows lie so far apart that a tile's entries would evict each other
// from the cache. Packing them saves time for at least FEWEST_ROWS_PACKED rows.
#define NARROWEST_PACKED 48
#define FEWEST_ROWS_PACKED (4 * MIXTURE_ROWS)

INLINE int64_t packed_size(int64_t d) { return d * (d + 2 * TILE_ROWS) / 2; }

// Packs a factor so that each tile of columns is contiguous. Only the rows that `whitened_norms`
// reads are copied.
static status pack_factor(void *argument, int64_t c, __attribute__((unused)) int worker) {
    const density_terms *terms = argument;
    int64_t d = terms->model->d;
    const double *U = terms->model->factors + c * d * d;
    double *packed = terms->packed + c * packed_size(d);
    for (int64_t first = d % TILE_ROWS; first < d; first += TILE_ROWS)
        for (int64_t j = 0; j < first + TILE_ROWS; j++) {
            memcpy(packed, U + j * d + first, TILE_ROWS * sizeof *U);
            packed += TILE_ROWS;
        }
    return OK;
}

status prepare_densities(const context *ctx, arena *memory, const mixture *model, int64_t n_rows,
                         density_terms *terms) {
    int64_t k = model->k, d = model->d, n_factors = model->kind == FULL ? k : 1;
    *terms = (density_terms){model};
    if (has_matrices(model->kind) && d >= NARROWEST_PACKED && n_rows >= FEWEST_ROWS_PACKED) {
        ALLOCATE(memory, terms->packed, n_factors * packed_size(d));
        TRY(parallel_for(ctx, n_factors, pack_factor, terms));
    }
    ALLOCATE(memory, terms->constants, k);
    if (!has_matrices(model->kind)) ALLOCATE(memory, terms->scales, k * d);
    for (int64_t c = 0; c < k; c++) {
        double constant = model->log_weights ? model->log_weights[c] : log(model->weights[c]);
        constant -= 0.5 * LOG_TWO_PI * (double)d;
        for (int64_t j = 0; j < d; j++) {
            const int64_t at[] = {[FULL] = (c * d + j) * d + j,
                                  [TIED] = j * d + j,
                                  [DIAGONAL] = c * d + j,
                                  [SPHERICAL] = c};
            double factor = model->factors[at[model->kind]];
            constant += log(factor);
            if (terms->scales) terms->scales[c * d + j] = factor * factor;
        }
        terms->constants[c] = constant;
    }
    return OK;
}

status allocate_mixture_blocks(arena *memory, const mixture *model, int count,
                               mixture_block **blocks) {
    ALLOCATE(memory, *blocks, count);
    for (mixture_block *block = *blocks; block < *blocks + count; block++) {
        block->stride = round_up(model->d, LANES);
        ALLOCATE(memory, block->panels, MIXTURE_ROWS * (model->d + 3 * block->stride + model->k));
        block->staged = block->panels + MIXTURE_ROWS * model->d;
        block->gaps = block->staged + MIXTURE_ROWS * block->stride;
        block->weighted = block->gaps + MIXTURE_ROWS * block->stride;
        block->shares = block->weighted + MIXTURE_ROWS * block->stride;
    }
    return OK;
}

void load_block(const matrix *X, selection rows, mixture_block *block) {
    block->rows = rows;
    for (int64_t first = 0; first < rows.count; first += PANEL) {
        double *panel = block->panels + first * X->n_cols;
        if (first + PANEL > rows.count) memset(panel, 0, PANEL * X->n_cols * sizeof *panel);
        pack_panel(X, slice(rows, first, PANEL), all_features(X), NULL, panel);
    }
}

INLINE vec gap_at(const double *panel, const double *mean, int64_t j, int v) {
    return vec_load(panel + j * PANEL + v * LANES) - mean[j];
}

// |(x - mean) U|^2. Column r of U has r + 1 entries, so a tile of columns ends in a triangle.
// `packed` may be NULL.
INLINE void whitened_norms(const double *panel, const double *mean, const double *U,
                           const double *packed, int64_t d, double *out) {
    int64_t first = d % TILE_ROWS, step = packed ? TILE_ROWS : d;
    vec norms[TILE_VECS] = {0};
    for (int64_t r = 0; r < first; r++) {
        vec y[TILE_VECS] = {0};
        for (int64_t j = 0; j <= r; j++)
            FOR_TILE_VECS(v) y[v] = vec_fma(y[v], gap_at(panel, mean, j, v), splat(U[j * d + r]));
        FOR_TILE_VECS(v) norms[v] = vec_fma(norms[v], y[v], y[v]);
    }
    FOR_TILE_VECS(v) vec_store(out + v * LANES, norms[v]);
    for (; first < d; first += TILE_ROWS) {
        tile y;
        vec gaps[TILE_VECS];
        const double *entries = packed ? packed : U + first;
        tile_fill(y, 0);
        for (int64_t j = 0; j < first; j++, entries += step) {
            FOR_TILE_VECS(v) gaps[v] = gap_at(panel, mean, j, v);
            FOR_TILE(WHOLE_TILE, r, v) y[r][v] = vec_fma(y[r][v], gaps[v], splat(entries[r]));
        }
        FOR_TILE_ROWS(j) {
            FOR_TILE_VECS(v) gaps[v] = gap_at(panel, mean, first + j, v);
            FOR_TILE(WHOLE_TILE, r, v)
                if (r >= j) y[r][v] = vec_fma(y[r][v], gaps[v], splat(entries[r]));
            entries += step;
        }
        if (packed) packed = entries;
        FOR_TILE_VECS(v) {
            vec norm = vec_load(out + v * LANES);
            FOR_TILE_ROWS(r) norm = vec_fma(norm, y[r][v], y[r][v]);
            vec_store(out + v * LANES, norm);
        }
    }
}

// Half a tile of components at a time leaves registers for their means and scales.
#define SCALED_ROWS (TILE_ROWS / 2)

INLINE void scaled_norms(int n_components, const double *panel, const double *means,
                         const double *scales, int64_t d, double *out) {
    const tile_shape shape = {n_components, TILE_VECS};
    tile norms;
    tile_fill(norms, 0);
    for (int64_t j = 0; j < d; j++)
        FOR_TILE(shape, r, v) {
            vec gap = gap_at(panel, means + r * d, j, v);
            norms[r][v] = vec_fma(norms[r][v], gap * scales[r * d + j], gap);
        }
    FOR_TILE(shape, r, v) vec_store(out + r * MIXTURE_ROWS + v * LANES, norms[r][v]);
}

static status mahalanobis_norms(const context *ctx, const density_terms *terms,
                                mixture_block *block) {
    const mixture *model = terms->model;
    int64_t k = model->k, d = model->d, n = block->rows.count;
    for (int64_t c = 0, step; c < k; c += step) {
        const double *mean = model->means + c * d;
        int64_t factor = model->kind == FULL ? c : 0;
        const double *U = model->factors + factor * d * d;
        step = terms->scales && c + SCALED_ROWS <= k ? SCALED_ROWS : 1;
        for (int64_t i = 0; i < n; i += PANEL) {
            const double *panel = block->panels + i * d;
            double *out = block->shares + c * MIXTURE_ROWS + i;
            if (terms->packed)
                whitened_norms(panel, mean, U, terms->packed + factor * packed_size(d), d, out);
            else if (!terms->scales) whitened_norms(panel, mean, U, NULL, d, out);
            else if (step > 1)
                scaled_norms(SCALED_ROWS, panel, mean, terms->scales + c * d, d, out);
            else scaled_norms(1, panel, mean, terms->scales + c * d, d, out);
        }
        TRY(checkpoint_if_slow(ctx, model, c + step - 1));
    }
    return OK;
}

// Log-sum-exp over the components, for the panel that starts at row `first`.
static void normalize_panel(const density_terms *terms, mixture_block *block, int64_t first) {
    int64_t k = terms->model->k;
    vec top[TILE_VECS], label[TILE_VECS] = {0}, total[TILE_VECS] = {0};
    FOR_TILE_VECS(v) top[v] = splat(-INFINITY);
    double *shares = block->shares + first;
    for (int64_t c = 0; c < k; c++)
        FOR_TILE_VECS(v) {
            double *at = shares + c * MIXTURE_ROWS + v * LANES;
            vec score = vec_fnma(splat(terms->constants[c]), splat(0.5), vec_load(at));
            label[v] = vec_where(lanes_less(top[v], score), splat((double)c), label[v]);
            top[v] = vec_max(score, top[v]);
            vec_store(at, score);
        }
    for (int64_t c = 0; c < k; c++)
        FOR_TILE_VECS(v) {
            double *at = shares + c * MIXTURE_ROWS + v * LANES;
            vec share = vec_exp(vec_load(at) - top[v]);
            total[v] += share;
            vec_store(at, share);
        }
    FOR_TILE_VECS(v) {
        // vec_log is for finite numbers only, so the last term carries a NaN through.
        vec log_density = top[v] + vec_log(total[v]) + 0 * total[v];
        vec_store(block->log_densities + first + v * LANES, log_density);
        vec_store(block->inverse_totals + first + v * LANES, 1 / total[v]);
        vec_store(block->labels + first + v * LANES, label[v]);
    }
}

status expect_block(const context *ctx, const density_terms *terms, mixture_block *block) {
    TRY(mahalanobis_norms(ctx, terms, block));
    for (int64_t i = 0; i < block->rows.count; i += PANEL) normalize_panel(terms, block, i);
    bool finite = true;
    for (int64_t i = 0; i < block->rows.count; i++)
        finite &= fabs(block->log_densities[i]) <= DBL_MAX;
    return finite ? OK : OVERFLOWED;
}

#define BLOCKS_PER_TASK 8

typedef struct {
    context *ctx;
    const matrix *X;
    density_terms terms;
    mixture_block *blocks;
    int64_t *labels;
    double *log_densities;
    void *table;
} scoring_job;

static void store_scores(const scoring_job *job, const mixture_block *block) {
    int64_t k = job->terms.model->k;
    for (int64_t i = 0, row = block->rows.first; i < block->rows.count; i++, row++) {
        if (job->labels) job->labels[row] = (int64_t)block->labels[i];
        if (job->log_densities) job->log_densities[row] = block->log_densities[i];
        for (int64_t c = 0; job->table && c < k; c++) {
            double share = block->shares[c * MIXTURE_ROWS + i] * block->inverse_totals[i];
            if (job->X->type == FLOAT32) ((float *)job->table)[row * k + c] = (float)share;
            else ((double *)job->table)[row * k + c] = share;
        }
    }
}

static status score_task(void *argument, int64_t task, int worker) {
    scoring_job *job = argument;
    mixture_block *block = &job->blocks[worker];
    selection all = block_of(job->X->n_rows, BLOCKS_PER_TASK * MIXTURE_ROWS, task);
    for (int64_t first = 0; first < all.count; first += MIXTURE_ROWS) {
        load_block(job->X, slice(all, first, MIXTURE_ROWS), block);
        TRY(expect_block(job->ctx, &job->terms, block));
        store_scores(job, block);
    }
    return OK;
}

status score_rows(context *ctx, const matrix *X, const mixture *model, int64_t *labels,
                  double *log_densities, void *table) {
    SCOPED_ARENA(memory);
    scoring_job job = {ctx, X, .labels = labels, .log_densities = log_densities, .table = table};
    int64_t n_tasks = ceil_div(X->n_rows, BLOCKS_PER_TASK * MIXTURE_ROWS);
    TRY(prepare_densities(ctx, &memory, model, X->n_rows, &job.terms));
    TRY(allocate_mixture_blocks(&memory, model, workers_for(ctx, n_tasks), &job.blocks));
    return parallel_for(ctx, n_tasks, score_task, &job);
}
