double_kernels += files('densities.c', 'em.c', 'moments.c')
