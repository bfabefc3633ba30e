#include "simd/pack.h"

// Rows this short are staged back to back, so that a few shuffles transpose them.
#define SHORT_ROW (LANES < 4 ? LANES : 4)

// Scattered rows are prefetched this many rows ahead.
#define ROWS_AHEAD 4

typedef struct {
    dtype type;
    bool per_row, framed;
} staging;

INLINE wide mapped(staging how, wide x, double row_shift, double row_scale, const double *origin,
                   int64_t feature, double scale) {
    if (how.per_row) x = (x - row_shift) * row_scale;
    return how.framed ? (x - wide_load(origin + feature)) * scale : x;
}

INLINE void stage(staging how, matrix X, selection rows, selection features, frame coordinates,
                  real *out, int64_t stride) {
    int64_t whole = (features.count - 1) / WIDE_LANES * WIDE_LANES;
    if (whole == 0 && !how.per_row) {
        // Each row fits in one vector, so the general loop's overhead would double the cost.
        wide origin = how.framed ? wide_load(coordinates.origin + features.first) : (wide){0};
        for (int64_t i = 0; i < rows.count; i++, out += stride) {
            int64_t start = selected(rows, i) * X.n_cols + features.first;
            wide x = wide_load_first_as(how.type, X.values, start, features.count);
            wide_store_as(REAL_TYPE, out, 0, how.framed ? (x - origin) * coordinates.scale : x);
        }
        return;
    }
    int64_t n_fetched = min_int(features.count * item_size(how.type), 1024);
    for (int64_t i = 0; i < rows.count; i++, out += stride) {
        int64_t row = selected(rows, i), start = row * X.n_cols + features.first;
        if (rows.index && i + ROWS_AHEAD < rows.count) {
            int64_t ahead = rows.index[i + ROWS_AHEAD] * X.n_cols + features.first;
            prefetch_bytes((const char *)X.values + ahead * item_size(how.type), n_fetched);
        }
        double shift = how.per_row ? shift_of(&X, row) : 0;
        double scale = how.per_row ? scale_of(&X, row) : 1;
        for (int64_t j = 0; j < whole; j += WIDE_LANES) {
            wide x = wide_load_as(how.type, X.values, start + j);
            x = mapped(how, x, shift, scale, coordinates.origin, features.first + j,
                       coordinates.scale);
            wide_store_as(REAL_TYPE, out, j, x);
        }
        wide x = wide_load_first_as(how.type, X.values, start + whole, features.count - whole);
        x = mapped(how, x, shift, scale, coordinates.origin, features.first + whole,
                   coordinates.scale);
        wide_store_as(REAL_TYPE, out, whole, x);
    }
}

INLINE void stage_from(dtype type, const matrix *X, selection rows, selection features,
                       const frame *coordinates, real *out, int64_t stride) {
    frame given = coordinates ? *coordinates : (frame){NULL, 1};
    if (X->row_shift || X->row_scale)
        stage((staging){type, true, coordinates != NULL}, *X, rows, features, given, out, stride);
    else if (coordinates)
        stage((staging){type, false, true}, *X, rows, features, given, out, stride);
    else stage((staging){type, false, false}, *X, rows, features, given, out, stride);
}

void stage_rows(const matrix *X, selection rows, selection features, const frame *coordinates,
                real *out, int64_t stride) {
    WITH_TYPE(X->type, type, stage_from(type, X, rows, features, coordinates, out, stride));
}

// `staged` holds LANES rows, `stride` apart; `width` is SHORT_ROW = stride, or LANES.
INLINE void store_columns(const real *staged, int64_t stride, int width, int64_t n_features,
                          real *panel) {
    for (int64_t first = 0; first < n_features; first += width) {
        vec x[LANES];
        FOR_UNROLLED(i, width) {
            x[i] = vec_load(staged + (width < LANES ? i * LANES : i * stride + first));
        }
        vec_transpose(x, width);
        FOR_UNROLLED(j, width) {
            if (first + j < n_features) vec_store(panel + (first + j) * PANEL, x[j]);
        }
    }
}

void pack_panel(const matrix *X, selection rows, selection features, const frame *coordinates,
                real *panel) {
    _Alignas(VEC_BYTES) real staged[PANEL * PACK_FEATURES + LANES];
    for (int64_t first = 0; first < features.count; first += PACK_FEATURES) {
        selection part = slice(features, first, PACK_FEATURES);
        bool is_short = part.count <= SHORT_ROW;
        int64_t stride = is_short ? SHORT_ROW : round_up(part.count, LANES);
        stage_rows(X, rows, part, coordinates, staged, stride);
        int64_t n_unused = round_up(rows.count, LANES) - rows.count;
        if (n_unused) memset(staged + rows.count * stride, 0, n_unused * stride * sizeof(real));
        for (int64_t i = 0; i < rows.count; i += LANES) {
            real *out = panel + first * PANEL + i;
            if (is_short) store_columns(staged + i * stride, stride, SHORT_ROW, part.count, out);
            else store_columns(staged + i * stride, stride, LANES, part.count, out);
        }
    }
}

void transpose(const real *in, int64_t in_stride, int64_t n_rows, int64_t n_cols, real *out,
               int64_t out_stride) {
    for (int64_t j = 0; j < n_cols; j += LANES)
        for (int64_t i = 0; i < n_rows; i += LANES) {
            vec x[LANES];
            FOR_UNROLLED(lane, LANES) {
                x[lane] = vec_load(in + min_int(i + lane, n_rows - 1) * in_stride + j);
            }
            vec_transpose(x, LANES);
            FOR_UNROLLED(lane, LANES) {
                if (j + lane >= n_cols) break;
                vec_store_first(out + (j + lane) * out_stride + i, x[lane],
                                min_int(LANES, n_rows - i));
            }
        }
}
