"""The table of C functions that include/coterie.h and c_api.pxd declare.

Compiled modules of other libraries hold the names of this module and of its capsule.
"""

from coterie.core._data import api_capsule

__all__ = ["capsule"]

capsule: object = api_capsule()
