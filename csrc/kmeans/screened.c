// k-means on wide rows, through the screen. The distance to a row's current center is its first
// radius, and upper bounds for other centers shrink it. The centers that are still within the
// radius at the end are measured.
//
// No bounds are kept between iterations. But a row whose own center did not move is compared only
// with the centers that did.
#include "kmeans/lloyd.h"

// A row with no center takes its first radius from the best guess among this many.
#define GUESSED_AMONG (2 * BLOCK_COLUMNS)
#define MOST_CANDIDATES (SCREEN_STRIP * BLOCK_COLUMNS + 8 * SCREEN_QUERIES)
#define END -1

status open_center_screen(const center_search *search, arena *memory, const screen *map,
                          center_screen *wide) {
    TRY(allocate_bands(memory, map, search->n_workers, SCREEN_QUERIES, &wide->bands));
    return screen_matrix(search->ctx, memory, map, &search->centers, &wide->centers);
}

typedef struct {
    int32_t center, next;
    float floor;
} candidate;

// A band's search. Each row has a list of the centers that may be its nearest, besides its label.
typedef struct {
    const center_search *search;
    screen_band *band;
    selection rows;
    int32_t *labels;
    float label_floors[SCREEN_QUERIES];
    int32_t firsts[SCREEN_QUERIES];
    int64_t n_candidates;
    candidate candidates[MOST_CANDIDATES];
    float *staged, *distances;
    int32_t *listed;
} contest;

static int64_t list_contenders(const contest *c, int64_t i) {
    float radius = c->band->radii[i];
    c->listed[0] = c->labels[i];
    int64_t count = c->label_floors[i] <= radius;
    for (int32_t at = c->firsts[i]; at != END; at = c->candidates[at].next) {
        c->listed[count] = c->candidates[at].center;
        count += c->candidates[at].floor <= radius;
    }
    return count;
}

// Gives each row the nearest of its candidates so far, and empties the lists.
static status settle(contest *c) {
    const matrix *X = c->search->X;
    int32_t doubtful[SCREEN_QUERIES], n_doubtful = 0;
    for (int32_t i = 0; i < c->rows.count; i++) {
        if (c->firsts[i] == END) continue;
        if (list_contenders(c, i) > 1) doubtful[n_doubtful++] = i;
        else c->labels[i] = c->listed[0];
    }
    for (int64_t at = 0, unchecked = 0; at < n_doubtful; at++) {
        int64_t i = doubtful[at], row = selected(c->rows, i), count = list_contenders(c, i);
        if (at + 1 < n_doubtful)
            prefetch_bytes(dense_row(X, selected(c->rows, doubtful[at + 1])),
                           X->n_cols * item_size(X->type));
        stage_rows(X, row_range(row, 1), all_features(X), &c->search->coordinates, c->staged, 0);
        c->labels[i] =
            c->listed[nearest_listed(c->search, row, c->staged, c->listed, count, 0, c->distances)];
        TRY(check_after(c->search->ctx, count * X->n_cols, &unchecked));
    }
    for (int64_t i = 0; i < c->rows.count; i++) {
        if (c->firsts[i] != END) c->label_floors[i] = 0;
        c->firsts[i] = END;
    }
    c->n_candidates = 0;
    return OK;
}

static void note_pairs(contest *c, selection centers, int64_t count) {
    float *radii = c->band->radii;
    for (const open_pair *pair = c->band->pairs; pair < c->band->pairs + count; pair++) {
        int32_t center = (int32_t)selected(centers, pair->column), i = pair->query;
        if (center == c->labels[i]) continue;
        radii[i] = pair->ceiling < radii[i] ? pair->ceiling : radii[i];
        c->candidates[c->n_candidates] = (candidate){center, c->firsts[i], pair->floor};
        c->firsts[i] = (int32_t)c->n_candidates++;
    }
}

status search_by_screen(const center_search *search, const center_screen *wide, int worker,
                        selection rows, selection searched, int32_t *labels) {
    SCOPED_ARENA(memory);
    screen_band *band = &wide->bands[worker];
    int64_t k = search->centers.n_rows;
    contest *c;
    ALLOCATE(&memory, c, 1);
    ALLOCATE_ZEROS(&memory, c->staged, search->stride);
    ALLOCATE(&memory, c->distances, min_int(k, MOST_CANDIDATES) + 2);
    ALLOCATE(&memory, c->listed, min_int(k, MOST_CANDIDATES) + 2);
    c->search = search;
    c->band = band;
    c->rows = rows;
    c->labels = labels;
    c->n_candidates = 0;
    if (labels[0] == NO_CLUSTER)
        guess_nearest(band, &wide->centers, min_int(k, GUESSED_AMONG), labels);
    bound_pairs(band, row_range(0, rows.count), &wide->centers, labels, c->label_floors,
                band->radii);
    for (int64_t i = 0; i < rows.count; i++) c->firsts[i] = END;
    for (int64_t first = 0; first < searched.count; first += BLOCK_COLUMNS) {
        selection centers = slice(searched, first, BLOCK_COLUMNS);
        if (first) TRY(checkpoint(search->ctx));
        load_columns(band, &wide->centers, centers, false);
        for (int64_t strip = 0; strip < rows.count; strip += SCREEN_STRIP) {
            int64_t count = screen_strip(band, strip);
            if (c->n_candidates + count > MOST_CANDIDATES) TRY(settle(c));
            note_pairs(c, centers, count);
        }
    }
    return settle(c);
}

// The rest of this file is the `bounds_method` for Lloyd's algorithm.
typedef struct {
    center_screen wide;
    screened_rows rows; // A single assignment leaves this empty, and quantizes the rows as it goes.
    bool *is_displaced; // This marks the rows that were moved to another cluster outside `assign`.
    int32_t *moved;
    int64_t n_moved;
} screened_bounds;

static status init(lloyd_state *km, arena *memory) {
    screened_bounds *bounds;
    ALLOCATE_ZEROS(memory, bounds, 1);
    ALLOCATE(memory, bounds->moved, km->k);
    km->bounds = bounds;
    TRY(open_center_screen(&km->search, memory, &km->plan.map, &bounds->wide));
    if (km->is_one_step) return OK;
    ALLOCATE_ZEROS(memory, bounds->is_displaced, km->n);
    return screen_matrix(km->ctx, memory, &km->plan.map, &km->problem->X, &bounds->rows);
}

static status loosen(lloyd_state *km) {
    screened_bounds *bounds = km->bounds;
    bounds->n_moved = 0;
    for (int32_t c = 0; c < km->k; c++)
        if (km->drift[c] > 0) bounds->moved[bounds->n_moved++] = c;
    return screen_rows(km->ctx, &km->plan.map, &km->search.centers,
                       row_list(bounds->moved, bounds->n_moved), &bounds->wide.centers);
}

// `labels` starts at `first_row`, the task's first row.
static status search_listed_rows(lloyd_state *km, int worker, selection rows, selection searched,
                                 int64_t first_row, int32_t *labels) {
    const screened_bounds *bounds = km->bounds;
    screen_band *band = &bounds->wide.bands[worker];
    for (int64_t first = 0; first < rows.count && searched.count; first += SCREEN_QUERIES) {
        selection part = slice(rows, first, SCREEN_QUERIES);
        int32_t own[SCREEN_QUERIES];
        for (int64_t i = 0; i < part.count; i++) own[i] = labels[selected(part, i) - first_row];
        if (km->is_one_step) round_queries(band, &km->problem->X, part);
        else load_queries(band, &bounds->rows, part);
        TRY(search_by_screen(&km->search, &bounds->wide, worker, part, searched, own));
        for (int64_t i = 0; i < part.count; i++) labels[selected(part, i) - first_row] = own[i];
    }
    return OK;
}

static status assign(lloyd_state *km, selection rows, int worker, move **moves) {
    const screened_bounds *bounds = km->bounds;
    int32_t labels[MOST_ROWS_PER_TASK], unsure[MOST_ROWS_PER_TASK], still[MOST_ROWS_PER_TASK];
    int64_t n_unsure = 0, n_still = 0;
    memcpy(labels, km->labels + rows.first, rows.count * sizeof *labels);
    // Rows whose center did not move are searched separately only if they can skip enough centers.
    bool sets_apart = km->n_assignments > 0 && 8 * bounds->n_moved < 7 * km->k;
    for (int32_t row = (int32_t)rows.first; row < rows.first + rows.count; row++) {
        if (sets_apart && km->drift[km->labels[row]] == 0 && !bounds->is_displaced[row])
            still[n_still++] = row;
        else unsure[n_unsure++] = row;
        if (bounds->is_displaced) bounds->is_displaced[row] = false;
    }
    TRY(search_listed_rows(km, worker, n_still ? row_list(unsure, n_unsure) : rows,
                           row_range(0, km->k), rows.first, labels));
    TRY(search_listed_rows(km, worker, row_list(still, n_still),
                           row_list(bounds->moved, bounds->n_moved), rows.first, labels));
    for (int64_t i = 0; i < rows.count; i++) relabel(km->labels, moves, rows.first + i, labels[i]);
    return OK;
}

static void forget(lloyd_state *km, int64_t row) {
    ((screened_bounds *)km->bounds)->is_displaced[row] = true;
}

const bounds_method screen_bounds = {init, loosen, assign, forget};
