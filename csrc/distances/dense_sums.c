// Runs the tile over one block of dense rows. The outermost loop is over runs of features, so that
// the scratch memory does not grow with the width of the data.
#include "distances/block.h"

static void point_at_rows(const matrix *X, selection rows, selection features, real *staged,
                          const real **pointers) {
    if (X->type == REAL_TYPE && !X->row_shift && !X->row_scale) {
        const real *values = (const real *)X->values + features.first;
        int64_t n_cols = X->n_cols;
        for (int64_t i = 0; i < rows.count; i++) pointers[i] = values + selected(rows, i) * n_cols;
    } else {
        int64_t stride = round_up(features.count, WIDE_LANES);
        stage_rows(X, rows, features, NULL, staged, stride);
        for (int64_t i = 0; i < rows.count; i++) pointers[i] = staged + i * stride;
    }
    for (int64_t i = 0; i < TILE_ROWS; i++) pointers[rows.count + i] = pointers[0];
}

status sum_terms(const pairs *source, pass_function run, selection rows, selection columns,
                 block_scratch *scratch, real *sums) {
    panel_pass pass;
    pass.panel = scratch->panel;
    pass.n_rows = rows.count;
    pass.p = source->p;
    pass.stride = scratch->stride;
    for (int64_t first = 0; first < source->rows.n_cols; first += BLOCK_FEATURES) {
        if (first) TRY(checkpoint(scratch->ctx));
        selection features = slice(all_features(&source->rows), first, BLOCK_FEATURES);
        pass.n_features = features.count;
        pass.weights = source->weights ? source->weights + first : NULL;
        pass.scales = source->scales ? source->scales + first : NULL;
        pass.continued = first > 0;
        pass.rooted = source->kind == EUCLIDEAN && first + features.count == source->rows.n_cols;
        point_at_rows(&source->rows, rows, features, scratch->staged, pass.rows);
        for (int64_t j = 0; j < columns.count; j += PANEL) {
            selection points = slice(columns, j, PANEL);
            pack_panel(&source->columns, points, features, NULL, scratch->panel);
            pass.n_points = points.count;
            pass.sums = sums + j;
            run(&pass);
        }
    }
    return OK;
}
