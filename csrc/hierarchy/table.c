// Linkage on a condensed table, by the updates of Lance and Williams (1967).
//
// Walking down a column of such a table misses the cache at every step. So, for the methods in
// which a merge brings no cluster nearer to a third, all reciprocal nearest pairs merge at once,
// and one sweep along the rows updates the table, closes its gaps and finds the next nearest
// neighbors. When a sweep yields too few pairs, the greedy method takes over. Ties: the lowest
// slot.
#include "hierarchy/merges.h"
#include "simd/compress.h"

// A sweep costs about as much as merging one slot in this many greedily.
#define SLOTS_PER_PAIR 48
// Rows of a task read the same cache lines of the rows that are merged away.
#define ROWS_PER_TASK 32
#define PAIRS_AHEAD 24
// This many rows are filled at a time, so that they are still cached when their nearest neighbors
// are sought. Wide rows take a whole block, since packing the columns costs more than the misses.
#define ROWS_PER_FILL 48
#define WIDE_ROWS 64
#define SLOTS_PER_GREEDY_TASK 2048
#define UNPAIRED -1

typedef struct {
    int32_t low, high; // The merged cluster takes the higher slot.
    double distance, low_size, high_size;
} pair;

typedef struct {
    _Alignas(CACHE_LINE) double *distances, *slots; // Each slot's nearest among the lower ones.
} column_minima;

typedef struct {
    cost_model model;
    linkage_method method;
    int64_t m;              // Slots.
    double **starts;        // starts[i][j - i - 1] is the distance between slots i < j.
    double *sizes, *floors; // A cluster's size, and the height at which it formed.
    int32_t *rows;

    double *nearest_distances;
    int32_t *nearest; // First among the higher slots, and then among all.
    column_minima *minima;
    int n_workers;
    int64_t band_rows;

    pair *pairs; // By rising `high`.
    int64_t n_pairs;
    int32_t *pair_of;   // For each slot: its pair if it is a `high`, and else UNPAIRED.
    int32_t *new_slots; // For each slot: its number after the sweep, or -1 if it is a `low`.
    uint8_t *kept;      // The bits of the slots that stay.
    pair last;          // The greedy method's latest merge.

    context *ctx;
    const pairs *source;
    const double *condensed;
    block_scratch *scratch;
} table;

// Ward, centroid and median work on squared distances.
INLINE bool is_squared(linkage_method method) { return method >= WARD; }

// The distance from a cluster of `size` to the merged pair, from those to its two parts.
INLINE double merged_distance(linkage_method method, pair p, double to_low, double to_high,
                              double size) {
    double total = p.low_size + p.high_size, weighted = p.low_size * to_low + p.high_size * to_high;
    switch (method) {
    case SINGLE: return smaller(to_low, to_high);
    case COMPLETE: return larger(to_low, to_high);
    case AVERAGE: return weighted / total;
    case WEIGHTED: return (to_low + to_high) / 2;
    case WARD: return (weighted + size * (to_low + to_high - p.distance)) / (total + size);
    case MEDIAN: return (to_low + to_high) / 2 - p.distance / 4;
    default: return (weighted - p.low_size * p.high_size / total * p.distance) / total;
    }
}

INLINE double *cell(const table *t, int64_t a, int64_t b) {
    return a < b ? &t->starts[a][b - a - 1] : &t->starts[b][a - b - 1];
}

// Updates the nearest neighbors with the `count` distances from `slot` to the slots after it.
static void note_row(table *t, int worker, int64_t slot, const double *distances, int64_t count) {
    double *lowest = t->minima[worker].distances + slot + 1,
           *owners = t->minima[worker].slots + slot + 1;
    vec least = splat(INFINITY), positions = {0}, here = real_lane_numbers(),
        own = splat((double)slot);
    for (int64_t j = 0; j < count; j += LANES, here += LANES) {
        vec x = j + LANES <= count
                    ? vec_load(distances + j)
                    : vec_where(lanes_less(here, splat((double)count)),
                                vec_load_first(distances + j, count - j), splat(INFINITY));
        mask lower = lanes_less(x, least);
        least = vec_where(lower, x, least);
        positions = vec_where(lower, here, positions);
        vec seen = vec_load(lowest + j);
        if (!mask_bits(lanes_at_most(x, seen))) continue;
        mask better =
            lanes_less(x, seen) | (lanes_equal(x, seen) & lanes_less(own, vec_load(owners + j)));
        vec_store(lowest + j, vec_where(better, x, seen));
        vec_store(owners + j, vec_where(better, own, vec_load(owners + j)));
    }
    double distance = t->nearest_distances[slot] = min_of_lanes(least);
    t->nearest[slot] =
        (int32_t)(slot + 1 +
                  (int64_t)min_of_lanes(
                      vec_where(lanes_equal(least, splat(distance)), positions, splat(INFINITY))));
}

// Whether the updates would overflow on any of these distances, or they are NaN.
static bool has_bad_distance(const table *t, const double *distances, int64_t count) {
    int64_t n_bad = 0;
    double largest = is_squared(t->method) ? 1e145 : 1e290;
    for (int64_t j = 0; j < count; j++) n_bad += !(fabs(distances[j]) <= largest);
    return n_bad > 0;
}

static status fill_band(void *argument, int64_t band, int worker) {
    table *t = argument;
    selection rows = block_of(t->m, t->band_rows, band);
    for (int64_t first = rows.first; !t->condensed && first < t->m; first += BLOCK_COLUMNS) {
        block_scratch *block = &t->scratch[worker];
        selection columns = slice(row_range(0, t->m), first, BLOCK_COLUMNS);
        TRY(checkpoint(t->ctx));
        TRY(distance_block(t->source, rows, columns, block));
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t row = rows.first + i, skipped = max_int(0, row + 1 - first);
            const double *distances = block->doubles + i * block->stride + skipped;
            if (skipped >= columns.count) continue;
            if (has_bad_distance(t, distances, columns.count - skipped)) return OVERFLOWED;
            memcpy(cell(t, row, first + skipped), distances,
                   (columns.count - skipped) * sizeof(double));
        }
    }
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        double *distances = t->starts[row];
        const double *given = t->condensed ? t->condensed + (distances - t->starts[0]) : distances;
        int64_t count = t->m - row - 1;
        if (t->condensed && has_bad_distance(t, given, count)) return OVERFLOWED;
        if (is_squared(t->method))
            for (int64_t j = 0; j < count; j++) distances[j] = given[j] * given[j];
        else if (t->condensed) memcpy(distances, given, count * sizeof *given);
        note_row(t, worker, row, distances, count);
    }
    report_progress(t->ctx, 0.3 * (double)rows.first / (double)t->m);
    return OK;
}

static void reset_minima(table *t) {
    for (int worker = 0; worker < t->n_workers; worker++)
        for (int64_t slot = 0; slot < t->m + LANES; slot++) {
            t->minima[worker].distances[slot] = INFINITY;
            t->minima[worker].slots[slot] = 0;
        }
}

static void find_pairs(table *t) {
    for (int worker = 0; worker < t->n_workers; worker++)
        for (int64_t slot = 1; slot < t->m; slot++) {
            double distance = t->minima[worker].distances[slot];
            int32_t other = (int32_t)t->minima[worker].slots[slot];
            if (distance < t->nearest_distances[slot] ||
                (distance == t->nearest_distances[slot] && other < t->nearest[slot])) {
                t->nearest_distances[slot] = distance;
                t->nearest[slot] = other;
            }
        }
    t->n_pairs = 0;
    for (int32_t high = 0; high < t->m; high++) {
        int32_t low = t->nearest[high];
        t->pair_of[high] = UNPAIRED;
        t->new_slots[high] = 0;
        if (low >= high || t->nearest[low] != high) continue;
        t->pair_of[high] = (int32_t)t->n_pairs;
        t->new_slots[low] = -1;
        t->pairs[t->n_pairs++] =
            (pair){low, high, t->nearest_distances[high], t->sizes[low], t->sizes[high]};
    }
    memset(t->kept, 0, t->m / 8 + 3);
    for (int32_t slot = 0, next = 0; slot < t->m; slot++)
        if (t->new_slots[slot] == 0) {
            t->new_slots[slot] = next++;
            t->kept[slot / 8] |= 1 << slot % 8;
        }
}

// Rows can be updated in any order: a surviving row writes only itself, and reads only rows that
// are being removed.
INLINE void update_row(linkage_method method, const table *t, int64_t slot, int64_t first_pair) {
    double *row = t->starts[slot] - slot - 1, size = t->sizes[slot];
    pair own = {UNPAIRED};
    if (t->pair_of[slot] != UNPAIRED) {
        own = t->pairs[t->pair_of[slot]];
        size += own.low_size;
        const double *absorbed = t->starts[own.low] - own.low - 1;
        for (int64_t j = slot + 1; j < t->m; j++)
            row[j] = merged_distance(method, own, absorbed[j], row[j], t->sizes[j]);
    }
    for (const pair *p = t->pairs + first_pair; p < t->pairs + t->n_pairs; p++) {
        const double *from = p->low > slot ? row + p->low : t->starts[p->low] + (slot - p->low - 1);
        double to_low = *from;
        // Both reads go down a column, where the hardware cannot predict the next address.
        if (p + PAIRS_AHEAD < t->pairs + t->n_pairs && p[PAIRS_AHEAD].low < slot) {
            __builtin_prefetch(t->starts[p[PAIRS_AHEAD].low] + (slot - p[PAIRS_AHEAD].low - 1));
            if (own.low != UNPAIRED) __builtin_prefetch(cell(t, own.low, p[PAIRS_AHEAD].low));
        }
        if (own.low != UNPAIRED && p->low < slot)
            to_low = merged_distance(method, own, *cell(t, own.low, p->low), to_low, p->low_size);
        row[p->high] = merged_distance(method, *p, to_low, row[p->high], size);
    }
}

// Returns the row's new length.
static int64_t close_gaps(const table *t, int64_t slot) {
    double *row = t->starts[slot];
    int64_t count = t->m - slot - 1, n_kept = 0, j = 0;
    for (; j + LANES <= count; j += LANES) {
        uint16_t word;
        memcpy(&word, t->kept + (slot + 1 + j) / 8, sizeof word);
        unsigned bits = word >> (slot + 1 + j) % 8 & first_lanes(LANES);
        store_chosen(row + n_kept, vec_load(row + j), bits);
        n_kept += __builtin_popcount(bits);
    }
    for (; j < count; j++)
        if (t->new_slots[slot + 1 + j] >= 0) row[n_kept++] = row[j];
    return n_kept;
}

static status sweep_rows(void *argument, int64_t task, int worker) {
    table *t = argument;
    selection slots = block_of(t->m, ROWS_PER_TASK, task);
    int64_t first_pair = 0;
    for (int64_t slot = slots.first; slot < slots.first + slots.count; slot++) {
        if (t->new_slots[slot] < 0) continue;
        while (first_pair < t->n_pairs && t->pairs[first_pair].high <= slot) first_pair++;
        if (t->method == AVERAGE) update_row(AVERAGE, t, slot, first_pair);
        else if (t->method == COMPLETE) update_row(COMPLETE, t, slot, first_pair);
        else update_row(t->method, t, slot, first_pair);
        note_row(t, worker, t->new_slots[slot], t->starts[slot], close_gaps(t, slot));
    }
    return OK;
}

// Rounding must not put a merge below those of its parts, since merges are sorted by height.
static double form_cluster(table *t, pair p) {
    double height = is_squared(t->method) ? sqrt(larger(p.distance, 0)) : p.distance;
    if (t->method <= WARD) height = larger(height, larger(t->floors[p.low], t->floors[p.high]));
    t->sizes[p.high] = p.low_size + p.high_size;
    return t->floors[p.high] = height;
}

static status merge_in_sweeps(table *t, merge_list *merges) {
    for (find_pairs(t); t->m > 1 && t->n_pairs * SLOTS_PER_PAIR >= t->m; find_pairs(t)) {
        reset_minima(t);
        TRY(parallel_for(t->ctx, ceil_div(t->m, ROWS_PER_TASK), sweep_rows, t));
        for (const pair *p = t->pairs; p < t->pairs + t->n_pairs; p++)
            record_merge(merges, t->rows[p->low], t->rows[p->high], form_cluster(t, *p));
        for (int64_t slot = 0; slot < t->m; slot++) {
            int32_t to = t->new_slots[slot];
            if (to >= 0) {
                t->starts[to] = t->starts[slot];
                t->sizes[to] = t->sizes[slot];
                t->floors[to] = t->floors[slot];
                t->rows[to] = t->rows[slot];
            }
        }
        t->m -= t->n_pairs;
        report_progress(t->ctx, 0.3 + 0.7 * (double)merges->count / (double)merges->n);
    }
    return OK;
}

static status table_costs(cost_model *model, int64_t slot, selection others, bool is_new,
                          const double *closed, double *out) {
    const table *t = (table *)model;
    if (!is_new) {
        memcpy(out + others.first, cell(t, slot, others.first), others.count * sizeof *out);
        return OK;
    }
    const int64_t ahead = 16;
    for (int64_t j = others.first; j < others.first + others.count; j++) {
        if (j + ahead < slot && !closed[j + ahead]) {
            __builtin_prefetch(cell(t, j + ahead, slot));
            __builtin_prefetch(cell(t, j + ahead, t->last.low));
        }
        if (closed[j] || j == slot) continue;
        double *distance = cell(t, j, slot);
        out[j] = *distance =
            merged_distance(t->method, t->last, *cell(t, j, t->last.low), *distance, t->sizes[j]);
    }
    return OK;
}

static status merge_slots(cost_model *model, int64_t a, int64_t b, double cost, double *height) {
    table *t = (table *)model;
    t->last = (pair){(int32_t)a, (int32_t)b, cost, t->sizes[a], t->sizes[b]};
    *height = form_cluster(t, t->last);
    return OK;
}

static status allocate(table *t, arena *memory, double *distances) {
    int64_t n = t->m;
    t->n_workers = workers_for(t->ctx, ceil_div(n, ROWS_PER_TASK));
    ALLOCATE(memory, t->starts, n);
    ALLOCATE(memory, t->sizes, n);
    ALLOCATE(memory, t->floors, n);
    ALLOCATE(memory, t->rows, n);
    ALLOCATE(memory, t->nearest_distances, n);
    ALLOCATE(memory, t->nearest, n);
    ALLOCATE(memory, t->pairs, n / 2);
    ALLOCATE(memory, t->pair_of, n);
    ALLOCATE(memory, t->new_slots, n);
    ALLOCATE(memory, t->kept, n / 8 + 3);
    ALLOCATE(memory, t->minima, t->n_workers);
    for (int worker = 0; worker < t->n_workers; worker++) {
        ALLOCATE(memory, t->minima[worker].distances, n + LANES);
        ALLOCATE(memory, t->minima[worker].slots, n + LANES);
    }
    for (int32_t row = 0; row < n; distances += n - ++row) {
        t->starts[row] = distances;
        t->sizes[row] = 1;
        t->floors[row] = -INFINITY;
        t->rows[row] = row;
    }
    reset_minima(t);
    return t->condensed
               ? OK
               : allocate_block_scratch(t->ctx, memory, t->source, t->n_workers, &t->scratch);
}

status table_linkage(context *ctx, linkage_method method, int64_t n, const pairs *source,
                     const double *condensed, double *distances, double *Z) {
    SCOPED_ARENA(memory);
    table t = {.method = method, .m = n, .ctx = ctx, .source = source, .condensed = condensed};
    merge_list merges;
    TRY(merges_init(&merges, &memory, n));
    TRY(allocate(&t, &memory, distances));
    bool is_wide = !condensed && source->kind < PRECOMPUTED && source->rows.n_cols >= WIDE_ROWS;
    t.band_rows = is_wide && n >= 8 * BLOCK_ROWS * ctx->n_threads ? BLOCK_ROWS : ROWS_PER_FILL;
    TRY(parallel_for(ctx, ceil_div(n, t.band_rows), fill_band, &t));
    if (method <= WARD) TRY(merge_in_sweeps(&t, &merges));
    t.model = (cost_model){t.m, SLOTS_PER_GREEDY_TASK, t.rows, table_costs, merge_slots};
    TRY(merge_greedily(ctx, &t.model, &merges));
    return write_linkage(ctx, &merges, method <= WARD, Z);
}
