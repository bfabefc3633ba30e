// The losses of one output, as functions of the margin: the score times the sign of the class.
#pragma once

#include "linear/linear.h"
#include "simd/exp_log.h"

typedef struct {
    vec value, fall, curvature; // `fall` is minus the derivative.
} loss_terms;

// Returns log(1 + x) for x >= 0, corrected for the rounding of 1 + x.
INLINE vec log_of_one_plus(vec x) {
    vec sum = 1 + x;
    return vec_log(sum) + (x - (sum - 1)) / sum;
}

INLINE loss_terms loss_at(pass_kind kind, vec margin) {
    if (kind == PASS_SQUARED_HINGE) {
        vec slack = vec_max(1 - margin, splat(0));
        return (loss_terms){slack * slack, 2 * slack,
                            vec_where(lanes_less(margin, splat(1)), splat(2), splat(0))};
    }
    vec odds = vec_exp(-vec_abs(margin)), likelier = 1 / (1 + odds);
    return (loss_terms){log_of_one_plus(odds) + vec_max(-margin, splat(0)),
                        vec_where(lanes_less(margin, splat(0)), likelier, odds * likelier),
                        odds * likelier * likelier};
}
