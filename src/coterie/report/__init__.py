"""Pages that explain a model to a colleague.

Names load on first use, so that `coterie --help` does not wait for scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
