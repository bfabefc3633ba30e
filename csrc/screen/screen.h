// The screen: it rules out most pairs of wide rows, for a few cycles each, and never a pair within
// reach. Every wide search goes through it, and measures what is left.
//
// Rows are centered, and scaled so that a usual one is about 1 long. All lengths here are in those
// units. A row is then kept twice, as bytes:
//
//   The head. With y the row's coordinates on the leading principal axes of a sample, and t the
//   length of the remainder, D^2 >= |y - y'|^2 + (t - t')^2. The point (y, t) is turned so that its
//   coordinates vary equally, moved into a convex region, and rounded. Turning and moving bring no
//   pair farther apart, so D >= the distance between the heads, less each one's rounding.
//
//   The body. All the features, as multiples of a step of the row's own. It gives the distance
//   from below and above to about one per cent.
//
// Heads meet on the tile, and only the pairs that they leave go on to the bodies. rows.c states the
// rounding errors, and band.c and bodies.h the bounds that follow. Nothing in them depends on the
// sample: a bad one only lets more pairs through.
#pragma once

#include "distances/pairs.h"

// The most queries in a band, and those of them that are screened at a time.
#define SCREEN_QUERIES (2 * BLOCK_ROWS)
#define SCREEN_STRIP 48

typedef struct {
    int64_t d;     // Features, padded with zeros to at least 16.
    int64_t depth; // Bytes in a head. If `plan_screen` leaves 0, no screen pays.
    int64_t body_size;
    double *origin, scale;
    float *axes; // As `even_out_axes` writes them.
    float least_tail, usual_tail;
    float steps_per_unit; // Of the heads.
} screen;

// The search that a screen is for.
typedef struct {
    const matrix *queries, *columns; // Dense.
    double n_pairs;                  // All that will be screened,
    double n_rows;                   // and all rows that will be rounded for that.
    // A query's reach is that of its n_nearest-th column or, if that is 0, this Euclidean distance.
    double n_nearest, radius;
    double plain_cost; // Of a pair with no screen, in cycles for each feature.
    bool of_means;     // The columns will become means of rows, which heads describe much better.
    // Only near rows will meet. They need deep heads, whatever a trial on all pairs says.
    bool among_near_rows;
} screen_job;

// Costs for `plain_cost`.
#define COST_IN_BYTES (1.0 / 32)
#define COST_IN_FLOATS (1.0 / 16)
#define COST_IN_DOUBLES (1.0 / 6)

// Tries the job on a sample, and picks the depth at which it is cheapest: 0 if no screen pays.
status plan_screen(const context *ctx, arena *memory, const screen_job *job,
                   screen *planned) PER_ISA(plan_screen);

// Plans a screen of bodies alone, which takes no rotation and serves any spectrum. Its depth is 0,
// and so is its scale if it cannot be used for these rows.
status plan_bodies(const context *ctx, arena *memory, const matrix *X,
                   screen *planned) PER_ISA(plan_bodies);

// For tests: a positive depth is used wherever a screen is possible at all, a negative one turns
// the screen off, and 0 leaves the choice to `plan_screen`.
extern _Atomic int forced_screen_depth;
// For tests: the depth of the last screen that was chosen.
extern _Atomic int last_screen_depth;

typedef struct {
    float step, error; // An infinite error means that the row has no bounds.
    float row_norm, squared_norm;
} body_sizes;

// What goes with a row's bytes.
typedef struct {
    int32_t head_correction, half_head_norm;
    float head_error; // In steps.
    int32_t body_correction;
    body_sizes body;
} rounded_row;

typedef struct {
    int8_t *heads, *bodies;
    rounded_row *rows;
} screened_rows;

status allocate_screened(arena *memory, const screen *map, int64_t count,
                         screened_rows *table) PER_ISA(allocate_screened);

// Rounds the selected rows of X, on the pool, each into the place of its own number.
status screen_rows(const context *ctx, const screen *map, const matrix *X, selection rows,
                   const screened_rows *table) PER_ISA(screen_rows);

// Allocates a table, and rounds all of X into it.
status screen_matrix(const context *ctx, arena *memory, const screen *map, const matrix *X,
                     screened_rows *table) PER_ISA(screen_matrix);

// Of two bodies that are multiplied, one has to be offset. A band does that for its queries.
void offset_bodies(const screen *map, const screened_rows *table,
                   selection rows) PER_ISA(offset_bodies);

// Bounds the distance of each of the `offset_rows` from the one of `rows` at the same place.
void bound_listed_bodies(const screen *map, const screened_rows *offset_table,
                         selection offset_rows, const screened_rows *table, const int32_t *rows,
                         float *floors, float *ceilings) PER_ISA(bound_listed_bodies);

// About as many as a block holds.
#define USUAL_CELL_ROWS 200

// A few steps of k-means on the heads of a table's n rows. Only the heads of `centers` are set.
status find_cells(const context *ctx, arena *memory, const screen *map, const screened_rows *table,
                  int64_t n, int64_t n_cells, screened_rows *centers) PER_ISA(find_cells);

// Writes each row's `n_ranks` nearest cells, nearest first. There are at most 65,536 cells.
status rank_cells(const context *ctx, const screen *map, const screened_rows *table, int64_t n,
                  const screened_rows *centers, int64_t n_cells, int64_t n_ranks,
                  uint16_t *ranked) PER_ISA(rank_cells);

// The rows of a table in an order that puts near ones together.
status order_by_cells(const context *ctx, const screen *map, const screened_rows *table, int64_t n,
                      int32_t *order) PER_ISA(order_by_cells);

// Cuts the listed rows into at most 65,536 blocks of BLOCK_ROWS, and writes each one's `n_ranks`
// nearest, by their means. A block is usually the first of its own.
status rank_near_blocks(const context *ctx, const screen *map, const screened_rows *table,
                        selection rows, int64_t n_ranks, uint16_t *ranked)
    PER_ISA(rank_near_blocks);

// A Euclidean distance in the data's units as a radius: at least that, in the screen's. A negative
// one stays negative, and then lets nothing through.
INLINE float screen_radius(const screen *map, double distance) {
    double scaled = distance * map->scale;
    return distance < 0 ? -1 : (float)(scaled < 1e30 ? scaled : 1e30) * (1 + 0x1p-22f) + 1e-30f;
}

// A pair that may be within reach, by the places of its rows in the band and in the block.
typedef struct {
    int16_t query, column;
    float floor, ceiling; // Of the distance.
} open_pair;

// One thread's queries, and the block of columns that they meet. A pair is wanted if it lies within
// the radius of either of its rows.
typedef struct {
    _Alignas(CACHE_LINE) float radii[SCREEN_QUERIES];
    float column_radii[BLOCK_COLUMNS];
    int64_t n_queries;
    open_pair *pairs; // What `screen_strip` left.
    struct band_state *state;
} screen_band;

status allocate_bands(arena *memory, const screen *map, int count, int64_t most_queries,
                      screen_band **bands) PER_ISA(allocate_bands);

// Takes the queries from a table, or rounds them on the way. All radii start out negative.
void load_queries(screen_band *band, const screened_rows *table,
                  selection queries) PER_ISA(load_queries);
void round_queries(screen_band *band, const matrix *X, selection queries) PER_ISA(round_queries);

// Takes at most BLOCK_COLUMNS columns. With `has_radii`, the caller has filled in `column_radii`.
void load_columns(screen_band *band, const screened_rows *table, selection columns,
                  bool has_radii) PER_ISA(load_columns);

// Screens the SCREEN_STRIP queries from `first` on against the block. The first strip starts at 0,
// and radii may shrink between strips.
// Returns the number of `pairs`. Each query's are in the order of the columns.
int64_t screen_strip(screen_band *band, int64_t first) PER_ISA(screen_strip);

#define MOST_RANKS 64

// For each column of the block: at least the distance to the query of this rank, where the nearest
// has rank 0. `bounds` has BLOCK_COLUMNS places.
void bound_ranks(const screen_band *band, int64_t rank, float *bounds) PER_ISA(bound_ranks);

// The bounds that the bodies give for queries of the band, each with one of the table's `rows`.
void bound_pairs(const screen_band *band, selection queries, const screened_rows *table,
                 const int32_t *rows, float *floors, float *ceilings) PER_ISA(bound_pairs);

// For each query, the row among the table's first `count` whose head is nearest: a good guess.
void guess_nearest(screen_band *band, const screened_rows *table, int64_t count,
                   int32_t *guesses) PER_ISA(guess_nearest);

// The same for the `n_ranks` nearest, in any order. Each query has that many keys and rows.
void guess_several(screen_band *band, const screened_rows *table, int64_t count, int64_t n_ranks,
                   double *keys, int32_t *guesses) PER_ISA(guess_several);
