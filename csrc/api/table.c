// The C API's table of functions, which other libraries hold. Only append to it: see coterie.h.
#include "api/entries.h"

static const char *status_message(coterie_status status) {
    switch (status) {
    case COTERIE_OK: return "no error";
    case COTERIE_NO_MEMORY: return "coterie could not allocate its working memory";
    case COTERIE_INTERRUPTED: return "the poll function stopped the call";
    case COTERIE_OVERFLOW: return "a result overflows its floating-point type; rescale the data";
    case COTERIE_BAD_ARGUMENT:
        return "a pointer is null or misaligned, or a size, constant or parameter is not valid";
    case COTERIE_BAD_DATA: return "an array holds NaN, infinity or a value that is out of range";
    case COTERIE_NO_ROOM: return "the result is larger than the capacity given for it";
    case COTERIE_INSEPARABLE: return "the classes are not separable; use a finite C";
    default: return "not a status of this release of coterie";
    }
}

const coterie_api api_table = {
    .version = COTERIE_API_VERSION,
    .size = sizeof(coterie_api),
    .status_message = status_message,
    .distance_matrix = api_distance_matrix,
    .nearest_center = api_nearest_center,
    .lloyd_step = api_lloyd_step,
    .kmeans = api_kmeans,
    .responsibilities = api_responsibilities,
    .knn = api_knn,
    .radius_neighbors = api_radius_neighbors,
    .dbscan = api_dbscan,
    .smo = api_smo,
    .best_split = api_best_split,
    .build_index = api_build_index,
    .index_knn = api_index_knn,
    .index_radius_neighbors = api_index_radius_neighbors,
    .free_index = api_free_index,
    .kmeans_seeds = api_kmeans_seeds,
    .kmeans_batch = api_kmeans_batch,
    .linkage = api_linkage,
    .hdbscan = api_hdbscan,
};
