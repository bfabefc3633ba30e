// Queries lie across the tile's lanes, and the heads of a block of columns are broadcast.
//
// Their squared distance H is a whole number, and exact. With e the errors from rows.c,
// a pair within the radius r has sqrt(H) <= r + e + e', all in steps.
#include "containers/heap.h"
#include "screen/bodies.h"

// A `half_head_norm` that no pair passes with, and the limits that pass every real pair, and none.
#define NEVER_NEAR (1 << 29)
#define WIDEST_LIMIT (1 << 27)
#define NO_LIMIT (-(1 << 30))

#define MOST_LEFT (SCREEN_STRIP * BLOCK_COLUMNS + 2 * LANES)

// A bit for each lane of a vector.
#if LANES == 16
typedef uint16_t lane_bits;
#else
typedef uint8_t lane_bits;
#endif
#define BITS_PER_VECTOR (8 * (int)sizeof(lane_bits))

typedef struct band_state {
    const screen *map;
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
    // The pairs that the heads have left, by their places in the band and in the block.
    int32_t left_queries[MOST_LEFT], left_places[MOST_LEFT];
} band_state;

status allocate_bands(arena *memory, const screen *map, int count, int64_t most_queries,
                      screen_band **bands) {
    int64_t n_places = round_up(most_queries, SCREEN_STRIP);
    ALLOCATE(memory, *bands, count);
    for (screen_band *band = *bands; band < *bands + count; band++) {
        ALLOCATE(memory, band->state, 1);
        band_state *state = band->state;
        state->map = map;
        ALLOCATE(memory, band->pairs, SCREEN_STRIP * BLOCK_COLUMNS);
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
        if (columns.index && depth) prefetch_bytes(state->heads[j], depth);
        if (fetches_bodies) prefetch_bytes(table->bodies + row * size, size);
    }
    state->table = table;
    state->n_columns = columns.count;
    state->most_column_error = most_error;
    state->columns_have_radii = has_radii;
    for (int64_t j = has_radii ? columns.count : 0; j < BLOCK_COLUMNS; j++)
        band->column_radii[j] = -1;
}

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

void bound_pairs(const screen_band *band, selection queries, const screened_rows *table,
                 const int32_t *rows, float *floors, float *ceilings) {
    bound_listed_bodies(band->state->map, &band->state->own, queries, table, rows, floors,
                        ceilings);
}

// Lists the pairs that the heads leave of one panel, or of one vector of it, from the place `at`
// on. Returns the next place.
INLINE int64_t add_near_heads(int n_vecs, screen_band *band, int64_t first, int64_t at) {
    band_state *state = band->state;
    if (state->columns_have_radii) meet_heads(n_vecs, true, band, first);
    else meet_heads(n_vecs, false, band, first);
    int64_t count =
        list_bits(state->passed, round_up(state->n_columns, TILE_ROWS) * n_vecs, state->listed);
    int32_t *restrict queries = state->left_queries + at, *restrict places =
                                                              state->left_places + at;
    for (int64_t p = 0; p < count; p++) {
        unsigned vector = state->listed[p] / BITS_PER_VECTOR,
                 lane = state->listed[p] % BITS_PER_VECTOR;
        queries[p] = (int32_t)((unsigned)first + vector % n_vecs * LANES + lane);
        places[p] = (int32_t)(vector / n_vecs);
    }
    return at + count;
}

// The bounds of a batch of pairs, and the places in it of those that are within their radius.
typedef struct {
    float floors[PAIRS_PER_BATCH], ceilings[PAIRS_PER_BATCH];
    int32_t near[PAIRS_PER_BATCH + 16], *end;
} bounded_batch;

INLINE void note_bounds(bounded_batch *batch, int64_t first, int64_t count, distance_bounds found,
                        vec radii) {
    vec_store(batch->floors + first, found.floors);
    vec_store(batch->ceilings + first, found.ceilings);
    unsigned near = mask_bits(lanes_at_most(found.floors, radii)) & first_lanes(count);
    batch->end = append_lanes(batch->end, near, first);
}

// Keeps the pairs that the bodies leave, with their bounds.
__attribute__((noinline)) static int64_t meet_bodies(screen_band *band, int64_t count) {
    band_state *state = band->state;
    const screened_rows table = *state->table, own = state->own;
    open_pair *end = band->pairs;
    int64_t size = state->map->body_size;
    // Bodies that few queries meet have not been fetched yet.
    bool fetches = band->n_queries < 2 * SCREEN_STRIP;
    for (int64_t p = count; p < count + 2 * LANES && count; p++) {
        state->left_queries[p] = state->left_queries[count - 1];
        state->left_places[p] = state->left_places[count - 1];
    }
    for (int64_t first = 0; first < count; first += PAIRS_PER_BATCH) {
        const int32_t *queries = state->left_queries + first, *places = state->left_places + first;
        int64_t n_pairs = min_int(PAIRS_PER_BATCH, count - first);
        int32_t rows[PAIRS_PER_BATCH], products[PAIRS_PER_BATCH];
        for (int64_t p = 0; p < n_pairs; p += LANES) {
            FOR_UNROLLED(lane, LANES) rows[p + lane] = state->columns[places[p + lane]];
            for (int64_t next = p + LANES; fetches && next < p + 2 * LANES; next++)
                if (places[next] != places[next - 1])
                    prefetch_bytes(table.bodies + state->columns[places[next]] * size,
                                   min_int(size, 512));
            store_ints(products + p, multiply_listed(size, &own, queries + p, &table, rows + p));
        }
        bounded_batch batch;
        batch.end = batch.near;
        for (int64_t p = 0; p < n_pairs; p += LANES) {
            vec radii = vec_lookup(band->radii, queries + p);
            if (state->columns_have_radii)
                radii = vec_max(radii, vec_lookup(band->column_radii, places + p));
            note_bounds(&batch, p, n_pairs - p,
                        bound_listed(state->map, &own, queries + p, &table, rows + p, products + p),
                        radii);
        }
        for (const int32_t *p = batch.near; p < batch.end; p++)
            *end++ = (open_pair){(int16_t)queries[*p], (int16_t)places[*p], batch.floors[*p],
                                 batch.ceilings[*p]};
    }
    return end - band->pairs;
}

INLINE void list_columns(const band_state *state, int64_t first, int32_t *rows) {
    FOR_UNROLLED(lane, LANES)
        rows[lane] = state->columns[min_int(first + lane, state->n_columns - 1)];
}

// Multiplies a vector of columns with each of the queries. Meanwhile it can fetch the rows that
// follow those columns: the hardware cannot follow several short streams.
INLINE void multiply_columns(const band_state *state, selection queries, const int32_t *rows,
                             bool fetches, ivec *products) {
    int64_t size = state->map->body_size, ahead = size;
    int64_t lines_per_query = fetches ? ceil_div(LANES * size, queries.count * CACHE_LINE) : 0;
    const int8_t *plain[LANES], *offset[LANES];
    FOR_UNROLLED(lane, LANES) plain[lane] = state->table->bodies + rows[lane] * size;
    for (int64_t i = 0; i < queries.count; i++) {
        for (int64_t line = 0; line < lines_per_query; line++) {
            prefetch_beyond(plain[LANES - 1], ahead);
            ahead += CACHE_LINE;
        }
        FOR_UNROLLED(lane, LANES) offset[lane] = state->own.bodies + (queries.first + i) * size;
        products[i] = multiply_bodies(plain, offset, size);
    }
}

// With no heads, a few queries meet all of the block's bodies.
static open_pair *meet_all_bodies(const screen_band *band, selection queries, open_pair *end) {
    const band_state *state = band->state;
    for (int64_t first = 0; first < state->n_columns; first += LANES) {
        int32_t rows[LANES];
        list_columns(state, first, rows);
        ivec products[PAIRS_PER_BATCH / LANES],
            corrections = gather_corrections(state->table, rows);
        body_lanes columns = gather_sizes(state->table, rows);
        multiply_columns(state, queries, rows, true, products);
        bounded_batch batch;
        batch.end = batch.near;
        for (int64_t i = 0; i < queries.count; i++) {
            body_lanes query = splat_sizes(state->own.rows[queries.first + i].body);
            note_bounds(&batch, i * LANES, state->n_columns - first,
                        bounds_from(state->map, query, columns, products[i] + corrections),
                        vec_max(splat(band->radii[queries.first + i]),
                                vec_load(band->column_radii + first)));
        }
        for (const int32_t *p = batch.near; p < batch.end; p++)
            *end++ =
                (open_pair){(int16_t)(queries.first + *p / LANES), (int16_t)(first + *p % LANES),
                            batch.floors[*p], batch.ceilings[*p]};
    }
    return end;
}

void bound_ranks(const screen_band *band, int64_t rank, float *bounds) {
    const band_state *state = band->state;
    for (int64_t first = 0; first < state->n_columns; first += LANES) {
        int32_t rows[LANES];
        vec least[MOST_RANKS]; // In rising order.
        list_columns(state, first, rows);
        for (int64_t at = 0; at <= rank; at++) least[at] = splat(INFINITY);
        ivec products[SCREEN_QUERIES], corrections = gather_corrections(state->table, rows);
        body_lanes columns = gather_sizes(state->table, rows);
        multiply_columns(state, row_range(0, band->n_queries), rows, false, products);
        for (int64_t i = 0; i < band->n_queries; i++)
            products[i] = (ivec)bounds_from(state->map, splat_sizes(state->own.rows[i].body),
                                            columns, products[i] + corrections)
                              .ceilings;
        for (int64_t i = 0; i < band->n_queries; i++) {
            for (int64_t at = rank; at > 0; at--)
                least[at] = vec_min(least[at], vec_max(least[at - 1], (vec)products[i]));
            least[0] = vec_min(least[0], (vec)products[i]);
        }
        vec_store(bounds + first, least[rank]);
    }
}

int64_t screen_strip(screen_band *band, int64_t first) {
    band_state *state = band->state;
    int64_t last = min_int(first + SCREEN_STRIP, band->n_queries), count = 0;
    if (!state->map->depth) {
        open_pair *end = band->pairs;
        for (; first < last; first += PAIRS_PER_BATCH / LANES)
            end = meet_all_bodies(band, slice(row_range(0, last), first, PAIRS_PER_BATCH / LANES),
                                  end);
        return end - band->pairs;
    }
    if (state->columns_have_radii && first == 0)
        for (int64_t j = 0; j < BLOCK_COLUMNS; j += LANES)
            store_ints(state->column_limits + j,
                       limits_of(state->map, vec_load(band->column_radii + j),
                                 state->most_error + state->most_column_error));
    for (; last - first > PANEL - LANES; first += PANEL)
        count = add_near_heads(TILE_VECS, band, first, count);
    for (; first < last; first += LANES) count = add_near_heads(1, band, first, count);
    return meet_bodies(band, count);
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
