// coterie's kernels for compiled code: one table of function pointers, and nothing to link with.
//
//     #include <Python.h>
//     #include <coterie.h>                          // in the folder coterie.get_include()
//     const coterie_api *api = coterie_import();    // once, with the GIL
//
// No entry, field or constant ever changes or moves, so code built with this header runs with every
// later release. The table may gain entries, and an option structure that starts with `size` may
// gain fields for which 0 keeps the old meaning. So start those from zeros, and give their size:
//
//     coterie_context context = {.size = sizeof context, .n_threads = 1};
//
// Every entry
// - may be called without the GIL, from any thread, and from many at once;
// - checks its arguments and returns a status, and never prints, aborts or leaks;
// - writes only to its outputs, which the caller owns and which must overlap nothing else. After a
//   failure their contents are unspecified;
// - keeps no pointer once it has returned, except that an index reads its rows until it is freed.
//
// Arrays are C-ordered and aligned for their type. Labels and classes are int32_t; row numbers and
// offsets are int64_t. Below, X has n rows and d columns. `weights` is NULL for all ones, or n
// numbers from 0 to 1e140 that are not all 0. Decisions are those of float64 direct differences,
// ties go to the lower index, and no result depends on the threads.
#ifndef COTERIE_H
#define COTERIE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COTERIE_API_VERSION 2
#define COTERIE_CAPSULE_NAME "coterie.c_api.capsule"

// Later releases may add failures, so compare with COTERIE_OK.
typedef int32_t coterie_status;
enum {
    COTERIE_OK = 0,
    COTERIE_NO_MEMORY = 1,
    COTERIE_INTERRUPTED = 2,  // `poll` asked to stop.
    COTERIE_OVERFLOW = 3,     // A result does not fit its floating-point type.
    COTERIE_BAD_ARGUMENT = 4, // A pointer, size, constant or parameter.
    COTERIE_BAD_DATA = 5,     // A value in an array: NaN, infinite or out of range.
    COTERIE_NO_ROOM = 6,      // See radius_neighbors.
    COTERIE_INSEPARABLE = 7   // See smo.
};

typedef int32_t coterie_dtype;
// From version 2, rows may be IEEE half floats, except for `smo` and `best_split`. They answer as
// float64 rows do, and all but `kmeans_batch` read them in place. No output has that type.
enum { COTERIE_FLOAT32 = 1, COTERIE_FLOAT64 = 2, COTERIE_FLOAT16 = 3 };

typedef int32_t coterie_metric;
enum {
    COTERIE_EUCLIDEAN = 1,
    COTERIE_SQEUCLIDEAN = 2,
    COTERIE_MANHATTAN = 3,
    COTERIE_CHEBYSHEV = 4,
    COTERIE_COSINE = 5
};

typedef int32_t coterie_covariance;
enum { COTERIE_FULL = 1, COTERIE_TIED = 2, COTERIE_DIAG = 3, COTERIE_SPHERICAL = 4 };

typedef int32_t coterie_kernel;
enum {
    COTERIE_LINEAR = 1,     // x . y
    COTERIE_POLYNOMIAL = 2, // (gamma x . y + coef0)^degree
    COTERIE_RBF = 3,        // exp(-gamma |x - y|^2)
    COTERIE_SIGMOID = 4,    // tanh(gamma x . y + coef0)
    COTERIE_LAPLACIAN = 5,  // exp(-gamma |x - y|_1)
    COTERIE_PRECOMPUTED = 6 // X is the symmetric n x n table of kernel values.
};

typedef int32_t coterie_criterion;
enum {
    COTERIE_GINI = 1,
    COTERIE_ENTROPY = 2,
    COTERIE_SQUARED_ERROR = 3,
    COTERIE_ABSOLUTE_ERROR = 4,
    COTERIE_POISSON = 5
};

typedef int32_t coterie_linkage;
enum {
    COTERIE_SINGLE = 1,
    COTERIE_COMPLETE = 2,
    COTERIE_AVERAGE = 3,
    COTERIE_WEIGHTED = 4,
    COTERIE_WARD = 5
};

// Rows that have been prepared for neighbor queries.
typedef struct coterie_index coterie_index;

// Dense rows; each length is from 1 to 2^31 - 1. Where distances are taken, the largest absolute
// value in a call must be 0, or from 1e-140 to 1e140.
typedef struct coterie_matrix {
    const void *values;
    int64_t n_rows, n_cols;
    coterie_dtype dtype;
} coterie_matrix;

// How a call runs. NULL means the default threads, and no polling.
typedef struct coterie_context {
    uint32_t size; // sizeof(coterie_context)
    // 0 is the limit set through threadpoolctl, or else coterie's default when the table was first
    // imported. 1 keeps the call on the calling thread.
    int32_t n_threads;
    // Unless NULL, called on the calling thread about every 50 ms with the fraction of the work
    // that is done. Nonzero stops the call. It must return: no exception or longjmp may leave it.
    int32_t (*poll)(void *user, double progress);
    void *user;
} coterie_context;

// A Gaussian mixture of k components, in the shapes of GaussianMixture's attributes.
typedef struct coterie_mixture {
    int64_t n_components;
    const double *weights; // k, used as they are: log-densities need them to add up to 1.
    const double *means;   // k x d
    // k x d x d or d x d, upper triangular; or k x d or k. Diagonals are positive.
    const double *precisions_cholesky;
    coterie_covariance covariance_type;
} coterie_mixture;

// Of degree, gamma and coef0, only those in the kernel's formula are read.
typedef struct coterie_smo_options {
    uint32_t size;     // sizeof(coterie_smo_options)
    int32_t shrinking; // Nonzero sets settled rows aside, which is usually quicker.
    coterie_kernel kernel;
    int32_t degree;      // At least 1.
    double gamma;        // Positive and finite.
    double coef0;        // Finite.
    double C;            // Positive; infinity asks for a hard margin.
    double tol;          // Positive and finite; SVC's default is 1e-3.
    int64_t max_iter;    // At least 1.
    int64_t cache_bytes; // The most memory to spend on kernel rows; may be 0.
} coterie_smo_options;

typedef struct coterie_smo_result {
    double intercept;
    double squared_norm;                     // Of the weight vector in the kernel's space.
    double primal_objective, dual_objective; // The optimum lies between them.
    int64_t n_iter;
    int32_t converged; // 0 if max_iter or rounding ended the search before `tol` was met.
} coterie_smo_result;

typedef struct coterie_split {
    int64_t feature;      // -1, with the other fields 0, if no split is possible or needed.
    double threshold;     // Values up to it go left.
    double gain;          // The fall in weight times impurity.
    int32_t missing_left; // Whether NaN goes left.
} coterie_split;

typedef struct coterie_api {
    uint32_t version; // Rises by one with each release that adds entries or constants.
    uint32_t size;    // Of the table, in bytes.

    // Version 1.

    // A static sentence in English, for any value.
    const char *(*status_message)(coterie_status status);

    // out: n x Y->n_rows distances, of either type. A NULL Y means X, and gives a symmetric table.
    coterie_status (*distance_matrix)(const coterie_context *context, const coterie_matrix *X,
                                      const coterie_matrix *Y, coterie_metric metric,
                                      coterie_dtype out_dtype, void *out);

    // centers: n_clusters x d. labels: n. squared: n squared distances, or NULL.
    coterie_status (*nearest_center)(const coterie_context *context, const coterie_matrix *X,
                                     const double *centers, int64_t n_clusters, int32_t *labels,
                                     double *squared);

    // One assignment. sums (n_clusters x d), totals (each cluster's weight) and inertia add up
    // across blocks of rows, so here all weights may be 0. The next centers are sums / totals.
    coterie_status (*lloyd_step)(const coterie_context *context, const coterie_matrix *X,
                                 const double *weights, const double *centers, int64_t n_clusters,
                                 int32_t *labels, double *sums, double *totals, double *inertia);

    // Lloyd's algorithm from `centers`, which it replaces with values rounded to X's type. It stops
    // when their squared shifts add up to at most `tol` times the features' mean variance.
    // n_clusters is at most n, max_iter at least 1, and `tol` finite and at least 0. labels: n.
    coterie_status (*kmeans)(const coterie_context *context, const coterie_matrix *X,
                             const double *weights, double *centers, int64_t n_clusters,
                             int64_t max_iter, double tol, int32_t *labels, double *inertia,
                             int64_t *n_iter);

    // probabilities: n x n_components, float for float rows and else double. log_densities: n.
    // Either may be NULL.
    coterie_status (*responsibilities)(const coterie_context *context, const coterie_matrix *X,
                                       const coterie_mixture *mixture, void *probabilities,
                                       double *log_densities);

    // indices, distances: n_neighbors rows of X for each query, ordered by (distance, index).
    // If `queries` is NULL they are the rows of X, and none finds itself. n_neighbors is from 1 to
    // n, or then to n - 1.
    coterie_status (*knn)(const coterie_context *context, const coterie_matrix *X,
                          const coterie_matrix *queries, coterie_metric metric, int64_t n_neighbors,
                          int64_t *indices, double *distances);

    // The same for the rows at most `radius` away: query i's are at indptr[i] to indptr[i + 1].
    // indices and distances hold `capacity` items, and may be NULL if that is 0. If more are found,
    // the status is COTERIE_NO_ROOM and indptr is complete: its last item is the capacity needed.
    // indptr has one item more than there are queries. `radius` may be 0 or infinite.
    coterie_status (*radius_neighbors)(const coterie_context *context, const coterie_matrix *X,
                                       const coterie_matrix *queries, coterie_metric metric,
                                       double radius, int64_t capacity, int64_t *indptr,
                                       int64_t *indices, double *distances);

    // labels: n, with -1 for noise. is_core: n. A row is core if those at most `eps` from it,
    // itself included, weigh `min_samples` or more. Here weights may be as low as -1e140.
    // `eps` is positive and finite, and min_samples at least 1.
    coterie_status (*dbscan)(const coterie_context *context, const coterie_matrix *X,
                             const double *weights, coterie_metric metric, double eps,
                             int64_t min_samples, int32_t *labels, uint8_t *is_core);

    // A two-class SVM. classes: n zeros and ones, both with some weight. dual_coef: n. Class 1 is
    // where the sum of dual_coef[i] K(X[i], x), plus the intercept, is positive.
    // COTERIE_INSEPARABLE if C is infinite and there is no margin. COTERIE_BAD_DATA if a
    // precomputed table differs from its transpose by over 1e-4 of its largest value.
    coterie_status (*smo)(const coterie_context *context, const coterie_matrix *X,
                          const double *weights, const int32_t *classes,
                          const coterie_smo_options *options, double *dual_coef,
                          coterie_smo_result *result);

    // The CART split that lowers impurity most. Gini and entropy read `classes` (n, each from 0 to
    // n - 1), the others `targets` (n); the unread one may be NULL. NaN in X is a missing value.
    // `seed` breaks ties between features.
    coterie_status (*best_split)(const coterie_context *context, const coterie_matrix *X,
                                 const double *weights, const int32_t *classes,
                                 const double *targets, coterie_criterion criterion,
                                 int64_t min_samples_leaf, uint64_t seed, coterie_split *split);

    // Version 2.

    // The values of X must stay as they are until `free_index`. After a failure *index is NULL.
    coterie_status (*build_index)(const coterie_context *context, const coterie_matrix *X,
                                  coterie_metric metric, coterie_index **index);

    // As `knn` and `radius_neighbors`. Any number of threads may query one index at once.
    coterie_status (*index_knn)(const coterie_context *context, const coterie_index *index,
                                const coterie_matrix *queries, int64_t n_neighbors,
                                int64_t *indices, double *distances);
    coterie_status (*index_radius_neighbors)(const coterie_context *context,
                                             const coterie_index *index,
                                             const coterie_matrix *queries, double radius,
                                             int64_t capacity, int64_t *indptr, int64_t *indices,
                                             double *distances);

    // NULL is allowed.
    void (*free_index)(coterie_index *index);

    // Greedy k-means++. chosen: n_clusters row numbers. n_clusters is at most n.
    coterie_status (*kmeans_seeds)(const coterie_context *context, const coterie_matrix *X,
                                   const double *weights, int64_t n_clusters, uint64_t seed,
                                   int64_t *chosen);

    // For each problem, the best of n_init runs of `kmeans_seeds` and `kmeans`. The first run has
    // `seed`. Outputs are laid end to end: n_clusters x d centers and n labels for each problem,
    // and one inertia and one status. A problem with too few rows or a bad value fails alone, with
    // COTERIE_BAD_DATA there and the labels -1.
    coterie_status (*kmeans_batch)(const coterie_context *context, const coterie_matrix *problems,
                                   int64_t n_problems, int64_t n_clusters, int64_t n_init,
                                   int64_t max_iter, double tol, uint64_t seed, double *centers,
                                   int32_t *labels, double *inertia, coterie_status *statuses);

    // merges: SciPy's (n - 1) x 4 linkage matrix, for n of at least 2. Ward needs the Euclidean
    // metric. It and single linkage take linear memory, and the others n (n - 1) / 2 doubles.
    coterie_status (*linkage)(const coterie_context *context, const coterie_matrix *X,
                              coterie_metric metric, coterie_linkage method, double *merges);

    // labels: n, with -1 for noise. probabilities: n. Clusters are chosen by excess of mass.
    // min_cluster_size is at least 2. min_samples counts the row itself, and is from 1 to n.
    coterie_status (*hdbscan)(const coterie_context *context, const coterie_matrix *X,
                              coterie_metric metric, int64_t min_cluster_size, int64_t min_samples,
                              int32_t *labels, double *probabilities);
} coterie_api;

#ifdef Py_PYTHON_H
// The table, which lasts as long as the process; or NULL with an exception set. Needs the GIL.
static inline const coterie_api *coterie_import(void) {
    const coterie_api *api;
    PyObject *module = PyImport_ImportModule("coterie.c_api");
    if (!module) return NULL;
    api = (const coterie_api *)PyCapsule_Import(COTERIE_CAPSULE_NAME, 0);
    Py_DECREF(module);
    if (!api || api->version >= COTERIE_API_VERSION) return api;
    PyErr_Format(PyExc_ImportError,
                 "this module needs version %d of coterie's C interface, and the installed coterie "
                 "has version %u; upgrade coterie",
                 COTERIE_API_VERSION, (unsigned)api->version);
    return NULL;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
