"""Finding near-duplicate rows."""

from coterie.core._duplicates._finding import find_duplicates

__all__ = ["find_duplicates"]
