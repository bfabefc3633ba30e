"""The hinge-loss SVM with a free intercept, by the alternating direction method of multipliers.

With A the rows y (x, 1), it minimizes |w|^2 / 2 + costs . max(z, 0) subject to A (w, b) + z = 1.
"""

import math

import numpy as np

from coterie._common import Doubles, Progress
from coterie.core._data import interruptibly, serial_blas
from coterie.core._linalg import product, squared_length
from coterie.core._linear._design import Design

# The factorization's time grows with the cube of the width.
WIDEST, _QUICK_WIDTH = 2000, 300
# The penalty rho is adjusted to balance the two residuals, at growing intervals so that it settles.
_FIRST_REVIEW, _REVIEW_GROWTH, _IMBALANCE = 10, 1.3, 3.0


def _eigh(scatter: Doubles) -> tuple[Doubles, Doubles]:
    with serial_blas():  # Held here, since this call can outlive an interrupted fit.
        return np.linalg.eigh(scatter)


class Admm:
    """The factored system, which every class and every rho share."""

    def __init__(self, design: Design, used: Doubles) -> None:
        d = design.rows.shape[1]
        if d > WIDEST:
            raise ValueError(
                f"solver='admm' factors a {d:,} x {d:,} matrix, and X is too wide for that (at "
                f"most {WIDEST:,} features); use solver='auto'"
            )
        self.design, self.used = design.centered(used), used
        gram = self.design.gram(np.arange(len(used)), used)
        self.count, self.mean = gram[d, d], gram[d, :d] / gram[d, d]
        scatter = gram[:d, :d] - self.count * np.outer(self.mean, self.mean)
        spectrum, axes = interruptibly(lambda: _eigh(scatter), is_long=d > _QUICK_WIDTH)
        self.axes, self.axes_as_rows = np.ascontiguousarray(axes), np.ascontiguousarray(axes.T)
        self.spectrum = np.maximum(spectrum, 0)

    def _least_squares(self, targets: Doubles, rho: float) -> Doubles:
        sums = self.design.combine(targets)
        n_threads = self.design.n_threads
        along_axes = product((sums[:-1] - self.mean * sums[-1])[None], self.axes, n_threads)
        w = product(along_axes / (1 / rho + self.spectrum), self.axes_as_rows, n_threads)[0]
        return np.append(w, sums[-1] / self.count - (self.mean * w).sum())

    def solve(
        self, signs: Doubles, costs: Doubles, tol: float, max_iter: int, progress: Progress
    ) -> tuple[Doubles, int, bool]:
        signs = signs * self.used
        model = np.zeros(len(self.mean) + 1)
        z, alpha = np.zeros(len(signs)), np.zeros(len(signs))
        rho, review = costs.sum() / self.count, _FIRST_REVIEW
        for iteration in range(1, max_iter + 1):
            model = self._least_squares(signs * (1 - z + alpha / rho), rho)
            slack = self.used - signs * self.design.scores(model[None])[:, 0]
            free = slack + alpha / rho
            alpha = np.clip(rho * free, 0, costs)
            z, earlier = free - alpha / rho, z
            primal = math.sqrt(squared_length(z - slack) / self.count)
            dual = rho * math.sqrt(squared_length(z - earlier) / max(squared_length(alpha), 1e-300))
            if max(primal, dual) <= tol:
                return model, iteration, True
            if iteration == review:
                review = int(review * _REVIEW_GROWTH) + _FIRST_REVIEW
                ratio = np.clip((primal + 1e-300) / (dual + 1e-300), 0.01, 100)
                if not 1 / _IMBALANCE < ratio < _IMBALANCE:
                    rho *= np.sqrt(ratio)
                if progress is not None:
                    progress(iteration / max_iter)
        return model, max_iter, False
