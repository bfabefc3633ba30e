double_kernels += files('aggregate.c', 'directions.c', 'leiden.c', 'moves.c', 'refine.c', 'spectral.c')
