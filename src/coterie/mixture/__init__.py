"""Mixture models."""

from coterie.mixture._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
