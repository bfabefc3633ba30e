// One epoch of Rosenblatt's perceptron: a row with y (w.x + b) <= 0 adds its step times y (x, 1).
// The L2 penalty shrinks a common factor of the weights, and the L1 penalty is the cumulative one
// (Tsuruoka et al. 2009), so a visit touches only the row's own features.
#include "linear/linear.h"
#include "linear/row.h"

#define LOOKAHEAD 4
// The common factor is multiplied out before the stored weights grow large.
#define SMALLEST_SCALE 1e-9

static void multiply_out(double *w, int64_t d, double *scale) {
    for (int64_t j = 0; j < d; j++) w[j] *= *scale;
    *scale = 1;
}

static void pull_toward_zero(perceptron_state *state, int64_t row, double scale) {
    const matrix *X = &state->X;
    double *w = state->model, *applied = state->l1_applied;
    double due = applied[X->n_cols] += state->l1_step;
    for (int64_t start = row_start(X, row), at = start; at < row_start(X, row + 1); at++) {
        int64_t j = is_sparse(X) ? X->columns[at] : at - start;
        double before = w[j];
        if (before > 0) w[j] = fmax(0, before - (due + applied[j]) / scale);
        else if (before < 0) w[j] = fmin(0, before + (due - applied[j]) / scale);
        applied[j] += scale * (w[j] - before);
    }
}

status perceptron_epoch(const context *ctx, perceptron_state *state) {
    const matrix *X = &state->X;
    int64_t d = X->n_cols, period = 1 + VALUES_PER_CHECKPOINT / mean_row_length(X);
    double *w = state->model, scale = 1, shrinkage = fmax(0, 1 - state->l2_step);
    generator rng = seeded_generator(state->seed, 0);
    if (state->shuffle) shuffle_rows(&rng, state->order, state->n_visits);
    state->loss = 0;
    state->n_mistakes = 0;
    for (int64_t visit = 0, until_check = 1; visit < state->n_visits; visit++) {
        if (--until_check == 0) {
            TRY(checkpoint(ctx));
            until_check = period;
        }
        if (visit + LOOKAHEAD < state->n_visits) {
            int32_t later = state->order[visit + LOOKAHEAD];
            prefetch_row(X, later);
            __builtin_prefetch(state->signs + later);
            __builtin_prefetch(state->steps + later);
        }
        int32_t row = state->order[visit];
        double margin = state->signs[row] * (scale * row_dot(X, row, w) + w[d]);
        if (!isfinite(margin)) return OVERFLOWED;
        if ((scale *= shrinkage) < SMALLEST_SCALE) multiply_out(w, d, &scale);
        if (margin <= 0) {
            double step = state->signs[row] * state->steps[row];
            add_row(X, row, step / scale, w);
            if (state->fit_intercept) w[d] += step;
            state->loss -= margin;
            state->n_mistakes++;
        }
        if (state->l1_applied) pull_toward_zero(state, row, scale);
    }
    multiply_out(w, d, &scale);
    return OK;
}
