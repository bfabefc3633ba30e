// The screen rules out most pairs of wide rows, in a few cycles each, but never a pair that is
// within reach. Every search of wide rows uses it, and computes exact distances for the remaining
// pairs.
//
// Rows are centered, and scaled so that a typical norm is about 1. All lengths here are in those
// units, and D is the distance between two rows. Each row is then stored twice, as bytes:
//
//   The head. With y the row's coordinates on the leading principal axes of a sample, and t the
//   length of the remainder, D^2 >= |y - y'|^2 + (t - t')^2. The point (y, t) is turned so that its
//   coordinates vary equally, moved into a convex region, and rounded. Turning and moving bring no
//   pair farther apart, so D >= the distance between the heads, less each one's rounding.
//   Where no axes lead, or the rows are narrow, a head may be unrotated: y is then all the
//   features.
//
//   The body. All the features, as multiples of a step of the row's own. It gives the distance
//   from below and above to about one per cent.
//
// The tile compares the heads, and only the pairs that pass have their bodies compared. rows.c
// states the rounding errors, and band.c and bodies.h the bounds that follow. The bounds hold for
// any sample: a bad one only lets more pairs through.
#pragma once

#include "distances/pairs.h"

// A band has at most SCREEN_QUERIES queries, of which SCREEN_STRIP are screened at a time.
#define SCREEN_QUERIES (2 * BLOCK_ROWS)
#define SCREEN_STRIP 48

typedef struct {
    int64_t d; // Rows are padded with zeros to at least 16 features.
    // A head has this many bytes. `plan_screen` leaves 0 if no screen would save time.
    int64_t depth;
    int64_t body_size;
    double *origin, scale;
    float *axes; // As `even_out_axes` writes them, or NULL for unrotated heads.
    float least_tail, usual_tail;
    float steps_per_unit; // This is the scale at which heads are quantized.
} screen;

// This describes the search that a screen is planned for.
typedef struct {
    const matrix *queries, *columns; // Both are dense.
    double n_pairs;                  // This many pairs will be screened.
    double n_rows;                   // This many rows will be quantized.
    // A query's reach is the distance to its n_nearest-th column or, if n_nearest is 0, the
    // Euclidean distance `radius`.
    double n_nearest, radius;
    double plain_cost; // A pair costs this many cycles per feature without a screen.
    bool of_means;     // The columns will become means of rows, which heads describe much better.
    bool is_forced;    // The best screen is wanted, even if it would not save time.
    bool may_skip_rotation; // Unrotated heads are allowed. They take a byte for each feature.
} screen_job;

// These are the usual values of `plain_cost`.
#define COST_IN_BYTES (1.0 / 32)
#define COST_IN_FLOATS (1.0 / 16)
#define COST_IN_DOUBLES (1.0 / 6)

// Tries the job on a sample, and picks the cheapest depth, or 0 if no screen would save time.
status plan_screen(const context *ctx, arena *memory, const screen_job *job,
                   screen *planned) PER_ISA(plan_screen);

// Plans a screen that has bodies but no heads. It needs no rotation, so it works however the
// variance is spread. Its depth is 0, and so is its scale if it cannot be used for these rows.
status plan_bodies(const context *ctx, arena *memory, const matrix *X,
                   screen *planned) PER_ISA(plan_bodies);

// Tests and benchmarks can force the route "screen_depth": to a depth, to "unrotated", or to 0 for
// no screen. This returns whether they ask for a screen.
INLINE bool is_screen_forced(const context *ctx) {
    const char *depth = forced_route(ctx, "screen_depth");
    return depth && strcmp(depth, "0") != 0;
}

typedef struct {
    float step, error; // An infinite error means that the row has no bounds.
    float row_norm, squared_norm;
} body_sizes;

// These numbers are stored beside a row's bytes.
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

// Quantizes the selected rows of X on the pool. Row i of X becomes row i of the table.
status screen_rows(const context *ctx, const screen *map, const matrix *X, selection rows,
                   const screened_rows *table) PER_ISA(screen_rows);

// Allocates a table, and rounds all of X into it.
status screen_matrix(const context *ctx, arena *memory, const screen *map, const matrix *X,
                     screened_rows *table) PER_ISA(screen_matrix);

// Applies `offset_bytes` to these bodies. One operand of each product has to be offset. A band does
// this for its own queries.
void offset_bodies(const screen *map, const screened_rows *table,
                   selection rows) PER_ISA(offset_bodies);

// Bounds the distance between the i-th of `offset_rows` and the i-th of `rows`, for each i.
void bound_listed_bodies(const screen *map, const screened_rows *offset_table,
                         selection offset_rows, const screened_rows *table, const int32_t *rows,
                         float *floors, float *ceilings) PER_ISA(bound_listed_bodies);

// Writes an order of the table's rows in which near rows come together.
status order_by_cells(const context *ctx, const screen *map, const screened_rows *table, int64_t n,
                      int32_t *order) PER_ISA(order_by_cells);

// Cuts the listed rows into at most 65,536 blocks of BLOCK_ROWS, and writes the `n_ranks` nearest
// blocks of each, by the distance between their means. A block's nearest is usually itself.
status rank_near_blocks(const context *ctx, const screen *map, const screened_rows *table,
                        selection rows, int64_t n_ranks, uint16_t *ranked)
    PER_ISA(rank_near_blocks);

// Converts a Euclidean distance from the data's units to the screen's, rounding up. A negative
// distance stays negative, and no pair passes such a radius.
INLINE float screen_radius(const screen *map, double distance) {
    double scaled = distance * map->scale;
    return distance < 0 ? -1 : (float)(scaled < 1e30 ? scaled : 1e30) * (1 + 0x1p-22f) + 1e-30f;
}

// This is a pair that may be within reach. `query` and `column` index the band and the block.
typedef struct {
    int16_t query, column;
    float floor, ceiling; // These bound the distance.
} open_pair;

// A band holds one thread's queries, and the block of columns that they are compared with. A pair
// is wanted if it lies within the radius of either of its rows.
typedef struct {
    _Alignas(CACHE_LINE) float radii[SCREEN_QUERIES];
    float column_radii[BLOCK_COLUMNS];
    int64_t n_queries;
    open_pair *pairs; // These pairs passed the last `screen_strip`.
    struct band_state *state;
} screen_band;

status allocate_bands(arena *memory, const screen *map, int count, int64_t most_queries,
                      screen_band **bands) PER_ISA(allocate_bands);

// `load_queries` copies quantized queries from a table, and `round_queries` quantizes them from X.
// All radii start out negative.
void load_queries(screen_band *band, const screened_rows *table,
                  selection queries) PER_ISA(load_queries);
void round_queries(screen_band *band, const matrix *X, selection queries) PER_ISA(round_queries);

// Takes at most BLOCK_COLUMNS columns. With `has_radii`, the caller has filled in `column_radii`.
void load_columns(screen_band *band, const screened_rows *table, selection columns,
                  bool has_radii) PER_ISA(load_columns);

// Screens SCREEN_STRIP queries, starting at `first`, against the block, and returns the number of
// `pairs`. Each query's pairs are in column order. The first strip must start at 0, and radii may
// shrink between strips.
int64_t screen_strip(screen_band *band, int64_t first) PER_ISA(screen_strip);

#define MOST_RANKS 64

// For each column of the block, writes an upper bound on the distance to its query of this rank,
// where the nearest has rank 0. `bounds` has BLOCK_COLUMNS elements.
void bound_ranks(const screen_band *band, int64_t rank, float *bounds) PER_ISA(bound_ranks);

// Uses the bodies to bound the distance between the i-th of `queries` and rows[i] of the table.
void bound_pairs(const screen_band *band, selection queries, const screened_rows *table,
                 const int32_t *rows, float *floors, float *ceilings) PER_ISA(bound_pairs);

// Guesses each query's nearest row among the table's first `count`, by comparing heads alone.
void guess_nearest(screen_band *band, const screened_rows *table, int64_t count,
                   int32_t *guesses) PER_ISA(guess_nearest);

// Guesses the `n_ranks` nearest rows, in any order. Each query gets that many keys and guesses.
void guess_several(screen_band *band, const screened_rows *table, int64_t count, int64_t n_ranks,
                   double *keys, int32_t *guesses) PER_ISA(guess_several);
