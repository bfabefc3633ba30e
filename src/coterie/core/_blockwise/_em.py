"""Expectation-maximization with one pass per iteration, using the steps of csrc/mixture/em.c."""

from collections.abc import Callable
from functools import partial

import numpy as np

from coterie._common import (
    Doubles,
    Mixture,
    MixtureResult,
    MixtureStep,
    Progress,
    Seed,
    native_seed,
)
from coterie.core._blockwise._blocks import Block, Blocks, add_up
from coterie.core._blockwise._lloyd import lloyd_in_blocks
from coterie.core._blockwise._seeding import random_points, scalable_seeds
from coterie.core._data import Rows, refuse_sparse
from coterie.core._kmeans import nearest_center
from coterie.core._mixture import (
    empty_mixture,
    has_converged,
    maximized,
    mixture_on_points,
    mixture_step,
    moments_by_shares,
    random_shares,
    responsibilities,
    safer_means,
)

# The defaults of KMeans, which the in-memory fit also uses.
_KMEANS_ITERATIONS, _KMEANS_TOL = 300, 1e-4


def _moments(block: Block, model: Mixture) -> MixtureStep:
    return mixture_step(block.rows, model, sample_weight=block.weights, n_jobs=block.n_threads)


def add_moments(blocks: Blocks, model: Mixture) -> MixtureStep:
    return blocks.reduce(partial(_moments, model=model), add_up)


def _moments_by(block: Block, about: Mixture, shares: Callable[[Rows], Doubles]) -> MixtureStep:
    refuse_sparse(block.rows, "a mixture")
    return moments_by_shares(block.rows, block.weights, about, shares, block.n_threads)


def _recentered_moments(block: Block, model: Mixture, about: Mixture) -> MixtureStep:
    def shares(part: Rows) -> Doubles:
        wide = part._replace(values=part.values.astype(np.float64, copy=False))
        return np.asarray(responsibilities(wide, model, n_jobs=block.n_threads)[0], np.float64)

    return _moments_by(block, about, shares)


def _nearest_moments(block: Block, about: Mixture) -> MixtureStep:
    def shares(part: Rows) -> Doubles:
        labels = nearest_center(part, about.means, n_jobs=block.n_threads)[0]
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
        about = empty_mixture(kind, np.tile(blocks.survey.mean, (k, 1)))
        measure = partial(_random_moments, about=about, seed=native_seed(rng))
    else:
        seeds = scalable_seeds(blocks, k, "euclidean", rng, n_threads, None)
        if method == "k-means++":
            return mixture_on_points(seeds, kind, reg_covar)
        fit = lloyd_in_blocks(blocks, seeds, "euclidean", _KMEANS_ITERATIONS, _KMEANS_TOL, None)
        about = empty_mixture(kind, fit.centers)
        measure = partial(_nearest_moments, about=about)
    return maximized(about, blocks.reduce(measure, add_up), reg_covar, n_threads)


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
        if (means := safer_means(model, step, reg_covar)) is not None:
            about = model._replace(means=means)
            step = blocks.reduce(partial(_recentered_moments, model=model, about=about), add_up)
        model = maximized(about, step, reg_covar, n_threads)
        converged = has_converged(bounds[-2], bounds[-1], tol)
        if progress:
            progress((len(bounds) - 1) / max_iter)
    return MixtureResult(model, np.array(bounds[1:]), converged)
