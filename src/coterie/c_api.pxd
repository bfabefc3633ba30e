# The declarations of include/coterie.h, which documents them. Compile with coterie.get_include().

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "coterie.h" nogil:
    enum:
        COTERIE_API_VERSION

    const char *COTERIE_CAPSULE_NAME

    ctypedef int32_t coterie_status
    enum:
        COTERIE_OK, COTERIE_NO_MEMORY, COTERIE_INTERRUPTED, COTERIE_OVERFLOW, COTERIE_BAD_ARGUMENT
        COTERIE_BAD_DATA, COTERIE_NO_ROOM, COTERIE_INSEPARABLE

    ctypedef int32_t coterie_dtype
    enum:
        COTERIE_FLOAT32, COTERIE_FLOAT64, COTERIE_FLOAT16

    ctypedef int32_t coterie_metric
    enum:
        COTERIE_EUCLIDEAN, COTERIE_SQEUCLIDEAN, COTERIE_MANHATTAN, COTERIE_CHEBYSHEV, COTERIE_COSINE

    ctypedef int32_t coterie_covariance
    enum:
        COTERIE_FULL, COTERIE_TIED, COTERIE_DIAG, COTERIE_SPHERICAL

    ctypedef int32_t coterie_kernel
    enum:
        COTERIE_LINEAR, COTERIE_POLYNOMIAL, COTERIE_RBF, COTERIE_SIGMOID, COTERIE_LAPLACIAN
        COTERIE_PRECOMPUTED

    ctypedef int32_t coterie_criterion
    enum:
        COTERIE_GINI, COTERIE_ENTROPY, COTERIE_SQUARED_ERROR, COTERIE_ABSOLUTE_ERROR
        COTERIE_POISSON

    ctypedef int32_t coterie_linkage
    enum:
        COTERIE_SINGLE, COTERIE_COMPLETE, COTERIE_AVERAGE, COTERIE_WEIGHTED, COTERIE_WARD

    ctypedef struct coterie_index

    ctypedef struct coterie_matrix:
        const void *values
        int64_t n_rows, n_cols
        coterie_dtype dtype

    ctypedef struct coterie_context:
        uint32_t size
        int32_t n_threads
        int32_t (*poll)(void *user, double progress) noexcept nogil
        void *user

    ctypedef struct coterie_mixture:
        int64_t n_components
        const double *weights
        const double *means
        const double *precisions_cholesky
        coterie_covariance covariance_type

    ctypedef struct coterie_smo_options:
        uint32_t size
        int32_t shrinking
        coterie_kernel kernel
        int32_t degree
        double gamma, coef0, C, tol
        int64_t max_iter, cache_bytes

    ctypedef struct coterie_smo_result:
        double intercept, squared_norm, primal_objective, dual_objective
        int64_t n_iter
        int32_t converged

    ctypedef struct coterie_split:
        int64_t feature
        double threshold, gain
        int32_t missing_left

    ctypedef struct coterie_api:
        uint32_t version, size
        const char *(*status_message)(coterie_status status) noexcept nogil
        coterie_status (*distance_matrix)(
            const coterie_context *context, const coterie_matrix *X, const coterie_matrix *Y,
            coterie_metric metric, coterie_dtype out_dtype, void *out
        ) noexcept nogil
        coterie_status (*nearest_center)(
            const coterie_context *context, const coterie_matrix *X, const double *centers,
            int64_t n_clusters, int32_t *labels, double *squared
        ) noexcept nogil
        coterie_status (*lloyd_step)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            const double *centers, int64_t n_clusters, int32_t *labels, double *sums,
            double *totals, double *inertia
        ) noexcept nogil
        coterie_status (*kmeans)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            double *centers, int64_t n_clusters, int64_t max_iter, double tol, int32_t *labels,
            double *inertia, int64_t *n_iter
        ) noexcept nogil
        coterie_status (*responsibilities)(
            const coterie_context *context, const coterie_matrix *X,
            const coterie_mixture *mixture, void *probabilities, double *log_densities
        ) noexcept nogil
        coterie_status (*knn)(
            const coterie_context *context, const coterie_matrix *X, const coterie_matrix *queries,
            coterie_metric metric, int64_t n_neighbors, int64_t *indices, double *distances
        ) noexcept nogil
        coterie_status (*radius_neighbors)(
            const coterie_context *context, const coterie_matrix *X, const coterie_matrix *queries,
            coterie_metric metric, double radius, int64_t capacity, int64_t *indptr,
            int64_t *indices, double *distances
        ) noexcept nogil
        coterie_status (*dbscan)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            coterie_metric metric, double eps, int64_t min_samples, int32_t *labels,
            uint8_t *is_core
        ) noexcept nogil
        coterie_status (*smo)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            const int32_t *classes, const coterie_smo_options *options, double *dual_coef,
            coterie_smo_result *result
        ) noexcept nogil
        coterie_status (*best_split)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            const int32_t *classes, const double *targets, coterie_criterion criterion,
            int64_t min_samples_leaf, uint64_t seed, coterie_split *split
        ) noexcept nogil
        coterie_status (*build_index)(
            const coterie_context *context, const coterie_matrix *X, coterie_metric metric,
            coterie_index **index
        ) noexcept nogil
        coterie_status (*index_knn)(
            const coterie_context *context, const coterie_index *index,
            const coterie_matrix *queries, int64_t n_neighbors, int64_t *indices, double *distances
        ) noexcept nogil
        coterie_status (*index_radius_neighbors)(
            const coterie_context *context, const coterie_index *index,
            const coterie_matrix *queries, double radius, int64_t capacity, int64_t *indptr,
            int64_t *indices, double *distances
        ) noexcept nogil
        void (*free_index)(
            coterie_index *index
        ) noexcept nogil
        coterie_status (*kmeans_seeds)(
            const coterie_context *context, const coterie_matrix *X, const double *weights,
            int64_t n_clusters, uint64_t seed, int64_t *chosen
        ) noexcept nogil
        coterie_status (*kmeans_batch)(
            const coterie_context *context, const coterie_matrix *problems, int64_t n_problems,
            int64_t n_clusters, int64_t n_init, int64_t max_iter, double tol, uint64_t seed,
            double *centers, int32_t *labels, double *inertia, coterie_status *statuses
        ) noexcept nogil
        coterie_status (*linkage)(
            const coterie_context *context, const coterie_matrix *X, coterie_metric metric,
            coterie_linkage method, double *merges
        ) noexcept nogil
        coterie_status (*hdbscan)(
            const coterie_context *context, const coterie_matrix *X, coterie_metric metric,
            int64_t min_cluster_size, int64_t min_samples, int32_t *labels, double *probabilities
        ) noexcept nogil


cdef extern from "coterie.h":
    const coterie_api *coterie_import() except NULL
