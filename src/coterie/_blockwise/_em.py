"""Expectation-maximisation as one pass an iteration, with the rules of csrc/mixture/em.c."""

from collections.abc import Callable
from functools import partial

import numpy as np

from coterie import core
from coterie._blockwise._blocks import Block, Blocks, add_up
from coterie._blockwise._lloyd import lloyd
from coterie._blockwise._seeding import random_points, scalable_seeds
from coterie._random import native_seed
from coterie._types import Doubles, Mixture, MixtureResult, MixtureStep, Progress, Seed
from coterie.core._mixture import blank_mixture, maximized
from coterie.core._mixture_starts import mixture_on_points, moments_by_shares, random_shares
from coterie.core._rows import Rows, refuse_sparse

# Those of KMeans, as on one machine.
_KMEANS_ITERATIONS, _KMEANS_TOL = 300, 1e-4
# Moments about an old mean lose as many digits as this ratio of squared shift to variance has.
_FARTHEST_SHIFT = 1e4


def _moments(block: Block, model: Mixture) -> MixtureStep:
    return core.mixture_step(block.rows, model, sample_weight=block.weights, n_jobs=block.n_threads)


def add_moments(blocks: Blocks, model: Mixture) -> MixtureStep:
    return blocks.reduce(partial(_moments, model=model), add_up)


def _moments_by(block: Block, about: Mixture, shares: Callable[[Rows], Doubles]) -> MixtureStep:
    refuse_sparse(block.rows, "a mixture")
    return moments_by_shares(block.rows, block.weights, about, shares, block.n_threads)


def _recentered_moments(block: Block, model: Mixture, about: Mixture) -> MixtureStep:
    def shares(part: Rows) -> Doubles:
        wide = part._replace(values=part.values.astype(np.float64, copy=False))
        return np.asarray(core.responsibilities(wide, model, n_jobs=block.n_threads)[0], np.float64)

    return _moments_by(block, about, shares)


def _nearest_moments(block: Block, about: Mixture) -> MixtureStep:
    def shares(part: Rows) -> Doubles:
        labels = core.nearest_center(part, about.means, n_jobs=block.n_threads)[0]
        return (labels[:, None] == np.arange(len(about.means))).astype(np.float64)

    return _moments_by(block, about, shares)


def _random_moments(block: Block, about: Mixture, seed: int) -> MixtureStep:
    rng = np.random.default_rng([seed, block.number])
    return _moments_by(block, about, partial(random_shares, k=len(about.means), rng=rng))


def first_mixture(
    blocks: Blocks, method: str, k: int, kind: str, reg_covar: float, rng: Seed, n_threads: int
) -> Mixture:
    if method == "random_from_data":
        return mixture_on_points(random_points(blocks, k, "euclidean", rng), kind, reg_covar)
    measure: Callable[[Block], MixtureStep]
    if method == "random":
        about = blank_mixture(kind, np.tile(blocks.survey.mean, (k, 1)))
        measure = partial(_random_moments, about=about, seed=native_seed(rng))
    else:
        seeds = scalable_seeds(blocks, k, "euclidean", rng, n_threads, None)
        if method == "k-means++":
            return mixture_on_points(seeds, kind, reg_covar)
        fit = lloyd(blocks, seeds, "euclidean", _KMEANS_ITERATIONS, _KMEANS_TOL, None)
        about = blank_mixture(kind, fit.centers)
        measure = partial(_nearest_moments, about=about)
    return maximized(about, blocks.reduce(measure, add_up), reg_covar, n_threads)


def _lost_digits(step: MixtureStep, reg_covar: float) -> bool:
    squares = step.squares if step.squares.ndim == 2 else step.squares.diagonal(0, 1, 2)
    shifts = step.sums * (step.sums / np.where(step.weights > 0, step.weights, 1)[:, None])
    return bool(
        (shifts > _FARTHEST_SHIFT * (squares - shifts + reg_covar * step.weights[:, None])).any()
    )


def expectation_maximization(
    blocks: Blocks,
    model: Mixture,
    max_iter: int,
    tol: float,
    reg_covar: float,
    reached: float,
    n_threads: int,
    progress: Progress,
) -> MixtureResult:
    bounds, converged = [reached], False
    while len(bounds) <= max_iter and not converged:
        about, step = model, add_moments(blocks, model)
        bounds.append(step.log_likelihood / blocks.survey.weight)
        if _lost_digits(step, reg_covar):
            shifts = step.sums / np.where(step.weights > 0, step.weights, 1)[:, None]
            about = model._replace(means=model.means + shifts)
            step = blocks.reduce(partial(_recentered_moments, model=model, about=about), add_up)
        model = maximized(about, step, reg_covar, n_threads)
        converged = abs(bounds[-1] - bounds[-2]) < tol
        if progress:
            progress((len(bounds) - 1) / max_iter)
    return MixtureResult(model, np.array(bounds[1:]), converged)
