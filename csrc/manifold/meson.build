double_kernels += files('weights.c')
float_kernels += files('layout.c')
