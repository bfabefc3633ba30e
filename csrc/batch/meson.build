double_kernels += files('batch.c', 'small_kmeans.c')
