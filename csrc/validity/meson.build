double_kernels += files('cluster_distances.c', 'spread.c')
