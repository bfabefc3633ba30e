double_kernels += files('itml.c', 'nca.c')
