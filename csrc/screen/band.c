// Queries lie across the tile's lanes, and the heads of a block of columns are broadcast.
//
// The squared distance H between two heads is a whole number, and exact. With e the errors from
// rows.c, a pair within the radius r has sqrt(H) <= r + e + e', all in steps.
#include "screen/band.h"

status allocate_bands(arena *memory, const screen *map, int count, int64_t most_queries,
                      screen_band **bands) {
    int64_t n_positions = round_up(most_queries, SCREEN_STRIP);
    ALLOCATE(memory, *bands, count);
    for (screen_band *band = *bands; band < *bands + count; band++) {
        ALLOCATE(memory, band->state, 1);
        band_state *state = band->state;
        state->map = map;
        ALLOCATE(memory, band->pairs, SCREEN_STRIP * BLOCK_COLUMNS);
        ALLOCATE(memory, state->space, rounding_space(map));
        ALLOCATE_ZEROS(memory, state->panels, n_positions * map->depth / 4);
        TRY(allocate_screened(memory, map, n_positions, &state->own));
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

// Returns the largest half squared distance between heads that a pair within these radii can have.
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
    // With many queries most bodies will be needed, and comparing the heads hides their latency.
    bool fetches_bodies = columns.index && band->n_queries >= 2 * SCREEN_STRIP && size <= 1024;
    float most_error = 0;
    for (int64_t j = 0; j < n_padded; j++) {
        int64_t row = selected(columns, min_int(j, columns.count - 1));
        const rounded_row *own = &table->rows[row];
        state->columns[j] = (int32_t)row;
        state->heads[j] = (const float *)(table->heads + row * depth);
        state->corrections[j] = own->head_correction;
        state->column_half_norms[j] = j < columns.count ? own->half_head_norm : NEVER_NEAR;
        state->first_scores[j] =
            own->head_correction - (HAS_SHORT_PRODUCTS ? 0 : state->column_half_norms[j]);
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

// Sets a bit for each pair that passes the test of heads, column by column. `n_vecs` and
// `both_ways` must be constants.
//
// A pair's score is its product less the column's half norm, so that H / 2 is the query's half norm
// less the score. Sums of 32 bits start with that term, and short sums get it at the end.
INLINE void meet_heads(int n_vecs, bool both_ways, screen_band *band, int64_t first) {
    band_state *state = band->state;
    const tile_shape shape = {TILE_ROWS, n_vecs};
    int64_t n_words = state->map->depth / 4;
    const float *panel = state->panels + first / PANEL * PANEL * n_words + first % PANEL;
    float errors = state->most_error + state->most_column_error;
    // The padding of an unrotated head is zero, and adds nothing.
    int64_t n_used = min_int(n_words, ceil_div(state->map->d, 4)), n_columns = state->n_columns;
    // Without `volatile`, GCC gathers the masks in a vector, which is slower than storing each.
    volatile lane_bits *out = state->passed;
    ivec limits[TILE_VECS], half_norms[TILE_VECS];
    FOR_UNROLLED(v, n_vecs) {
        half_norms[v] = load_ints(state->half_norms + first + v * LANES);
        limits[v] = limits_of(state->map, vec_load(band->radii + first + v * LANES), errors);
    }
    for (int64_t j = 0; j < n_columns; j += TILE_ROWS) {
        tile sums;
        short_byte_tile(sums, shape, panel, state->heads + j, state->first_scores + j, n_used);
        FOR_TILE(shape, r, v) {
            ivec scores = short_total(sums[r][v]);
            if (HAS_SHORT_PRODUCTS) scores -= state->column_half_norms[j + r];
            unsigned passed = int_lanes_at_most(half_norms[v] - limits[v], scores);
            if (both_ways)
                passed =
                    int_lanes_at_most(half_norms[v] - scores,
                                      int_max(limits[v], splat_int(state->column_limits[j + r])));
            out[(j + r) * n_vecs + v] = (lane_bits)passed;
        }
    }
}

// Lists the positions of the set bits. Empty cache lines are skipped. Most other words have few
// bits, so four are always written, which avoids an unpredictable branch.
INLINE int64_t list_bits(lane_bits *bits, int64_t count, uint16_t *listed) {
    uint16_t *end = listed;
    memset(bits + count, 0, CACHE_LINE);
    for (int64_t line = 0; line < count * BITS_PER_VECTOR; line += 8 * CACHE_LINE) {
        uint64_t words[CACHE_LINE / 8], any = 0;
        memcpy(words, (const char *)bits + line / 8, sizeof words);
        FOR_UNROLLED(w, CACHE_LINE / 8) any |= words[w];
        for (int64_t w = 0; any && w < CACHE_LINE / 8; w++) {
            uint64_t word = words[w];
            uint16_t *next = end + __builtin_popcountll(word);
            do {
                FOR_UNROLLED(i, 4) {
                    end[i] = (uint16_t)(line + 64 * w + __builtin_ctzll(word | 1ull << 63));
                    word &= word - 1;
                }
                end += 4;
            } while (word);
            end = next;
        }
    }
    return end - listed;
}

void bound_pairs(const screen_band *band, selection queries, const screened_rows *table,
                 const int32_t *rows, float *floors, float *ceilings) {
    bound_listed_bodies(band->state->map, &band->state->own, queries, table, rows, floors,
                        ceilings);
}

// Tests the heads of one panel, or of one vector of it, and appends the pairs that pass at index
// `at`. Returns the index after the last.
INLINE int64_t add_near_heads(int n_vecs, screen_band *band, int64_t first, int64_t at) {
    band_state *state = band->state;
    if (state->columns_have_radii) meet_heads(n_vecs, true, band, first);
    else meet_heads(n_vecs, false, band, first);
    int64_t count =
        list_bits(state->passed, round_up(state->n_columns, TILE_ROWS) * n_vecs, state->listed);
    int32_t *restrict queries = state->left_queries + at, *restrict positions =
                                                              state->left_columns + at;
    for (int64_t p = 0; p < count; p++) {
        unsigned vector = state->listed[p] / BITS_PER_VECTOR,
                 lane = state->listed[p] % BITS_PER_VECTOR;
        queries[p] = (int32_t)((unsigned)first + vector % n_vecs * LANES + lane);
        positions[p] = (int32_t)(vector / n_vecs);
    }
    return at + count;
}

// This holds the bounds of a batch of pairs, and the indices of the pairs within their radius.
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

// Keeps the pairs that also pass the test of bodies, with their bounds, and returns their number.
__attribute__((noinline)) static int64_t meet_bodies(screen_band *band, int64_t count) {
    band_state *state = band->state;
    const screened_rows table = *state->table, own = state->own;
    open_pair *end = band->pairs;
    int64_t size = state->map->body_size;
    // With few queries, `load_columns` has not prefetched the bodies.
    bool fetches = band->n_queries < 2 * SCREEN_STRIP;
    for (int64_t p = count; p < count + 2 * LANES && count; p++) {
        state->left_queries[p] = state->left_queries[count - 1];
        state->left_columns[p] = state->left_columns[count - 1];
    }
    for (int64_t first = 0; first < count; first += PAIRS_PER_BATCH) {
        const int32_t *queries = state->left_queries + first,
                      *positions = state->left_columns + first;
        int64_t n_pairs = min_int(PAIRS_PER_BATCH, count - first);
        int32_t rows[PAIRS_PER_BATCH], products[PAIRS_PER_BATCH];
        for (int64_t p = 0; p < n_pairs; p += LANES) {
            FOR_UNROLLED(lane, LANES) rows[p + lane] = state->columns[positions[p + lane]];
            for (int64_t next = p + LANES; fetches && next < p + 2 * LANES; next++)
                if (positions[next] != positions[next - 1])
                    prefetch_bytes(table.bodies + state->columns[positions[next]] * size,
                                   min_int(size, 512));
            store_ints(products + p, multiply_listed(size, &own, queries + p, &table, rows + p));
        }
        bounded_batch batch;
        batch.end = batch.near;
        for (int64_t p = 0; p < n_pairs; p += LANES) {
            vec radii = vec_lookup(band->radii, queries + p);
            if (state->columns_have_radii)
                radii = vec_max(radii, vec_lookup(band->column_radii, positions + p));
            note_bounds(&batch, p, n_pairs - p,
                        bound_listed(state->map, &own, queries + p, &table, rows + p, products + p),
                        radii);
        }
        for (const int32_t *p = batch.near; p < batch.end; p++)
            *end++ = (open_pair){(int16_t)queries[*p], (int16_t)positions[*p], batch.floors[*p],
                                 batch.ceilings[*p]};
    }
    return end - band->pairs;
}

// Compares a few queries with all of the block's bodies, for a screen that has no heads.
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
