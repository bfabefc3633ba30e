"""Exact k-means and EM on rows that are only ever seen a block at a time.

The methods are written once, as passes over `Blocks`. A file's blocks are read in turn, and
`coterie.dask` keeps its blocks on many machines.
"""
