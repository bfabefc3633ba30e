#include "cells/points.h"

#include "containers/sort.h"

#define SAMPLED_ROWS 31
// Narrower rows gain little from bytes, and a wider one would not fit the staging buffer.
#define NARROWEST_IN_BYTES 24
#define WIDEST_IN_BYTES 8192
// Coordinates are clipped to this many times the typical size, so that no estimate overflows.
#define LARGEST_COORDINATE 1e12f
#define STAGED_ROWS 16

// Medians keep outliers from moving the origin or changing the scale.
status choose_format(arena *memory, const matrix *X, selection rows, point_format *format) {
    int64_t d = X->n_cols, count = min_int(rows.count, SAMPLED_ROWS), n_apart = 0;
    double *origin, values[SAMPLED_ROWS], sizes[SAMPLED_ROWS] = {0};
    ALLOCATE_ZEROS(memory, origin, d);
    for (int64_t j = 0; j < d; j++) {
        for (int64_t i = 0; i < count; i++)
            values[i] = dense_value(X, selected(rows, i * rows.count / count), j);
        double ordered[SAMPLED_ROWS];
        memcpy(ordered, values, count * sizeof *values);
        origin[j] = select_rank(ordered, count, count / 2);
        for (int64_t i = 0; i < count; i++) sizes[i] = fmax(sizes[i], fabs(values[i] - origin[j]));
    }
    for (int64_t i = 0; i < count; i++)
        if (sizes[i] > 1e-150) sizes[n_apart++] = sizes[i];
    double scale = n_apart ? 1 / select_rank(sizes, n_apart, (n_apart - 1) / 2) : 1;
    bool suits_bytes = d >= NARROWEST_IN_BYTES && d <= WIDEST_IN_BYTES;
    *format = (point_format){{origin, scale}, d, suits_bytes && has_byte_products()};
    return OK;
}

status allocate_points(arena *memory, const point_format *format, int64_t count, points *table) {
    *table = (points){format};
    ALLOCATE(memory, table->words, count * point_stride(format));
    if (format->in_bytes) ALLOCATE(memory, table->sizes, count);
    return OK;
}

static void stage_points(const point_format *format, const matrix *X, selection rows, float *out) {
    int64_t length = staged_length(format), d = format->d;
    stage_rows(X, rows, all_features(X), &format->coordinates, out, length);
    for (int64_t i = 0; d < length && i < rows.count; i++)
        memset(out + i * length + d, 0, (length - d) * sizeof *out);
    for (int64_t at = 0; at < rows.count * length; at += LANES)
        vec_store(out + at, vec_max(splat(-LARGEST_COORDINATE),
                                    vec_min(vec_load(out + at), splat(LARGEST_COORDINATE))));
}

void round_points(const matrix *X, selection rows, const points *table, int64_t first) {
    _Alignas(VEC_BYTES) float buffer[WIDEST_IN_BYTES];
    const point_format *format = table->format;
    int64_t length = staged_length(format), stride = point_stride(format);
    int64_t n_staged = clamp_int(WIDEST_IN_BYTES / length, 1, STAGED_ROWS);
    float *staged = format->in_bytes ? buffer : NULL;
    for (int64_t done = 0; done < rows.count; done += n_staged) {
        selection some = slice(rows, done, n_staged);
        float *words = table->words + (first + done) * stride;
        stage_points(format, X, some, staged ? staged : words);
        for (int64_t i = 0; staged && i < some.count; i++) {
            // The next rows arrive while these are rounded.
            if (done + n_staged + i < rows.count)
                prefetch_bytes(dense_row(X, selected(rows, done + n_staged + i)),
                               min_int(X->n_cols * item_size(X->type), 1024));
            round_body(staged + i * length, length, (int8_t *)(words + i * stride),
                       &table->sizes[first + done + i]);
        }
    }
}

// Packs at most LANES points into one vector of a panel.
static void pack_vector(const points *table, selection chosen, float *out) {
    const point_format *format = table->format;
    int64_t n_words = words_of(format);
    ivec offset = splat_int(format->in_bytes ? (int32_t)(BYTE_OFFSET * 0x01010101u) : 0);
    const float *rows[LANES];
    for (int64_t lane = 0; lane < LANES; lane++) {
        int64_t point = selected(chosen, min_int(lane, chosen.count - 1));
        body_sizes sizes = format->in_bytes ? table->sizes[point].body : (body_sizes){0};
        rows[lane] = table->words + point * point_stride(format);
        out[n_words * PANEL + lane] = sizes.step;
        out[(n_words + 1) * PANEL + lane] = sizes.squared_norm;
    }
    for (int64_t first = 0; first < n_words; first += LANES) {
        vec x[LANES];
        FOR_UNROLLED(lane, LANES) x[lane] = (vec)((ivec)vec_load(rows[lane] + first) ^ offset);
        vec_transpose(x, LANES);
        FOR_UNROLLED(j, LANES)
            if (first + j < n_words) vec_store(out + (first + j) * PANEL, x[j]);
    }
}

void pack_points(const points *table, selection chosen, float *packed) {
    for (int64_t first = 0; first < chosen.count; first += LANES)
        pack_vector(table, slice(chosen, first, LANES),
                    packed + packed_size(table->format, first / PANEL * PANEL) + first % PANEL);
}

// These are the rows that the tile broadcasts.
typedef struct {
    const float *words[TILE_ROWS];
    int32_t corrections[TILE_ROWS];
    float doubled_steps[TILE_ROWS], squared_norms[TILE_ROWS];
} strip;

// `n_vecs` and `in_bytes` must be constants.
INLINE void estimate_panel(int n_vecs, bool in_bytes, const strip *queries, const float *panel,
                           int64_t n_words, float *out, int64_t stride) {
    const tile_shape shape = {TILE_ROWS, n_vecs};
    tile sums;
    FOR_TILE(shape, r, v) sums[r][v] = (vec)splat_int(in_bytes ? queries->corrections[r] : 0);
    tile_accumulate(sums, in_bytes ? add_byte_products : add_squared_difference, NULL, shape, panel,
                    queries->words, n_words);
    const float *steps = panel + n_words * PANEL, *squared_norms = steps + PANEL;
    FOR_TILE(shape, r, v) {
        vec found = sums[r][v];
        if (in_bytes)
            found = vec_max(
                splat(0), vec_fnma(vec_load(squared_norms + v * LANES) + queries->squared_norms[r],
                                   vec_load(steps + v * LANES) * queries->doubled_steps[r],
                                   __builtin_convertvector((ivec)found, vec)));
        vec_store(out + r * stride + v * LANES, found);
    }
}

INLINE void estimate_panels(bool in_bytes, const strip *queries, const float *panel, int64_t count,
                            int64_t n_words, float *out, int64_t stride) {
    for (; count > PANEL - LANES; count -= PANEL, out += PANEL, panel += PANEL * (n_words + 2))
        estimate_panel(TILE_VECS, in_bytes, queries, panel, n_words, out, stride);
    if (count > LANES) estimate_panel(2, in_bytes, queries, panel, n_words, out, stride);
    else if (count > 0) estimate_panel(1, in_bytes, queries, panel, n_words, out, stride);
}

void estimate_distances(const points *table, selection queries, const float *packed, int64_t count,
                        float *out, int64_t stride) {
    const point_format *format = table->format;
    strip rows;
    FOR_TILE_ROWS(r) {
        int64_t point = selected(queries, min_int(r, queries.count - 1));
        rows.words[r] = table->words + point * point_stride(format);
        if (!format->in_bytes) continue;
        const rounded_row *sizes = &table->sizes[point];
        rows.corrections[r] = sizes->body_correction;
        rows.doubled_steps[r] = 2 * sizes->body.step;
        rows.squared_norms[r] = sizes->body.squared_norm;
    }
    if (format->in_bytes)
        estimate_panels(true, &rows, packed, count, words_of(format), out, stride);
    else estimate_panels(false, &rows, packed, count, words_of(format), out, stride);
    if (count % LANES == 0) return;
    mask is_used = lanes_less(real_lane_numbers(), splat((float)(count % LANES)));
    FOR_TILE_ROWS(r) {
        float *last = out + r * stride + count / LANES * LANES;
        vec_store(last, vec_where(is_used, vec_load(last), splat(INFINITY)));
    }
}
