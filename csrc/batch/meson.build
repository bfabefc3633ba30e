double_kernels += files('batch.c', 'centers.c', 'hierarchies.c', 'scoring.c', 'small_kmeans.c')
