double_kernels += files('boundaries.c', 'cluster_distances.c', 'dbcv.c', 'spread.c')
