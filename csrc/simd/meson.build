generic_kernels += files('pack.c')
