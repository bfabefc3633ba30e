double_kernels += files('cells.c', 'dbscan.c', 'dbscan_edges.c', 'dbscan_tiles.c', 'dbscan_tree.c', 'pivots.c')
