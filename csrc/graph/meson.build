double_kernels += files('aggregate.c', 'leiden.c', 'moves.c', 'refine.c', 'spectral.c')
