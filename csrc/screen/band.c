// Queries lie across the tile's lanes, and the heads of a block of columns are broadcast.
//
// The heads. Their squared distance H is a whole number, and exact. With e the errors from rows.c,
// a pair within the radius r has sqrt(H) <= r + e + e', all in steps.
//
// The bodies. With x a row, b its body and e >= |x - b|, the product b.b' is exact, and
//
//     |D - |b - b'||                      <= e + e'
//     |D^2 - (|x|^2 + |x'|^2 - 2 b.b')|   <= 2 (e |x'| + e' |x| + e e').
//
// The first is tighter for near rows, and the second where one row is short, as a mean is. The
// squared norms are float sums, and err by at most (d / 4 + 16) 2^-24 of themselves. Twice that
// share of them covers all the arithmetic here.
#include "containers/heap.h"
#include "screen/rounding.h"

// A `half_head_norm` that no pair passes with, and the limits that pass every real pair, and none.
#define NEVER_NEAR (1 << 29)
#define WIDEST_LIMIT (1 << 27)
#define NO_LIMIT (-(1 << 30))
#define ROUND_UP (1 + 0x1p-20f)
#define ROUND_DOWN (1 - 0x1p-20f)

// A bit for each lane of a vector.
#if LANES == 16
typedef uint16_t lane_bits;
#else
typedef uint8_t lane_bits;
#endif
#define BITS_PER_VECTOR (8 * (int)sizeof(lane_bits))

typedef struct band_state {
    const screen *map;
    float sum_slack;
    float *space;
    screened_rows own; // The queries, with their bodies offset.
    float *panels;     // Their heads, offset too.
    int32_t half_norms[SCREEN_QUERIES];
    float most_error;

    const screened_rows *table;
    int64_t n_columns;
    int32_t columns[BLOCK_COLUMNS];
    const float *heads[BLOCK_COLUMNS];
    int32_t corrections[BLOCK_COLUMNS], column_half_norms[BLOCK_COLUMNS];
    int32_t column_limits[BLOCK_COLUMNS];
    float most_column_error;
    bool columns_have_radii;

    _Alignas(8) lane_bits passed[BLOCK_COLUMNS * TILE_VECS + 8];
    uint16_t listed[BLOCK_COLUMNS * PANEL + 8];
} band_state;

status allocate_bands(arena *memory, const screen *map, int count, int64_t most_queries,
                      screen_band **bands) {
    int64_t n_places = round_up(most_queries, SCREEN_STRIP);
    ALLOCATE(memory, *bands, count);
    for (screen_band *band = *bands; band < *bands + count; band++) {
        ALLOCATE(memory, band->state, 1);
        band_state *state = band->state;
        state->map = map;
        state->sum_slack = (float)(map->d / 4 + 16) * 0x1p-23f;
        ALLOCATE(memory, band->pairs, SCREEN_STRIP * BLOCK_COLUMNS + 2 * LANES);
        ALLOCATE(memory, state->space, rounding_space(map));
        ALLOCATE_ZEROS(memory, state->panels, n_places * map->depth / 4);
        TRY(allocate_screened(memory, map, n_places, &state->own));
    }
    return OK;
}

INLINE void copy_offset(int8_t *to, const int8_t *from, int64_t count) {
    for (int64_t j = 0; j < count; j++) to[j] = from[j] ^ (int8_t)BYTE_OFFSET;
}

void load_queries(screen_band *band, const screened_rows *table, selection queries) {
    band_state *state = band->state;
    int64_t depth = state->map->depth, size = state->map->body_size, n_words = depth / 4;
    band->n_queries = queries.count;
    state->most_error = 0;
    for (int64_t i = 0; i < queries.count; i++) {
        int64_t row = selected(queries, i);
        if (queries.index && i + 2 < queries.count)
            prefetch_bytes(table->bodies + queries.index[i + 2] * size, min_int(size, 512));
        copy_offset(state->own.heads + i * depth, table->heads + row * depth, depth);
        copy_offset(state->own.bodies + i * size, table->bodies + row * size, size);
        rounded_row own = state->own.rows[i] = table->rows[row];
        state->half_norms[i] = own.half_head_norm;
        if (own.head_error > state->most_error) state->most_error = own.head_error;
    }
    for (int64_t i = 0; i < round_up(queries.count, SCREEN_STRIP); i++) {
        band->radii[i] = -1;
        if (i >= queries.count) state->half_norms[i] = NEVER_NEAR;
    }
    for (int64_t first = 0; first < queries.count; first += PANEL)
        transpose((const float *)(state->own.heads + first * depth), n_words,
                  min_int(PANEL, queries.count - first), n_words, state->panels + first * n_words,
                  PANEL);
}

void round_queries(screen_band *band, const matrix *X, selection queries) {
    band_state *state = band->state;
    for (int64_t first = 0; first < queries.count; first += ROUNDED_ROWS) {
        selection rows = slice(queries, first, ROUNDED_ROWS);
        round_rows(state->map, X, rows, state->space, &state->own, row_range(first, rows.count));
    }
    load_queries(band, &state->own, row_range(0, queries.count));
}

// The largest half squared distance between heads that a pair within these radii can have.
INLINE ivec limits_of(const screen *map, vec radii, float errors) {
    vec steps = vec_min(radii * map->steps_per_unit + errors, splat(0x1p14f));
    vec limits = vec_min(steps * steps * (0.5f * ROUND_UP) + 1, splat(WIDEST_LIMIT));
    return __builtin_convertvector(vec_where(lanes_less(radii, splat(0)), splat(NO_LIMIT), limits),
                                   ivec);
}

void load_columns(screen_band *band, const screened_rows *table, selection columns,
                  bool has_radii) {
    band_state *state = band->state;
    int64_t depth = state->map->depth, size = state->map->body_size;
    int64_t n_padded = round_up(columns.count, TILE_ROWS);
    // With many queries most bodies will be needed, and the heads' work hides the wait for them.
    bool fetches_bodies = columns.index && band->n_queries >= 2 * SCREEN_STRIP && size <= 1024;
    float most_error = 0;
    for (int64_t j = 0; j < n_padded; j++) {
        int64_t row = selected(columns, min_int(j, columns.count - 1));
        const rounded_row *own = &table->rows[row];
        state->columns[j] = (int32_t)row;
        state->heads[j] = (const float *)(table->heads + row * depth);
        state->corrections[j] = own->head_correction;
        state->column_half_norms[j] = j < columns.count ? own->half_head_norm : NEVER_NEAR;
        most_error = own->head_error > most_error ? own->head_error : most_error;
        if (columns.index) prefetch_bytes(state->heads[j], depth);
        if (fetches_bodies) prefetch_bytes(table->bodies + row * size, size);
    }
    state->table = table;
    state->n_columns = columns.count;
    state->most_column_error = most_error;
    state->columns_have_radii = has_radii;
    for (int64_t j = has_radii ? columns.count : 0; j < BLOCK_COLUMNS; j++)
        band->column_radii[j] = -1;
}

// By `memcpy`, because the compiler may move a load of floats past a store of integers.
INLINE ivec load_ints(const int32_t *from) {
    ivec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store_ints(int32_t *to, ivec x) { memcpy(to, &x, sizeof x); }

// Sets the bits of the pairs that the heads leave, column after column. Both flags are constants.
INLINE void meet_heads(int n_vecs, bool both_ways, screen_band *band, int64_t first) {
    band_state *state = band->state;
    const tile_shape shape = {TILE_ROWS, n_vecs};
    int64_t n_words = state->map->depth / 4;
    const float *panel = state->panels + first / PANEL * PANEL * n_words + first % PANEL;
    float errors = state->most_error + state->most_column_error;
    ivec limits[TILE_VECS], half_norms[TILE_VECS];
    FOR_UNROLLED(v, n_vecs) {
        limits[v] = limits_of(state->map, vec_load(band->radii + first + v * LANES), errors);
        half_norms[v] = load_ints(state->half_norms + first + v * LANES);
    }
    for (int64_t j = 0; j < state->n_columns; j += TILE_ROWS) {
        tile sums;
        short_byte_tile(sums, shape, panel, state->heads + j, state->corrections + j, n_words);
        FOR_TILE(shape, r, v) {
            ivec halved = half_norms[v] + state->column_half_norms[j + r] - short_total(sums[r][v]);
            ivec limit = limits[v];
            if (both_ways) limit = int_max(limit, splat_int(state->column_limits[j + r]));
            state->passed[(j + r) * n_vecs + v] = (lane_bits)int_lanes_at_most(halved, limit);
        }
    }
}

// Lists the numbers of the set bits. Most words have few, so the first four are written blindly,
// which spares a branch that could not be predicted.
INLINE int64_t list_bits(lane_bits *bits, int64_t count, uint16_t *listed) {
    uint16_t *end = listed;
    memset(bits + count, 0, 8);
    for (int64_t at = 0; at < count * BITS_PER_VECTOR; at += 64) {
        uint64_t word;
        memcpy(&word, (const char *)bits + at / 8, sizeof word);
        uint16_t *next = end + __builtin_popcountll(word);
        do {
            FOR_UNROLLED(i, 4) {
                end[i] = (uint16_t)(at + __builtin_ctzll(word | 1ull << 63));
                word &= word - 1;
            }
            end += 4;
        } while (word);
        end = next;
    }
    return end - listed;
}

// Bounds the distances of up to LANES pairs: queries of the band, and rows of the table. Either
// order of a pair gives the same bits.
INLINE void bound_bodies(const band_state *state, const screened_rows *table,
                         const int32_t *queries, const int32_t *rows, int64_t count, vec *floors,
                         vec *ceilings) {
    int64_t size = state->map->body_size;
    _Alignas(VEC_BYTES) int32_t products[LANES] = {0}, corrections[LANES];
    union {
        body_sizes each[LANES];
        vec fields[4];
    } a, b;
    FOR_UNROLLED(lane, LANES) {
        a.each[lane] = state->own.rows[queries[lane]].body;
        b.each[lane] = table->rows[rows[lane]].body;
        corrections[lane] = table->rows[rows[lane]].body_correction;
    }
    for (int first = 0; first < count; first += BYTE_DOTS) {
        const int8_t *plain[BYTE_DOTS], *offset[BYTE_DOTS];
        FOR_UNROLLED(i, BYTE_DOTS) {
            plain[i] = table->bodies + rows[first + i] * size;
            offset[i] = state->own.bodies + queries[first + i] * size;
        }
        byte_pair_dots(plain, offset, size, products + first);
    }
    vec_transpose(a.fields, 4);
    vec_transpose(b.fields, 4);
    enum { STEP, ERROR, NORM, SQUARED_BODY_NORM };
    vec twice = 2 * __builtin_convertvector(load_ints(products) + load_ints(corrections), vec) *
                (a.fields[STEP] * b.fields[STEP]);
    vec a_error = a.fields[ERROR], b_error = b.fields[ERROR], errors = a_error + b_error;
    vec a_norm = a.fields[NORM], b_norm = b.fields[NORM], zero = {0};

    vec bodies = a.fields[SQUARED_BODY_NORM] + b.fields[SQUARED_BODY_NORM];
    vec slack = bodies * state->sum_slack;
    vec floor = vec_sqrt(vec_max(bodies - twice - slack, zero)) - errors;
    vec ceiling = vec_sqrt(vec_max(bodies - twice + slack, zero)) + errors;

    vec squares = a_norm * a_norm + b_norm * b_norm;
    vec doubt = 2.002f * (a_error * b_norm + b_error * a_norm + a_error * b_error) +
                squares * state->sum_slack;
    floor = vec_max(floor, vec_sqrt(vec_max(squares - twice - doubt, zero)));
    ceiling = vec_min(ceiling, vec_sqrt(vec_max(squares - twice + doubt, zero)));

    mask is_bounded = lanes_less(errors, splat(INFINITY));
    *floors = vec_where(is_bounded, floor * ROUND_DOWN, zero);
    *ceilings = vec_where(is_bounded, ceiling * ROUND_UP, splat(INFINITY));
}

void bound_pairs(const screen_band *band, selection queries, const screened_rows *table,
                 const int32_t *rows, float *floors, float *ceilings) {
    for (int64_t first = 0; first < queries.count; first += LANES) {
        int64_t count = min_int(LANES, queries.count - first);
        int32_t own[LANES], others[LANES];
        FOR_UNROLLED(lane, LANES) {
            own[lane] = (int32_t)selected(queries, first + min_int(lane, count - 1));
            others[lane] = rows[first + min_int(lane, count - 1)];
        }
        vec floor, ceiling;
        bound_bodies(band->state, table, own, others, count, &floor, &ceiling);
        vec_store_first(floors + first, floor, count);
        vec_store_first(ceilings + first, ceiling, count);
    }
}

// Appends the pairs that the heads leave of one panel, or of one vector of it.
INLINE open_pair *add_near_heads(int n_vecs, screen_band *band, int64_t first, open_pair *end) {
    band_state *state = band->state;
    if (state->columns_have_radii) meet_heads(n_vecs, true, band, first);
    else meet_heads(n_vecs, false, band, first);
    int64_t count =
        list_bits(state->passed, round_up(state->n_columns, TILE_ROWS) * n_vecs, state->listed);
    for (int64_t p = 0; p < count; p++) {
        unsigned vector = state->listed[p] / BITS_PER_VECTOR,
                 lane = state->listed[p] % BITS_PER_VECTOR;
        end[p].query = (int16_t)(first + vector % n_vecs * LANES + lane);
        end[p].column = (int16_t)(vector / n_vecs);
    }
    return end + count;
}

// Keeps the pairs that the bodies leave, with their bounds.
__attribute__((noinline)) static int64_t meet_bodies(screen_band *band, int64_t count) {
    const band_state *state = band->state;
    const screened_rows table = *state->table;
    open_pair *pairs = band->pairs, *end = pairs;
    int64_t size = state->map->body_size;
    // Bodies that few queries meet have not been fetched yet.
    bool fetches = band->n_queries < 2 * SCREEN_STRIP;
    for (int64_t p = count; p < count + 2 * LANES && count; p++) pairs[p] = pairs[count - 1];
    for (int64_t first = 0; first < count; first += LANES) {
        int32_t queries[LANES], places[LANES], rows[LANES];
        FOR_UNROLLED(lane, LANES) {
            queries[lane] = pairs[first + lane].query;
            places[lane] = pairs[first + lane].column;
            rows[lane] = state->columns[places[lane]];
        }
        for (int64_t p = first + LANES; fetches && p < first + 2 * LANES; p++)
            if (pairs[p].column != pairs[p - 1].column)
                prefetch_bytes(table.bodies + state->columns[pairs[p].column] * size,
                               min_int(size, 512));
        vec floors, ceilings, radii = vec_lookup(band->radii, queries);
        if (state->columns_have_radii)
            radii = vec_max(radii, vec_lookup(band->column_radii, places));
        bound_bodies(state, &table, queries, rows, min_int(LANES, count - first), &floors,
                     &ceilings);
        FOR_EACH_BIT(lane, mask_bits(lanes_at_most(floors, radii)) & first_lanes(count - first))
            *end++ = (open_pair){(int16_t)queries[lane], (int16_t)places[lane], floors[lane],
                                 ceilings[lane]};
    }
    return end - pairs;
}

int64_t screen_strip(screen_band *band, int64_t first) {
    band_state *state = band->state;
    if (state->columns_have_radii && first == 0)
        for (int64_t j = 0; j < BLOCK_COLUMNS; j += LANES)
            store_ints(state->column_limits + j,
                       limits_of(state->map, vec_load(band->column_radii + j),
                                 state->most_error + state->most_column_error));
    open_pair *end = band->pairs;
    int64_t last = min_int(first + SCREEN_STRIP, band->n_queries);
    for (; last - first > PANEL - LANES; first += PANEL)
        end = add_near_heads(TILE_VECS, band, first, end);
    for (; first < last; first += LANES) end = add_near_heads(1, band, first, end);
    return meet_bodies(band, end - band->pairs);
}

void guess_nearest(screen_band *band, const screened_rows *table, int64_t count, int32_t *guesses) {
    band_state *state = band->state;
    int64_t n_words = state->map->depth / 4;
    // A key holds a column's score above its place in the block, so one maximum finds both.
    int32_t keys[SCREEN_QUERIES], nearest[SCREEN_QUERIES];
    for (int64_t block = 0; block < ceil_div(count, BLOCK_COLUMNS); block++) {
        load_columns(band, table, block_of(count, BLOCK_COLUMNS, block), false);
        for (int64_t j = 0; j < round_up(state->n_columns, TILE_ROWS); j++)
            if (j >= state->n_columns || state->column_half_norms[j] == ALWAYS_NEAR)
                state->column_half_norms[j] = 1 << 22;
        for (int64_t first = 0; first < band->n_queries; first += PANEL) {
            ivec best[TILE_VECS];
            FOR_TILE_VECS(v) best[v] = splat_int(INT32_MIN);
            for (int64_t j = 0; j < state->n_columns; j += TILE_ROWS) {
                tile sums;
                short_byte_tile(sums, WHOLE_TILE, state->panels + first * n_words, state->heads + j,
                                state->corrections + j, n_words);
                FOR_TILE(WHOLE_TILE, r, v)
                    best[v] = int_max(
                        best[v], (short_total(sums[r][v]) - state->column_half_norms[j + r]) * 256 +
                                     (int32_t)(j + r));
            }
            memcpy(keys + first, best, sizeof best);
        }
        for (int64_t i = 0; i < band->n_queries; i++) {
            if (block > 0 && keys[i] <= nearest[i]) continue;
            nearest[i] = keys[i];
            guesses[i] = (int32_t)min_int(block * BLOCK_COLUMNS + (keys[i] & 255), count - 1);
        }
    }
}

void guess_several(screen_band *band, const screened_rows *table, int64_t count, int64_t n_ranks,
                   double *keys, int32_t *guesses) {
    band_state *state = band->state;
    int64_t n_words = state->map->depth / 4;
    int32_t limits[SCREEN_QUERIES]; // The highest score that each query still wants.
    for (int64_t i = 0; i < SCREEN_QUERIES; i++)
        limits[i] = i < band->n_queries ? WIDEST_LIMIT : NO_LIMIT;
    for (int64_t at = 0; at < band->n_queries * n_ranks; at++) {
        keys[at] = WIDEST_LIMIT;
        guesses[at] = 0;
    }
    for (int64_t block = 0; block < ceil_div(count, BLOCK_COLUMNS); block++) {
        load_columns(band, table, block_of(count, BLOCK_COLUMNS, block), false);
        for (int64_t first = 0; first < band->n_queries; first += PANEL)
            for (int64_t j = 0; j < state->n_columns; j += TILE_ROWS) {
                tile sums;
                ivec scores[TILE_ROWS][TILE_VECS];
                uint64_t wanted[TILE_ROWS] = {0}, any = 0;
                short_byte_tile(sums, WHOLE_TILE, state->panels + first * n_words, state->heads + j,
                                state->corrections + j, n_words);
                FOR_TILE(WHOLE_TILE, r, v) {
                    scores[r][v] = state->column_half_norms[j + r] - short_total(sums[r][v]);
                    ivec limit = load_ints(limits + first + v * LANES);
                    any |= wanted[r] |= (uint64_t)int_lanes_at_most(scores[r][v], limit)
                                        << v * LANES;
                }
                for (int r = 0; any && r < TILE_ROWS; r++)
                    for (uint64_t bits = wanted[r]; bits; bits &= bits - 1) {
                        int64_t lane = __builtin_ctzll(bits), i = first + lane;
                        int32_t score = scores[r][lane / LANES][lane % LANES];
                        heap best = {keys + i * n_ranks, guesses + i * n_ranks, n_ranks};
                        if (score >= limits[i]) continue;
                        heap_replace_top(&best, GREATEST_ON_TOP, score, state->columns[j + r]);
                        limits[i] = (int32_t)best.keys[0];
                    }
            }
    }
}
