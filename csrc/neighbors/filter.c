// A brute-force search with a filter. Queries lie across the tile's lanes, columns are broadcast,
// and each query's reach is tested in registers. The pairs that pass are measured exactly.
//
// A score is q.x - |x|^2 / 2 in floats, about an origin at one of the queries. Then
//
//     D^2 >= |q|^2 - 2 score - g (|q|^2 + |x|^2),   with g = 2 (d + 8) 2^-24.
//
// The same error bounds D^2 from above, which settles most pairs for a collector that only counts.
//
// Unlike the screen it needs no preparation and no products of bytes, so it serves small searches,
// narrow rows and any CPU. kmeans/filter.c has the same tile, but it ranks a few staged centers and
// keeps bounds for each row, where this streams any number of columns past a threshold.
#include "neighbors/search.h"
#include "simd/pack.h"

// This many pairs are measured together. More would delay the updates of the reach.
#define PENDING_PAIRS 64
#define MOST_PENDING (PENDING_PAIRS + TILE_ROWS * PANEL)
// The filter is dropped when more than one pair in this many is measured without reducing a reach.
#define TOLERABLE_WASTE 12
// Underflow can change a distance by at most this.
#define UNDERFLOW_SLACK 1e-16f

// This is one worker's memory.
typedef struct filter_state {
    float *panels, *staged;
    double *origin;
} filter_state;

status filter_init(searcher *search, arena *memory, int n_workers) {
    const matrix *queries = &search->problem->source.rows;
    int64_t d = queries->n_cols, stride = round_up(d, LANES);
    ALLOCATE(memory, search->filter, n_workers);
    for (filter_state *own = search->filter; own < search->filter + n_workers; own++) {
        ALLOCATE(memory, own->panels, round_up(min_int(queries->n_rows, BAND_ROWS), PANEL) * d);
        ALLOCATE(memory, own->staged, BLOCK_COLUMNS * stride);
        ALLOCATE_ZEROS(memory, own->origin, stride + LANES);
    }
    return OK;
}

// One band's search. Lengths are in the units of `coordinates`.
typedef struct {
    filter_state scratch;
    const pairs *source;
    int64_t d;
    selection queries;
    collector *found;
    frame coordinates;
    float shrink; // 1 - g
    float squared_norms[BAND_ROWS];
    float radii[BAND_ROWS];       // A radius is negative for no reach.
    float inner_radii[BAND_ROWS]; // Pairs within these are within reach.

    selection columns; // This is the current block.
    const float *values[BLOCK_COLUMNS];
    float biases[BLOCK_COLUMNS];

    int32_t positions[MOST_PENDING], partners[MOST_PENDING];
    int64_t n_pending, n_wasted;
} band;

static void follow_reach(band *b, int64_t i) {
    double reduced = reduced_bound(b->source, b->found->reach[i], 1);
    b->radii[i] =
        reduced < 0 ? -1 : (float)(sqrt(reduced) * b->coordinates.scale) + UNDERFLOW_SLACK;
    if (!b->found->only_counts) return;
    double inner = sqrt(fmax(reduced_bound(b->source, b->found->reach[i], -1), 0));
    b->inner_radii[i] = (float)(inner * b->coordinates.scale) * (1 - 0x1p-20f) - UNDERFLOW_SLACK;
}

static void pack_queries(band *b, double magnitude) {
    const matrix *X = &b->source->rows;
    int exponent;
    frexp(magnitude, &exponent);
    for (int64_t j = 0; j < b->d; j++)
        b->scratch.origin[j] = dense_value(X, selected(b->queries, 0), j);
    b->coordinates = (frame){b->scratch.origin, ldexp(1, -exponent)};
    b->shrink = 1 - (float)(b->d + 8) * 0x1p-23f;
    for (int64_t first = 0; first < b->queries.count; first += PANEL) {
        selection points = slice(b->queries, first, PANEL);
        float *panel = b->scratch.panels + first * b->d;
        pack_panel(X, points, all_features(X), &b->coordinates, panel);
        for (int64_t i = 0; i < points.count; i += LANES) {
            vec sums = {0};
            for (const float *x = panel + i; x < panel + b->d * PANEL; x += PANEL)
                sums = vec_fma(sums, vec_load(x), vec_load(x));
            vec_store(b->squared_norms + first + i, sums * b->shrink);
        }
    }
    for (int64_t i = 0; i < b->queries.count; i++) follow_reach(b, i);
    for (int64_t i = b->queries.count; i % PANEL; i++) b->radii[i] = -1;
}

static void stage_columns(band *b, selection columns) {
    const matrix *X = &b->source->columns;
    int64_t stride = round_up(b->d, LANES);
    b->columns = columns;
    stage_rows(X, columns, all_features(X), &b->coordinates, b->scratch.staged, stride);
    for (int64_t j = 0; j < round_up(columns.count, TILE_ROWS); j++) {
        b->values[j] = b->scratch.staged + min_int(j, columns.count - 1) * stride;
        b->biases[j] = -0.5f * b->shrink * dot(b->values[j], b->values[j], b->d);
    }
}

static void measure_pending(band *b) {
    int32_t rows[MOST_PENDING];
    double distances[MOST_PENDING];
    for (int64_t p = 0; p < b->n_pending; p++)
        rows[p] = (int32_t)selected(b->queries, b->positions[p]);
    exact_distances(b->source, rows, b->partners, b->n_pending, distances);
    for (int64_t p = 0; p < b->n_pending; p++) {
        double reach = b->found->reach[b->positions[p]];
        offer(b->found, b->positions[p], b->partners[p], distances[p]);
        if (b->found->reach[b->positions[p]] != reach) follow_reach(b, b->positions[p]);
        else b->n_wasted += reach >= 0;
    }
    b->n_pending = 0;
}

// Returns the least score that a pair within reach can have. A query with a negative reach gets
// NaN, which no score passes.
INLINE vec passing_scores(const band *b, int64_t first) {
    vec radii = vec_load(b->radii + first), norms = vec_load(b->squared_norms + first);
    vec outer = radii * (1 + 0x1p-20f);
    return vec_where(lanes_less(radii, splat(0)), splat(NAN),
                     (norms * (1 - 0x1p-20f) - outer * outer) * 0.5f);
}

// Returns whether the score proves that the block's column j is within the reach of query i.
INLINE bool is_certain(const band *b, int64_t i, int64_t j, double score) {
    double norm = b->squared_norms[i], radius = b->inner_radii[i];
    double error = 3 * (1 - (double)b->shrink) * (norm - 2 * (double)b->biases[j]);
    return radius > 0 && norm - 2 * score + error < radius * radius &&
           !is_zero_row(&b->source->columns, selected(b->columns, j));
}

__attribute__((noinline)) static void note_pairs(band *b, const float *scores, vec passing,
                                                 int64_t first, int64_t j) {
    // The pairs are listed first, so that the loop's end is the only unpredictable branch.
    int32_t passed[TILE_ROWS * LANES + 16], *end = passed;
    for (int64_t r = 0; r < min_int(TILE_ROWS, b->columns.count - j); r++)
        end = append_lanes(end, mask_bits(lanes_at_most(passing, vec_load(scores + r * LANES))),
                           r * LANES);
    for (const int32_t *at = passed; at < end; at++) {
        int32_t partner = (int32_t)selected(b->columns, j + *at / LANES);
        int64_t i = first + *at % LANES;
        if (b->found->only_counts && is_certain(b, i, j + *at / LANES, scores[*at])) {
            offer(b->found, i, partner, 0);
            continue;
        }
        b->positions[b->n_pending] = (int32_t)i;
        b->partners[b->n_pending++] = partner;
        prefetch_rows(&b->source->columns, row_range(partner, 1));
    }
}

INLINE void meet_panel(band *b, int n_vecs, const float *panel, int64_t first) {
    const tile_shape shape = {TILE_ROWS, n_vecs};
    float passing[PANEL];
    FOR_UNROLLED(v, n_vecs) vec_store(passing + v * LANES, passing_scores(b, first + v * LANES));
    for (int64_t j = 0; j < b->columns.count; j += TILE_ROWS) {
        tile scores;
        FOR_TILE(shape, r, v) scores[r][v] = splat(b->biases[j + r]);
        tile_accumulate(scores, add_product, NULL, shape, panel, b->values + j, b->d);
        float kept[TILE_VECS][TILE_ROWS * LANES];
        unsigned passed = 0;
        FOR_UNROLLED(v, n_vecs) {
            vec best = scores[0][v];
            FOR_TILE_ROWS(r)
                if (r) best = vec_max(best, scores[r][v]);
            mask passes = lanes_at_most(vec_load(passing + v * LANES), best);
            if (__builtin_expect(!mask_bits(passes), 1)) continue;
            FOR_TILE_ROWS(r) vec_store(kept[v] + r * LANES, scores[r][v]);
            passed |= 1u << v;
        }
        if (!passed) continue;
        FOR_EACH_BIT(v, passed)
            note_pairs(b, kept[v], vec_load(passing + v * LANES), first + v * LANES, j);
        if (b->n_pending < PENDING_PAIRS) continue;
        measure_pending(b);
        FOR_UNROLLED(v, n_vecs)
            vec_store(passing + v * LANES, passing_scores(b, first + v * LANES));
    }
}

// Filters the block for the whole band. Returns false if no query needs more neighbors.
static bool meet_columns(band *b) {
    bool any_open = false;
    for (int64_t first = 0; first < b->queries.count; first += PANEL) {
        const float *panel = b->scratch.panels + first * b->d;
        unsigned open = 0;
        FOR_TILE_VECS(v)
            open |= (unsigned)(mask_bits(lanes_at_most(
                                   splat(0), vec_load(b->radii + first + v * LANES))) != 0)
                    << v;
        any_open |= open;
        if (open == (1u << TILE_VECS) - 1) meet_panel(b, TILE_VECS, panel, first);
        else
            FOR_EACH_BIT(v, open) meet_panel(b, 1, panel + v * LANES, first + v * LANES);
    }
    measure_pending(b);
    return any_open;
}

status search_filtered(const searcher *search, int worker, selection queries,
                       column_block_order *order, collector *found) {
    const pairs *source = &search->problem->source;
    band b = {search->filter[worker], source, source->rows.n_cols, queries, found};
    pack_queries(&b, search->problem->magnitude);
    for (int64_t n_blocks = 0; order->n_left > 0; n_blocks++) {
        TRY(checkpoint(search->ctx));
        stage_columns(&b, next_column_block(order));
        b.n_wasted = 0;
        if (!meet_columns(&b)) order->n_left = 0;
        // False positives in the first blocks are ignored, since the reach is still falling fast.
        if (n_blocks > 1 && b.n_wasted * TOLERABLE_WASTE > queries.count * b.columns.count) break;
    }
    return OK;
}
