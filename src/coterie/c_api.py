"""The table of C functions that include/coterie.h and c_api.pxd declare.

Compiled modules of other libraries hold the names of this module and of its capsule.
"""

from coterie._native import extension
from coterie.core._resources import default_thread_count

__all__ = ["capsule"]

capsule: object = extension.api_capsule(min(default_thread_count(), extension.MAX_THREADS))
