double_kernels += files('cluster_distances.c', 'dbcv.c', 'spread.c')
