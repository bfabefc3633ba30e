// The float filter: rows across the tile's lanes, centers broadcast, and the best two scores kept
// in registers.
//
// Rows and centers are moved to an origin among the centers, then rounded to float. With u = 2^-24,
// D the true distance, and so |c| <= |x| + D:
//
//   direct differences   |computed D - D|     <= 2 u |x| + (d + 8) u D
//   the expansion        |computed D^2 - D^2| <= g (|x| + |c|)^2 <= g (6 |x|^2 + 3 D^2),
//
// where g = (longest chain of additions + 8) u. Neither depends on how far other centers lie.
#include "kmeans/search.h"

#define UNIT_ROUNDOFF 0x1p-24f
// Wide rows are summed in runs of this length. Otherwise the error bound would be too loose to use.
#define RUN 256

typedef enum { DIRECT, EXPANDED, EXPANDED_IN_RUNS } method;

typedef struct {
    vec best[TILE_VECS], second[TILE_VECS], position[TILE_VECS];
} ranking;

// This turns a score into bounds on D. The score is D^2 for DIRECT, and (D^2 - |x|^2) / 2 for the
// other methods.
typedef struct {
    vec squared_norm, absolute;
    float relative;
} error_bound;

INLINE error_bound bound_for(method how, vec squared_norm, int64_t n_features) {
    if (how == DIRECT)
        return (error_bound){squared_norm,
                             vec_sqrt(squared_norm) * (3 * UNIT_ROUNDOFF) + UNDERFLOW_SLACK,
                             (WIDEST_DIRECT + 12) * UNIT_ROUNDOFF};
    float g = (float)(min_int(n_features, RUN) + n_features / RUN + 8) * UNIT_ROUNDOFF;
    return (error_bound){squared_norm,
                         squared_norm * (6 * g) +
                             UNDERFLOW_SLACK * UNDERFLOW_SLACK * (float)n_features,
                         2 * g + 8 * UNIT_ROUNDOFF};
}

// A row too large for floats has an infinite norm, and gets the bounds 0 and infinity.
INLINE vec at_most(method how, error_bound error, vec score) {
    vec root = how == DIRECT ? vec_sqrt(score)
                             : vec_sqrt(vec_abs(error.squared_norm + 2 * score + error.absolute));
    vec bound = root * (1 + error.relative);
    if (how == DIRECT) bound += error.absolute;
    return vec_where(lanes_less(bound, splat(INFINITY)), bound, splat(INFINITY));
}

INLINE vec at_least(method how, error_bound error, vec score) {
    vec squared = how == DIRECT ? score : error.squared_norm + 2 * score - error.absolute;
    vec bound = vec_sqrt(vec_min(vec_abs(squared), splat(FLT_MAX))) * (1 - error.relative);
    if (how == DIRECT) bound -= error.absolute;
    return vec_where(lanes_less(splat(0), squared) & lanes_less(splat(0), bound), bound, splat(0));
}

INLINE vec squared_norms_of(const float *panel, int64_t n_features) {
    vec total = {0};
    for (int64_t first = 0; first < n_features; first += RUN) {
        vec sum = {0};
        for (int64_t j = first; j < min_int(first + RUN, n_features); j++)
            sum = vec_fma(sum, vec_load(panel + j * PANEL), vec_load(panel + j * PANEL));
        total += sum;
    }
    return total;
}

INLINE void score_tile(tile scores, method how, tile_shape shape, const center_search *search,
                       const float *panel, int64_t position, int64_t n_features) {
    const float *centers[TILE_ROWS];
    // This equals search->stride, but is a constant whenever `n_features` is.
    int64_t stride = round_up(n_features, LANES);
    FOR_TILE_ROWS(r) centers[r] = search->staged + (position + r % shape.rows) * stride;
    FOR_TILE(shape, r, v)
        scores[r][v] = splat(how == DIRECT ? 0 : search->squared_norms[position + r]) * 0.5f;
    if (how != EXPANDED_IN_RUNS) {
        tile_accumulate(scores, how == DIRECT ? add_squared_difference : subtract_product, NULL,
                        shape, panel, centers, n_features);
        return;
    }
    for (int64_t first = 0; first < n_features; first += RUN) {
        tile run;
        tile_fill(run, 0);
        tile_accumulate(run, subtract_product, NULL, shape, panel + first * PANEL, centers,
                        min_int(RUN, n_features - first));
        FOR_TILE(shape, r, v) scores[r][v] += run[r][v];
        FOR_TILE_ROWS(r) centers[r] += RUN;
    }
}

INLINE void filter_vectors(method how, int n_vecs, int64_t n_features, const center_search *search,
                           const float *panel, search_result *found, float *floors,
                           int64_t first_row) {
    int64_t k = search->centers.n_rows;
    ranking top;
    error_bound errors[TILE_VECS];
    FOR_TILE_VECS(v)
        if (v < n_vecs) {
            top.best[v] = top.second[v] = splat(INFINITY);
            top.position[v] = splat(0);
            errors[v] = bound_for(how, squared_norms_of(panel + v * LANES, n_features), n_features);
        }
    // DIRECT's short sums need fewer rows to hide their latency, which frees registers for ranking.
    const tile_shape shape = {how == DIRECT ? TILE_VECS - 1 : TILE_ROWS, n_vecs};
    ivec here = splat_int(0);
    for (int64_t at = 0; at < k; at += shape.rows) {
        tile scores;
        score_tile(scores, how, shape, search, panel, at, n_features);
        if (floors)
            FOR_TILE(shape, r, v) {
                vec_store(floors + (at + r) * SEARCH_ROWS + first_row + v * LANES, scores[r][v]);
            }
        FOR_TILE(shape, r, v) {
            vec score = scores[r][v];
            top.position[v] = vec_where(lanes_less(score, top.best[v]), (vec)here, top.position[v]);
            top.second[v] = vec_min(top.second[v], vec_max(score, top.best[v]));
            top.best[v] = vec_min(score, top.best[v]);
            if (v == n_vecs - 1) here += 1;
        }
    }
    FOR_TILE_VECS(v)
        if (v < n_vecs) {
            int64_t i = first_row + v * LANES;
            memcpy(found->label + i, &top.position[v], sizeof(vec));
            vec_store(found->upper + i, at_most(how, errors[v], top.best[v]));
            vec_store(found->lower + i, at_least(how, errors[v], top.second[v]));
            for (int64_t p = 0; floors && p < k; p++) {
                float *scores = floors + p * SEARCH_ROWS + i;
                vec_store(scores, at_least(how, errors[v], vec_load(scores)));
            }
        }
}

INLINE void filter_panels(method how, int64_t n_features, const center_search *search, float *panel,
                          selection rows, search_result *found, float *floors) {
    for (int64_t first = 0; first < rows.count; first += PANEL) {
        selection points = slice(rows, first, PANEL);
        pack_panel(search->X, points, all_features(search->X), &search->coordinates, panel);
        prefetch_rows(search->X, slice(rows, first + points.count, PANEL));
        if (points.count > PANEL - LANES)
            filter_vectors(how, TILE_VECS, n_features, search, panel, found, floors, first);
        else
            for (int64_t i = 0; i < points.count; i += LANES)
                filter_vectors(how, 1, n_features, search, panel + i, found, floors, first + i);
    }
}

void filter_rows(const center_search *search, int worker, selection rows, search_result *found,
                 float *floors) {
    float *panel = search->panels + worker * search->panel_size;
    int64_t d = search->X->n_cols;
    // A constant width unrolls the loop over features, which matters most for maps and pixels.
    if (d == 2 && !floors) filter_panels(DIRECT, 2, search, panel, rows, found, NULL);
    else if (d == 3 && !floors) filter_panels(DIRECT, 3, search, panel, rows, found, NULL);
    else if (d <= WIDEST_DIRECT) filter_panels(DIRECT, d, search, panel, rows, found, floors);
    else if (d <= RUN) filter_panels(EXPANDED, d, search, panel, rows, found, floors);
    else filter_panels(EXPANDED_IN_RUNS, d, search, panel, rows, found, floors);
    // A padding position wins only where scores overflowed, and such a label is never certain.
    int32_t last = (int32_t)search->centers.n_rows - 1;
    for (int64_t i = 0; i < rows.count; i++)
        found->label[i] = found->label[i] < last ? found->label[i] : last;
}
