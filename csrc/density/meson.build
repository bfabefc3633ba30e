double_kernels += files('cells.c', 'dbscan.c', 'dbscan_edges.c', 'dbscan_tiles.c', 'dbscan_tree.c', 'mean_shift.c', 'optics.c', 'optics_tree.c', 'pivots.c', 'valleys.c')
