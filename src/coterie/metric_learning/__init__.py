"""Transformers that learn which differences between rows matter."""

from coterie.metric_learning._from_pairs import ITML, MMC
from coterie.metric_learning._nca import NCA

__all__ = ["ITML", "MMC", "NCA"]
