// A brute-force search with a filter. Queries lie across the tile's lanes, columns are broadcast,
// and each query's reach is tested in registers. The pairs that pass are measured exactly.
//
// A score is q.x - |x|^2 / 2, so that D^2 = |q|^2 - 2 score, in one of two precisions:
//
//   bytes    Rounding to the grid moves each row by a known e, so D >= computed D - e_q - e_x.
//   floats   D^2 >= computed D^2 - g (|q|^2 + |x|^2), with g = 2 (d + 8) 2^-24, about an origin at
//            one of the queries.
//
// Where neighbours are too close for a precision to tell apart, the search moves on to the next.
#include "distances/byte_grid.h"
#include "neighbors/search.h"
#include "simd/bytes.h"
#include "simd/pack.h"

// With fewer features, queries or columns, bytes do not repay the cost of making and trying them.
#define BYTE_FEATURES 12
#define BYTE_QUERIES 192
#define BYTE_COLUMNS 2048
// This many pairs are measured together. More would delay the updates of the reach.
#define PENDING_PAIRS 64
// A filter is dropped when more than one pair in this many is a false positive.
#define TOLERABLE_WASTE 12

// SHORT_BYTES computes the scores of BYTES faster, for a block whose rows have small enough norms.
typedef enum { SHORT_BYTES, BYTES, FLOATS, EXACT } precision;

typedef struct {
    float *panels, *staged, *one_row;
    double *origin;
} filter_scratch;

typedef struct filter_state {
    const matrix *columns;
    // A staged row has `stride` floats. A quantised row has `n_words` groups of four bytes.
    int64_t d, stride, n_words;
    double float_scale;
    byte_grid grid; // It holds the quantised columns. Its `bytes` is NULL if they are not used.
    filter_scratch *scratch;
} filter_state;

status filter_init(searcher *search, arena *memory, int64_t n_queries, int n_workers) {
    filter_state *f;
    ALLOCATE_ZEROS(memory, f, 1);
    search->filter = f;
    f->columns = &search->problem->source.columns;
    f->d = f->columns->n_cols;
    f->stride = round_up(f->d, LANES);
    f->n_words = ceil_div(f->d, 4);
    int exponent;
    frexp(search->problem->magnitude, &exponent);
    f->float_scale = ldexp(1, -exponent);
    ALLOCATE(memory, f->scratch, n_workers);
    for (filter_scratch *own = f->scratch; own < f->scratch + n_workers; own++) {
        ALLOCATE(memory, own->panels, round_up(min_int(n_queries, BAND_ROWS), PANEL) * f->d);
        ALLOCATE(memory, own->staged, BLOCK_COLUMNS * f->stride);
        ALLOCATE(memory, own->one_row, f->stride);
        ALLOCATE_ZEROS(memory, own->origin, f->stride + LANES);
    }
    bool use_bytes = has_byte_products() && f->d >= BYTE_FEATURES && f->d <= WIDEST_GRID &&
                     n_queries >= BYTE_QUERIES && f->columns->n_rows >= BYTE_COLUMNS;
    return use_bytes ? make_byte_grid(search->ctx, memory, f->columns, &f->grid) : OK;
}

// One band's search. Lengths are in the units of the precision in use.
typedef struct {
    const filter_state *f;
    const filter_scratch *scratch;
    const pairs *source;
    selection queries;
    collector *found;
    frame coordinates;
    float shrink; // 1 - g
    float squared_norms[BAND_ROWS], moved[BAND_ROWS];
    float radii[BAND_ROWS]; // The reach plus `moved`; negative for no reach.
    float longest_half;     // It is the largest `longer_half` of the queries.

    selection columns; // This is the current block.
    const float *values[BLOCK_COLUMNS];
    float biases[BLOCK_COLUMNS], most_moved;
    int32_t short_corrections[BLOCK_COLUMNS], halved_norms[BLOCK_COLUMNS];
    bool is_short;

    int32_t positions[PENDING_PAIRS + TILE_ROWS * PANEL],
        partners[PENDING_PAIRS + TILE_ROWS * PANEL];
    int64_t n_pending, n_wasted;
} band;

static void follow_reach(band *b, int64_t i) {
    double reduced = reduced_bound(b->source, b->found->reach[i], 1);
    b->radii[i] = reduced < 0 ? -1 : (float)(sqrt(reduced) * b->coordinates.scale) + b->moved[i];
}

static void pack_bytes(band *b) {
    const filter_state *f = b->f;
    float *words = b->scratch->staged;
    b->coordinates = f->grid.coordinates;
    b->longest_half = 0;
    for (int64_t first = 0; first < b->queries.count; first += PANEL) {
        selection points = slice(b->queries, first, PANEL);
        for (int64_t i = 0; i < points.count; i++) {
            int8_t *bytes = (int8_t *)words + i * f->stride;
            byte_row row = round_to_grid(&f->grid, &b->source->rows, selected(points, i),
                                         b->scratch->one_row, bytes);
            offset_bytes(bytes, f->stride);
            b->squared_norms[first + i] = (float)row.squared_norm;
            b->moved[first + i] = row.moved;
            if (row.longer_half > b->longest_half) b->longest_half = row.longer_half;
        }
        transpose(words, f->stride / 4, points.count, f->n_words,
                  b->scratch->panels + first * f->n_words, PANEL);
    }
}

static void pack_floats(band *b) {
    const matrix *X = &b->source->rows;
    int64_t d = b->f->d;
    for (int64_t j = 0; j < d; j++)
        b->scratch->origin[j] = dense_value(X, selected(b->queries, 0), j);
    b->coordinates = (frame){b->scratch->origin, b->f->float_scale};
    b->shrink = 1 - (float)(d + 8) * 0x1p-23f;
    for (int64_t first = 0; first < b->queries.count; first += PANEL) {
        selection points = slice(b->queries, first, PANEL);
        float *panel = b->scratch->panels + first * d;
        pack_panel(X, points, all_features(X), &b->coordinates, panel);
        for (int64_t i = 0; i < points.count; i += LANES) {
            vec sums = {0};
            for (int64_t j = 0; j < d; j++)
                sums =
                    vec_fma(sums, vec_load(panel + j * PANEL + i), vec_load(panel + j * PANEL + i));
            vec_store(b->squared_norms + first + i, sums * b->shrink);
            vec_store(b->moved + first + i, splat(1e-16f)); // This covers underflow.
        }
    }
}

static void pack_queries(band *b, precision in) {
    for (int64_t i = b->queries.count; i % PANEL; i++) {
        b->radii[i] = -1;
        b->squared_norms[i] = 0;
    }
    if (in == BYTES) pack_bytes(b);
    else pack_floats(b);
    for (int64_t i = 0; i < b->queries.count; i++) follow_reach(b, i);
}

static void stage_columns(band *b, precision in, selection columns) {
    const filter_state *f = b->f;
    b->columns = columns;
    b->most_moved = 0;
    b->is_short = HAS_SHORT_PRODUCTS && in == BYTES;
    if (in == FLOATS)
        stage_rows(f->columns, columns, all_features(f->columns), &b->coordinates,
                   b->scratch->staged, f->stride);
    for (int64_t j = 0; j < round_up(columns.count, TILE_ROWS); j++) {
        int64_t at = min_int(j, columns.count - 1), column = selected(columns, at);
        if (in == BYTES) {
            b->values[j] = (const float *)(f->grid.bytes + column * f->stride);
            const byte_row *row = &f->grid.rows[column];
            memcpy(&b->biases[j], &row->bias, sizeof(float));
            if (row->moved > b->most_moved) b->most_moved = row->moved;
            b->short_corrections[j] = row->short_correction;
            b->halved_norms[j] = row->squared_norm / 2;
            b->is_short &= row->longer_half * b->longest_half <= SHORT_HALF * SHORT_HALF;
            continue;
        }
        b->values[j] = b->scratch->staged + at * f->stride;
        vec sums = {0};
        for (int64_t first = 0; first < f->d; first += LANES) {
            vec x = vec_load_first(b->values[j] + first, min_int(LANES, f->d - first));
            sums = vec_fma(sums, x, x);
        }
        b->biases[j] = -0.5f * b->shrink * sum_of_lanes(sums);
    }
}

static void measure_pending(band *b) {
    int32_t rows[sizeof b->positions / sizeof *b->positions];
    double distances[sizeof b->positions / sizeof *b->positions];
    for (int64_t p = 0; p < b->n_pending; p++)
        rows[p] = (int32_t)selected(b->queries, b->positions[p]);
    exact_distances(b->source, rows, b->partners, b->n_pending, distances);
    for (int64_t p = 0; p < b->n_pending; p++) {
        double reach = b->found->reach[b->positions[p]];
        if (!offer(b->found, b->positions[p], b->partners[p], distances[p]))
            b->n_wasted += reach >= 0;
        else if (b->found->reach[b->positions[p]] != reach) follow_reach(b, b->positions[p]);
    }
    b->n_pending = 0;
}

// Returns the least score that a pair within reach can have. A query with a negative reach gets
// NaN, which no score passes.
INLINE vec passing_scores(const band *b, int64_t first) {
    vec radii = vec_load(b->radii + first), norms = vec_load(b->squared_norms + first);
    vec outer = (radii + b->most_moved) * (1 + 0x1p-20f);
    return vec_where(lanes_less(radii, splat(0)), splat(NAN),
                     (norms * (1 - 0x1p-20f) - outer * outer) * 0.5f);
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
        b->positions[b->n_pending] = (int32_t)(first + *at % LANES);
        b->partners[b->n_pending++] = partner;
        prefetch_rows(b->f->columns, row_range(partner, 1));
    }
}

// Scores of bytes are integers.
INLINE void score_tile(tile scores, const band *b, precision in, tile_shape shape,
                       const float *panel, int64_t j) {
    if (in == SHORT_BYTES) {
        short_byte_tile(scores, shape, panel, b->values + j, b->short_corrections + j,
                        b->f->n_words);
        FOR_TILE(shape, r, v)
            scores[r][v] = (vec)(short_total(scores[r][v]) - b->halved_norms[j + r]);
        return;
    }
    FOR_TILE(shape, r, v) {
        int32_t bits;
        memcpy(&bits, &b->biases[j + r], sizeof bits);
        scores[r][v] = (vec)splat_int(bits);
    }
    if (in == BYTES) byte_tile(scores, shape, panel, b->values + j, b->f->n_words);
    else tile_accumulate(scores, add_product, NULL, shape, panel, b->values + j, b->f->d);
}

INLINE vec as_floats(precision in, vec scores) {
    return in == FLOATS ? scores : __builtin_convertvector((ivec)scores, vec);
}

INLINE void meet_panel(band *b, precision in, int n_vecs, const float *panel, int64_t first) {
    float passing[PANEL];
    FOR_UNROLLED(v, n_vecs) vec_store(passing + v * LANES, passing_scores(b, first + v * LANES));
    for (int64_t j = 0; j < b->columns.count; j += TILE_ROWS) {
        tile scores;
        score_tile(scores, b, in, (tile_shape){TILE_ROWS, n_vecs}, panel, j);
        float kept[TILE_VECS][TILE_ROWS * LANES];
        unsigned passed = 0;
        FOR_UNROLLED(v, n_vecs) {
            vec best = scores[0][v];
            FOR_TILE_ROWS(r)
                if (r)
                    best = in == FLOATS ? vec_max(best, scores[r][v])
                                        : (vec)int_max((ivec)best, (ivec)scores[r][v]);
            mask passes = lanes_at_most(vec_load(passing + v * LANES), as_floats(in, best));
            if (__builtin_expect(!mask_bits(passes), 1)) continue;
            FOR_TILE_ROWS(r) vec_store(kept[v] + r * LANES, as_floats(in, scores[r][v]));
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
INLINE bool meet_columns(band *b, precision in) {
    int64_t depth = in == FLOATS ? b->f->d : b->f->n_words;
    bool any_open = false;
    for (int64_t first = 0; first < b->queries.count; first += PANEL) {
        const float *panel = b->scratch->panels + first * depth;
        unsigned open = 0;
        FOR_TILE_VECS(v)
            open |= (unsigned)(mask_bits(lanes_at_most(
                                   splat(0), vec_load(b->radii + first + v * LANES))) != 0)
                    << v;
        any_open |= open;
        if (open == (1u << TILE_VECS) - 1) meet_panel(b, in, TILE_VECS, panel, first);
        else
            FOR_EACH_BIT(v, open) meet_panel(b, in, 1, panel + v * LANES, first + v * LANES);
    }
    measure_pending(b);
    return any_open;
}

status search_filtered(const searcher *search, int worker, selection queries,
                       column_block_order *order, collector *found) {
    band b;
    b.f = search->filter;
    b.scratch = &b.f->scratch[worker];
    b.source = &search->problem->source;
    b.queries = queries;
    b.found = found;
    b.n_pending = 0;
    precision in = b.f->grid.bytes ? BYTES : FLOATS;
    for (int64_t n_blocks = 0; in != EXACT && order->n_left > 0; n_blocks++) {
        TRY(checkpoint(search->ctx));
        if (n_blocks == 0) pack_queries(&b, in);
        stage_columns(&b, in, next_column_block(order));
        b.n_wasted = 0;
        bool any_open = HAS_SHORT_PRODUCTS && b.is_short ? meet_columns(&b, SHORT_BYTES)
                        : in == BYTES                    ? meet_columns(&b, BYTES)
                                                         : meet_columns(&b, FLOATS);
        if (!any_open) order->n_left = 0;
        // False positives in the first blocks are ignored, since the reach is still falling fast.
        if (n_blocks > 1 && b.n_wasted * TOLERABLE_WASTE > queries.count * b.columns.count) {
            in = in == BYTES ? FLOATS : EXACT;
            n_blocks = -1;
        }
    }
    return OK;
}
