// The table's entries, and the checks that they share. Kernels trust their input, so all that
// `coterie.core` checks in Python is checked here in C.
#pragma once

#include "api/api.h"
#include "distances/distances.h"
#include "neighbors/search.h"
#include "runtime/range.h"

#define ENTRY(name) __typeof__(*api_table.name) api_##name
ENTRY(distance_matrix);
ENTRY(nearest_center);
ENTRY(lloyd_step);
ENTRY(kmeans);
ENTRY(responsibilities);
ENTRY(knn);
ENTRY(radius_neighbors);
ENTRY(dbscan);
ENTRY(smo);
ENTRY(best_split);
ENTRY(build_index);
ENTRY(index_knn);
ENTRY(index_radius_neighbors);
ENTRY(free_index);
ENTRY(kmeans_seeds);
ENTRY(kmeans_batch);
ENTRY(linkage);
ENTRY(hdbscan);

// This lets a kernel's status be returned as a public status without conversion.
_Static_assert((int)OK == COTERIE_OK && (int)NO_MEMORY == COTERIE_NO_MEMORY &&
                   (int)INTERRUPTED == COTERIE_INTERRUPTED && (int)OVERFLOWED == COTERIE_OVERFLOW,
               "the public statuses begin with the kernels'");

// TRY, for either kind of status.
#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        coterie_status passed_ = (coterie_status)(call);                                           \
        if (passed_ != COTERIE_OK) return passed_;                                                 \
    } while (0)
#define REQUIRE(condition) PASS_ON((condition) ? COTERIE_OK : COTERIE_BAD_ARGUMENT)
#define REQUIRE_OF_DATA(condition) PASS_ON((condition) ? COTERIE_OK : COTERIE_BAD_DATA)

INLINE bool is_aligned(const void *pointer, int64_t bytes) {
    return ((uintptr_t)pointer & (uintptr_t)(bytes - 1)) == 0;
}
#define IS_OPTIONAL_ARRAY(pointer) is_aligned(pointer, sizeof *(pointer))
#define IS_ARRAY(pointer) ((pointer) && IS_OPTIONAL_ARRAY(pointer))

// Each extensible structure has had only one size so far. One that gains a field must still be
// accepted at each earlier size, with zeros for the missing fields.
#define HAS_KNOWN_SIZE(given) ((given)->size == sizeof *(given))

INLINE bool is_length(int64_t n) { return n >= 1 && n <= INT32_MAX; }

coterie_status open_context(const coterie_context *given, context *ctx);
coterie_status read_dtype(coterie_dtype given, dtype *type);

// Checks the shape, and leaves the values unread.
coterie_status view_matrix(const coterie_matrix *given, matrix *X);
// Also refuses NaN and infinity, and raises `magnitude` to the largest absolute value.
coterie_status read_matrix(const context *ctx, const coterie_matrix *given, matrix *X,
                           double *magnitude);
coterie_status read_doubles(const context *ctx, const double *values, int64_t n_rows,
                            int64_t n_cols, double *magnitude);

// From `rows` to `columns`, or to themselves if that is NULL. The caller checks the magnitude.
coterie_status read_pairs(const context *ctx, arena *memory, const coterie_matrix *rows,
                          const coterie_matrix *columns, coterie_metric metric,
                          neighbor_problem *problem);
bool suits_tree(const neighbor_problem *problem, double n_queries);

enum { MAY_ALL_BE_ZERO = 1, MAY_BE_NEGATIVE = 2 };
// `weights` may be NULL.
coterie_status check_weights(const double *weights, int64_t n, int allowed);
