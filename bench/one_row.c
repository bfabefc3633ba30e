// Calls the table for one row at a time, with no Python between the calls.
#include <coterie.h>

coterie_status label_each(const coterie_api *api, const double *rows, int64_t n, int64_t d,
                          const double *centers, int64_t k, int32_t *labels) {
    for (int64_t i = 0; i < n; i++) {
        coterie_matrix row = {rows + i * d, 1, d, COTERIE_FLOAT64};
        double squared;
        coterie_status status = api->nearest_center(0, &row, centers, k, labels + i, &squared);
        if (status != COTERIE_OK) return status;
    }
    return COTERIE_OK;
}
