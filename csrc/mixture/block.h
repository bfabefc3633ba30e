// The steps of the fused pass, on one block of rows that stays in cache.
#pragma once

#include "mixture/mixture.h"
#include "simd/pack.h"

// Whole panels on every instruction set.
#define MIXTURE_ROWS 96
// Up to this width, moments are summed with rows across the lanes. Above it, features lie across
// them.
#define WIDEST_NARROW 4

// What a pass derives from the model.
typedef struct {
    const mixture *model;
    double *constants; // log weight + log of the density's normalizing factor.
    double *scales;    // k x d precisions, unless the model has matrices.
    double *packed;    // Wide factors, in the order in which they are read; or NULL.
} density_terms;

typedef struct {
    _Alignas(CACHE_LINE) double log_densities[MIXTURE_ROWS];
    double inverse_totals[MIXTURE_ROWS]; // They turn `shares` into responsibilities.
    double labels[MIXTURE_ROWS];
    selection rows;
    int64_t stride;
    double *panels;          // The rows, panel after panel.
    double *staged;          // The rows, `stride` apart.
    double *gaps, *weighted; // Like `staged`: e and r e for one component's rows.
    double *shares;          // k x MIXTURE_ROWS
} mixture_block;

status prepare_densities(const context *ctx, arena *memory, const mixture *model, int64_t n_rows,
                         density_terms *terms) PER_ISA(prepare_densities);
status allocate_mixture_blocks(arena *memory, const mixture *model, int count,
                               mixture_block **blocks) PER_ISA(allocate_mixture_blocks);
void load_block(const matrix *X, selection rows, mixture_block *block) PER_ISA(load_block);

// The E step: fills the shares, their inverse totals, the labels and the log-densities.
status expect_block(const context *ctx, const density_terms *terms,
                    mixture_block *block) PER_ISA(expect_block);

// One block of a wide model takes so long that the stop flag must be checked within it.
INLINE status checkpoint_if_slow(const context *ctx, const mixture *model, int64_t component) {
    return model->d >= 128 || component % 128 == 127 ? checkpoint(ctx) : OK;
}
