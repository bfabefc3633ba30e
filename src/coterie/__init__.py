"""Exact clustering and classification with scikit-learn's interface.

Names load on first use, so that `coterie.core` can be imported without scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
