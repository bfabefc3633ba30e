# cython: language_level=3, auto_pickle=False, binding=False
"""Bindings: buffers in, the GIL released, a status out. Only `coterie.core` calls them."""

include "runtime.pxi"
include "distances.pxi"
include "neighbors.pxi"
include "density.pxi"
include "kmeans.pxi"
include "prototypes.pxi"
include "mixture.pxi"
include "batch.pxi"
include "medoids.pxi"
include "hierarchy.pxi"
include "tree.pxi"
