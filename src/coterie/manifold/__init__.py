"""Maps of rows in a few dimensions."""

from coterie._base import borrowing
from coterie.manifold._umap import UMAP

__all__ = ["UMAP"]
__getattr__ = borrowing(__name__)
