"""From a table's columns to features, and from features to labels. It knows no flag.

Names load on first use, so that a saved model opens without PyArrow, and `coterie --help` does not
wait for scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
