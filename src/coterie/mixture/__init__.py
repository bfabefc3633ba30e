"""Mixture models."""

from coterie._base import borrowing
from coterie.mixture._bayesian import BayesianGaussianMixture
from coterie.mixture._gaussian import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
__getattr__ = borrowing(__name__)
